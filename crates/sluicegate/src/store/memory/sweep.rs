//! Keeps a shard within bounds. All cleaning is done by the arrival of new keys, a shard at a time,
//! so there is no task or timer.

use sluicegate_core::{Algorithm, Micros};

use super::{
    shard::{Ledger, Locked},
    table::{MAX_QUOTAS, Record},
};

/// Lapsed counters are dropped this often even when there is room.
const SWEEP_EVERY: Micros = 60_000_000;
/// After a sweep that could free nothing, new keys are turned away for this long without another.
const FULL_FOR: Micros = 1_000_000;
/// A full shard frees this fraction of itself at once, which pays for the sweep.
const EVICTED_AT_ONCE: usize = 16;
/// The usage of a counter that has nothing left.
const EXHAUSTED: u32 = u32::MAX;

impl Locked<'_> {
    #[inline]
    pub(super) fn has_room(&self, now: Micros) -> bool {
        self.has_free_slot() && now.abs_diff(self.ledger.swept_at) < SWEEP_EVERY
    }

    #[inline]
    fn has_free_slot(&self) -> bool {
        self.ledger.keys < self.table.room().min(self.ledger.max_keys)
    }

    /// Whether most of the listed quotas must be out of use.
    pub(super) fn hoards_quotas(&self) -> bool {
        self.ledger.quotas.len() >= (2 * self.ledger.keys + 64).min(MAX_QUOTAS)
    }

    #[cold]
    pub(super) fn make_room(&mut self, now: Micros) -> bool {
        if !self.ledger.stayed_full || now.abs_diff(self.ledger.swept_at) >= FULL_FOR {
            self.sweep(now);
        }
        self.has_free_slot()
    }

    /// Rebuilds the table without its lapsed counters and, if it is full, its least used ones.
    #[cold]
    pub(super) fn sweep(&mut self, now: Micros) {
        let ledger = &mut *self.ledger;
        let full = ledger.keys >= ledger.max_keys;
        let mut records = Vec::with_capacity(ledger.keys);
        let mut usages = Vec::with_capacity(ledger.keys);
        for mut record in self.table.drain() {
            match ledger.usage(&mut record, now) {
                0 => ledger.spills.release(record.payload),
                usage => {
                    records.push(record);
                    usages.push(usage);
                }
            }
        }
        let keep = ledger.max_keys - ledger.max_keys.div_ceil(EVICTED_AT_ONCE);
        if full && records.len() > keep {
            ledger.evict(&mut records, &usages, keep);
        }
        ledger.drop_unused_quotas(&mut records);
        self.table.refill(&records);
        (ledger.keys, ledger.swept_at) = (records.len(), now);
        ledger.stayed_full = ledger.keys > keep && full || ledger.keys >= self.table.room();
    }
}

impl Ledger {
    /// How much of its capacity a counter uses, from 0 (lapsed) to `EXHAUSTED`.
    fn usage(&mut self, record: &mut Record, now: Micros) -> u32 {
        let Some(quota) = self.quotas.get_index(record.quota) else { return 0 };
        let used = if quota.algorithm() == Algorithm::SlidingLog {
            self.spills.with_log((&mut record.time, &mut record.payload), |log| {
                log.advance(quota, now);
                log.used()
            })
        } else {
            let mut state = self.spills.state(quota, record.time, record.payload);
            if state.advance(quota, now) {
                (record.time, record.payload) = self.spills.put_state(&state, record.payload);
            }
            state.used(quota, now)
        };
        match used {
            0 => 0,
            used if used >= quota.capacity() => EXHAUSTED,
            used => {
                let share = used as f64 / quota.capacity() as f64;
                ((share * f64::from(EXHAUSTED)) as u32).clamp(1, EXHAUSTED - 1)
            }
        }
    }

    /// Drops the least used counters until `keep` are left, but never an exhausted one.
    fn evict(&mut self, records: &mut Vec<Record>, usages: &[u32], keep: usize) {
        let rank = |index: usize| (usages[index], records[index].fingerprint.lottery(), index);
        let mut ranks: Vec<_> = (0..records.len()).map(rank).collect();
        let excess = records.len().saturating_sub(keep);
        if excess < ranks.len() {
            ranks.select_nth_unstable(excess);
        }
        let mut doomed = vec![false; records.len()];
        for &(usage, _, index) in ranks.iter().take(excess) {
            doomed[index] = usage != EXHAUSTED;
        }
        let mut doomed = doomed.into_iter();
        for record in records.extract_if(.., |_| doomed.next() == Some(true)) {
            self.spills.release(record.payload);
            self.evictions += 1;
        }
    }

    fn drop_unused_quotas(&mut self, records: &mut [Record]) {
        let old = std::mem::take(&mut self.quotas);
        let mut renumbered = vec![None; old.len()];
        for record in records {
            if let (Some(new), Some(quota)) =
                (renumbered.get_mut(record.quota), old.get_index(record.quota))
            {
                record.quota = *new.get_or_insert_with(|| self.quotas.insert_full(*quota).0);
            }
        }
    }
}
