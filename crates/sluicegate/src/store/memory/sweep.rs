//! Keeps a shard within bounds. All cleaning is done by the arrival of new keys, a shard at a time,
//! so there is no task or timer.

use sluicegate_core::{Algorithm, Micros, Quota, State};

use super::{
    shard::Ledger,
    table::{MAX_QUOTAS, Record, Table},
};

/// Lapsed counters are dropped this often even when there is room.
const SWEEP_EVERY: Micros = 60_000_000;
/// After a sweep that could free nothing, new keys are turned away for this long without another.
const FULL_FOR: Micros = 1_000_000;
/// A full shard frees this fraction of itself at once, which pays for the sweep.
const EVICTED_AT_ONCE: usize = 16;
/// Quotas that no counter uses are dropped when they outnumber the counters by this many.
const SPARE_QUOTAS: usize = 4_096;
/// The usage of a counter that has nothing left.
const EXHAUSTED: u32 = u32::MAX;

impl Ledger {
    pub(super) fn has_room(&self, table: &Table) -> bool {
        self.keys < table.room().min(self.max_keys)
    }

    pub(super) fn should_sweep(&self, table: &Table, new_key: bool, now: Micros) -> bool {
        let pause = match (self.has_room(table), self.stayed_full) {
            (true, _) => SWEEP_EVERY,
            (false, true) => FULL_FOR,
            (false, false) => 0,
        };
        let quotas_out_of_use =
            self.quotas.len() >= (2 * self.keys + SPARE_QUOTAS).min(MAX_QUOTAS / 2);
        quotas_out_of_use || new_key && now.abs_diff(self.swept_at) >= pause
    }

    /// Rebuilds the table without its lapsed counters and, if it is full, its least used ones.
    #[cold]
    pub(super) fn sweep(&mut self, table: &Table, now: Micros) {
        let full = self.keys >= self.max_keys;
        let mut records = Vec::with_capacity(self.keys);
        for mut record in table.drain() {
            match self.advance(&mut record, now) {
                Some((state, quota)) if !state.has_lapsed(&quota, now) => records.push(record),
                _ => self.spills.release(record.payload),
            }
        }
        let keep = self.max_keys - self.max_keys.div_ceil(EVICTED_AT_ONCE);
        if full && records.len() > keep {
            self.evict(&mut records, keep, now);
        }
        self.drop_unused_quotas(&mut records);
        table.refill(&records);
        (self.keys, self.swept_at) = (records.len(), now);
        self.stayed_full = self.keys > keep && full || self.keys >= table.room();
    }

    /// A counter's state at `now`, and its quota.
    #[inline(always)]
    fn advance(&mut self, record: &mut Record, now: Micros) -> Option<(State, Quota)> {
        let quota = *self.quotas.get_index(record.quota())?;
        if quota.algorithm() == Algorithm::SlidingLog {
            let summary = self.spills.with_log(record, |log| {
                log.advance(&quota, now);
                log.summary(&quota, 0, now)
            });
            return Some((State::Log(summary), quota));
        }
        let mut state = self.spills.state(&quota, *record);
        if state.advance(&quota, now) {
            *record = self.spills.with_state(*record, state);
        }
        Some((state, quota))
    }

    /// The share of its capacity that a counter uses, on a scale that ends at `EXHAUSTED`.
    fn usage(&mut self, record: &mut Record, now: Micros) -> u32 {
        let Some((state, quota)) = self.advance(record, now) else { return 0 };
        let used = u128::from(state.used(&quota, now)) * u128::from(EXHAUSTED);
        used.checked_div(quota.capacity().into())
            .and_then(|share| share.try_into().ok())
            .unwrap_or(EXHAUSTED)
    }

    /// Drops the least used counters until `keep` are left, but never an exhausted one.
    fn evict(&mut self, records: &mut Vec<Record>, keep: usize, now: Micros) {
        let rank = |(index, record): (usize, &mut Record)| {
            (self.usage(record, now), record.fingerprint().lottery(), index)
        };
        let mut ranks: Vec<_> = records.iter_mut().enumerate().map(rank).collect();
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
                (renumbered.get_mut(record.quota()), old.get_index(record.quota()))
            {
                *record = record
                    .with_quota(*new.get_or_insert_with(|| self.quotas.insert_full(*quota).0));
            }
        }
    }
}
