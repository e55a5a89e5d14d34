//! The quotas in use in one shard. A record names its quota by number, which says how it drains
//! and when it has lapsed.

use ahash::AHashMap;
use sluicegate_core::Quota;

#[derive(Default)]
pub(super) struct Quotas {
    /// Each with the number of records that name it.
    entries: Vec<(Quota, usize)>,
    numbers: AHashMap<Quota, usize>,
    unused: Vec<usize>,
}

impl Quotas {
    #[inline(always)]
    pub(super) fn get(&self, number: usize) -> Option<&Quota> {
        self.entries.get(number).map(|(quota, _)| quota)
    }

    /// The number for one more record under `quota`.
    pub(super) fn acquire(&mut self, quota: Quota) -> usize {
        let unused = || self.unused.pop().unwrap_or(self.entries.len());
        let number = *self.numbers.entry(quota).or_insert_with(unused);
        match self.entries.get_mut(number) {
            Some(entry) => *entry = (quota, entry.1 + 1),
            None => self.entries.push((quota, 1)),
        }
        number
    }

    pub(super) fn release(&mut self, number: usize) {
        if let Some((quota, records)) = self.entries.get_mut(number) {
            *records -= 1;
            if *records == 0 {
                self.numbers.remove(quota);
                self.unused.push(number);
            }
        }
    }
}
