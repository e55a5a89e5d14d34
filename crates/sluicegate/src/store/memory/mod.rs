//! The store for one process: a sharded table of fingerprints with their state beside them.

mod arena;
mod payload;
mod shard;
mod sweep;
mod table;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    future::{Ready, ready},
    hash::{BuildHasher, Hasher},
    sync::Arc,
};

use sluicegate_core::{Demand, Micros, Quota};
use smallvec::SmallVec;

use self::{
    arena::Arena,
    shard::{Action, Locked, Shard},
    table::{Fingerprint, SHARD_BITS, Table},
};
use super::{
    Adjustment, Charge, Counter, Family, Finding, Unavailable, Verdict, Verdicts, board::Board,
    sealed::Backend,
};
use crate::clock::{Clock, ManualClock};

const DEFAULT_MAX_KEYS: usize = 20_000_000;
const MOST_KEYS: usize = 100_000_000;
/// Shards of this size fill within 3% of each other.
const SMALLEST_SHARD: usize = 16_384;
/// Room for one shared counter a rule.
const SHARED_COUNTERS: usize = 100_000;

/// Settings of a [`MemoryStore`].
#[derive(Clone, Debug)]
pub struct MemoryOptions {
    max_keys: usize,
    clock: Option<ManualClock>,
}

impl Default for MemoryOptions {
    fn default() -> Self {
        Self { max_keys: DEFAULT_MAX_KEYS, clock: None }
    }
}

impl MemoryOptions {
    /// The most counters to keep, from 1 to 100 million. The default is 20 million.
    ///
    /// At this bound lapsed counters go first, then the least used. An exhausted counter never
    /// does, and if nothing can go, new keys share one counter for each rule.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys: max_keys.clamp(1, MOST_KEYS), ..self }
    }

    /// Decides on this clock instead of the system's.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Makes the store. It takes memory only as keys arrive.
    pub fn build(self) -> MemoryStore {
        let shards = 1 << (self.max_keys / SMALLEST_SHARD).max(1).ilog2().min(SHARD_BITS);
        MemoryStore {
            shards: new_shards(shards, self.max_keys / shards).collect(),
            shared: new_shards(1, SHARED_COUNTERS).collect(),
            hasher: ahash::RandomState::new(),
            clock: Clock::new(self.clock),
            board: Board::new(),
        }
    }
}

fn new_shards(count: usize, max_keys: usize) -> impl Iterator<Item = Shard> {
    let arena = Arc::new(Arena::new(count, Table::size_for(max_keys + SMALLEST_SHARD)));
    (0..count).map(move |lane| Shard::new(Table::new(arena.clone(), lane), max_keys))
}

/// Counters in this process's memory. It needs no runtime, and cleans up after itself.
pub struct MemoryStore {
    shards: Box<[Shard]>,
    /// Where new keys are counted, a whole family as one, while their own shard is full.
    shared: Box<[Shard]>,
    /// Keyed at random, so that no client can choose its slot or another client's fingerprint.
    hasher: ahash::RandomState,
    clock: Clock,
    board: Board,
}

/// How full a [`MemoryStore`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Counters held, including lapsed ones that have not been dropped yet.
    pub keys: usize,
    /// Counters dropped for lack of room while they still held some usage.
    pub evictions: u64,
}

impl MemoryStore {
    /// Starts from the default settings.
    pub fn options() -> MemoryOptions {
        MemoryOptions::default()
    }

    /// How full it is.
    pub fn stats(&self) -> MemoryStats {
        self.shards.iter().fold(MemoryStats::default(), |total, shard| {
            let ledger = shard.lock().ledger;
            MemoryStats {
                keys: total.keys + ledger.keys,
                evictions: total.evictions + ledger.evictions,
            }
        })
    }

    /// As [`Backend::decide`], handing over each verdict in order once the locks are released.
    #[inline(always)]
    pub(crate) fn decide_now(&self, charges: &[Charge], mut each: impl FnMut(Verdict)) {
        for charge in charges {
            self.prefetch(&charge.counter);
        }
        let now = self.clock.now();
        match charges {
            [only] => {
                let Charge { counter, quota, demand, .. } = only;
                each(only.verdict(self.step(
                    counter,
                    quota,
                    *demand,
                    now,
                    Action::ChargeIfAdmitted,
                )));
            }
            _ => self.decide_together(charges, now).into_iter().for_each(each),
        }
    }

    /// One step on one counter, under its own lock.
    #[inline(always)]
    fn step(
        &self,
        counter: &Counter,
        quota: &Quota,
        demand: Demand,
        now: Micros,
        action: Action,
    ) -> Finding {
        let mut shard = self.shard_of(counter).lock();
        match shard.entry(fingerprint(counter), now) {
            Some(entry) => Finding::Counted(shard.step(entry, quota, demand, now, action)),
            None => step_shared(&mut self.lock_shared(), counter, quota, demand, now, action),
        }
    }

    /// Tests every charge and then takes them, holding all their locks throughout.
    fn decide_together(&self, charges: &[Charge], now: Micros) -> SmallVec<[Verdict; 4]> {
        // Always locking in one order, the shared counters last, rules out deadlock.
        let mut lanes: SmallVec<[usize; 8]> =
            charges.iter().map(|c| self.lane(&c.counter)).collect();
        lanes.sort_unstable();
        lanes.dedup();
        let mut shards: SmallVec<[Locked<'_>; 8]> =
            lanes.iter().map(|&lane| self.shards[lane].lock()).collect();
        let mut shared = None;

        let mut step = |charge: &Charge, action, own: Option<bool>| {
            let Charge { counter, quota, demand, .. } = charge;
            let shard = &mut shards[lanes.partition_point(|&lane| lane < self.lane(counter))];
            let entry = match own {
                None => shard.entry(fingerprint(counter), now),
                Some(true) => shard.known_entry(fingerprint(counter)),
                Some(false) => None,
            };
            let own = entry.is_some();
            let finding = match entry {
                Some(entry) => Finding::Counted(shard.step(entry, quota, *demand, now, action)),
                None => {
                    let shared = shared.get_or_insert_with(|| self.lock_shared());
                    step_shared(shared, counter, quota, *demand, now, action)
                }
            };
            (charge.verdict(finding), own)
        };
        let (mut verdicts, owns): (SmallVec<[_; 4]>, SmallVec<[_; 8]>) =
            charges.iter().map(|charge| step(charge, Action::Test, None)).unzip();
        if !verdicts.iter().any(Verdict::refuses) {
            // Each is charged where it was tested, even if its shard has filled in between.
            for ((verdict, charge), own) in verdicts.iter_mut().zip(charges).zip(owns) {
                (*verdict, _) = step(charge, Action::ChargeIfAdmitted, Some(own));
            }
        }
        verdicts
    }

    #[inline]
    fn lane(&self, counter: &Counter) -> usize {
        counter.digest[0] as usize & (self.shards.len() - 1)
    }

    #[inline]
    fn shard_of(&self, counter: &Counter) -> &Shard {
        &self.shards[self.lane(counter)]
    }

    fn lock_shared(&self) -> Locked<'_> {
        self.shared[0].lock()
    }
}

#[inline]
fn fingerprint(counter: &Counter) -> Fingerprint {
    Fingerprint::of(counter.digest[0])
}

#[cold]
#[inline(never)]
fn step_shared(
    shared: &mut Locked<'_>,
    counter: &Counter,
    quota: &Quota,
    demand: Demand,
    now: Micros,
    action: Action,
) -> Finding {
    match shared.entry(Fingerprint::of(counter.family.0), now) {
        Some(entry) => Finding::Counted(shared.step(entry, quota, demand, now, action)),
        None => Finding::Unavailable(Unavailable::StoreFailed),
    }
}

impl Backend for MemoryStore {
    type Deciding = Ready<Verdicts>;
    type Adjusting = Ready<()>;

    #[inline]
    fn counter(&self, family: Family, key: &[u8]) -> Counter {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u64(family.0);
        hasher.write(key);
        Counter { family, digest: [hasher.finish(), 0] }
    }

    fn decide(&self, charges: &[Charge]) -> Self::Deciding {
        let mut verdicts = Verdicts::new();
        self.decide_now(charges, |verdict| verdicts.push(verdict));
        ready(verdicts)
    }

    #[inline(always)]
    fn decide_at_once(&self, charges: &[Charge], each: impl FnMut(Verdict)) -> bool {
        self.decide_now(charges, each);
        true
    }

    fn give_up(deciding: &mut Self::Deciding) -> Verdicts {
        std::mem::replace(deciding, ready(Verdicts::new())).into_inner()
    }

    fn adjust(&self, adjustment: Adjustment) -> Self::Adjusting {
        let Adjustment { counter, quota, change, .. } = adjustment;
        self.step(&counter, &quota, Demand::new(0), self.clock.now(), Action::Adjust(change));
        ready(())
    }

    fn board(&self) -> &Board {
        &self.board
    }

    fn clock(&self) -> &Clock {
        &self.clock
    }

    #[inline]
    fn prefetch(&self, counter: &Counter) {
        self.shard_of(counter).table.prefetch(fingerprint(counter));
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::options().build()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
