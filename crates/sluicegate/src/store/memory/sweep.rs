//! Keeps a shard within bounds. All cleaning is done by the arrival of new keys, each sweeping one
//! slice of the table at most, so there is no task or timer and no decision waits long.

use sluicegate_core::{Algorithm, Micros, Quota, State};

use super::{
    record::Record,
    shard::{Ledger, Locked},
    table::Table,
};

/// Lapsed counters are dropped this often even when there is room.
const SWEEP_EVERY: Micros = 60_000_000;
/// After a whole lap that freed nothing, new keys are turned away for this long without another.
const FULL_FOR: Micros = 1_000_000;
/// A full shard frees this fraction of a slice at once, which pays for sweeping it.
const EVICTED_AT_ONCE: usize = 16;
/// The most slices in which a full shard looks for room for one new key.
const SLICES_TRIED: usize = 4;
/// The usage of a counter that has nothing left.
const EXHAUSTED: u32 = u32::MAX;

/// A shard's bound, and how far its sweeping has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Upkeep {
    max_keys: usize,
    pub evictions: u64,
    /// When the latest lap began.
    began: Micros,
    /// The shard is full, and this lap has freed nothing so far.
    in_vain: bool,
    /// The latest slice had too few lapsed counters. The next is then swept only when its room is
    /// needed, since passing it by would leave it crowded and drain the others.
    evicting: bool,
}

impl Upkeep {
    pub(super) fn new(max_keys: usize) -> Self {
        Self { max_keys, ..Self::default() }
    }
}

impl Locked<'_> {
    /// Gets ready for a new key, and says whether it fits. One with a promise evicts nothing.
    pub(super) fn make_room(&mut self, now: Micros, promised: bool) -> bool {
        for _ in 0..SLICES_TRIED {
            let must_evict = self.is_full() && !promised;
            if self.is_due(now, must_evict) {
                self.sweep_slice(now, must_evict);
            }
            if promised || !self.is_full() {
                return true;
            }
        }
        false
    }

    fn is_due(&self, now: Micros, must_evict: bool) -> bool {
        let Upkeep { began, in_vain, evicting, .. } = *self.ledger.upkeep;
        let since = now.abs_diff(began);
        match self.table.is_mid_lap() {
            true => must_evict || !evicting,
            false if must_evict => !in_vain || since >= FULL_FOR,
            false => self.ledger.keys >= self.table.room() || !evicting && since >= SWEEP_EVERY,
        }
    }

    /// A table falls behind its keys only when the machine has no memory left for it.
    fn is_full(&self) -> bool {
        self.ledger.keys >= self.ledger.upkeep.max_keys.min(self.table.most().max(1))
    }

    /// Rebuilds the next slice without its lapsed counters and, if it must, its least used ones.
    #[cold]
    fn sweep_slice(&mut self, now: Micros, must_evict: bool) {
        let (ledger, starts_lap) = (&mut *self.ledger, !self.table.is_mid_lap());
        let (slice, mut records) = self.table.take_slice();
        let (keys, taken) = (ledger.keys, records.len());
        records.retain_mut(|record| ledger.is_live(record, now) || ledger.forget(*record));
        let keep = taken - taken.div_ceil(EVICTED_AT_ONCE);
        let evicting = must_evict && records.len() > keep;
        if evicting {
            ledger.evict(&mut records, keep, now);
        }
        // Fingerprints are random, so the first slice is a fair sample of the rest.
        let survivors = (keys * records.len()).checked_div(taken).unwrap_or(keys);
        self.table.put_slice(slice, &records, starts_lap.then(|| Table::size_for(survivors)));

        let upkeep = &mut *ledger.upkeep;
        if starts_lap {
            (upkeep.began, upkeep.in_vain) = (now, must_evict);
        }
        upkeep.in_vain &= ledger.keys == keys;
        upkeep.evicting = evicting;
    }
}

impl Ledger {
    /// Accounts for a record that has left the table. Returns `false`, for filtering.
    pub(super) fn forget(&mut self, record: Record) -> bool {
        self.spills.release(record.payload);
        self.quotas.release(record.quota());
        self.keys -= 1;
        false
    }

    #[inline(always)]
    fn is_live(&mut self, record: &mut Record, now: Micros) -> bool {
        // A log's newest entry is in its record, which spares reading the others.
        let is_recent_log = self.quotas.get(record.quota()).is_some_and(|quota| {
            quota.algorithm() == Algorithm::SlidingLog
                && record.payload != 0
                && record.time().abs_diff(now) < quota.period().micros()
        });
        is_recent_log
            || self
                .advance(record, now)
                .is_some_and(|(state, quota)| !state.has_lapsed(&quota, now))
    }

    /// A counter's state at `now`, and its quota.
    #[inline(always)]
    fn advance(&mut self, record: &mut Record, now: Micros) -> Option<(State, Quota)> {
        let quota = *self.quotas.get(record.quota())?;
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
        let Some(last) = records.len().checked_sub(keep + 1) else { return };
        let rank = |mut record| (self.usage(&mut record, now), record);
        let mut ranked: Vec<_> = records.drain(..).map(rank).collect();
        ranked.select_nth_unstable_by_key(last, |(usage, record)| {
            (*usage, record.fingerprint().lottery())
        });
        for (position, (usage, record)) in ranked.into_iter().enumerate() {
            if position > last || usage == EXHAUSTED {
                records.push(record);
            } else {
                self.upkeep.evictions += 1;
                self.forget(record);
            }
        }
    }
}
