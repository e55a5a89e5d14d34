//! The store for one process: a sharded table of fingerprints with their state beside them.

mod arena;
mod options;
mod payload;
mod quotas;
mod record;
mod shard;
mod sweep;
mod table;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    future::{Ready, ready},
    hash::{BuildHasher, Hasher},
};

use sluicegate_core::{Demand, Micros, Quota, Reading, State};
use smallvec::SmallVec;

pub use self::options::MemoryOptions;
use self::{
    payload::is_self_contained,
    record::Fingerprint,
    shard::{Action, Locked, Room, Shards, Step},
};
use super::{
    Adjustment, Charge, Counter, Family, Finding, Unavailable, Verdict, Verdicts, board::Board,
    sealed::Backend,
};
use crate::clock::Clock;

/// Counters in this process's memory. It needs no runtime, and cleans up after itself.
pub struct MemoryStore {
    shards: Shards,
    /// Where new keys are counted, a whole family as one, while their own shard is full.
    shared: Shards,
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
        (0..self.shards.count()).fold(MemoryStats::default(), |total, lane| {
            let ledger = self.shards.lock(lane).ledger;
            MemoryStats {
                keys: total.keys + ledger.keys,
                evictions: total.evictions + ledger.upkeep.evictions,
            }
        })
    }

    /// As [`Backend::decide`], handing over each verdict in order once the locks are released.
    #[inline(always)]
    fn decide_now(&self, charges: &[Charge], mut each: impl FnMut(Verdict)) {
        match charges {
            [only] => each(only.verdict(self.charge(only.counter, &only.quota, only.demand, None))),
            _ => self.decide_together(charges).into_iter().for_each(each),
        }
    }

    /// Decides a request that has a single charge, at the time given or else now.
    ///
    /// A known client's step is forced inline, and all else is kept out of line. It then stays in
    /// registers, and is short enough for the processor to reach the next decision's cache miss
    /// during this one's. At a million keys that nearly halves the time.
    #[inline(always)]
    pub(crate) fn charge(
        &self,
        counter: Counter,
        quota: &Quota,
        demand: Demand,
        now: Option<Micros>,
    ) -> Finding {
        let lane = self.lane(&counter);
        let probe = self.shards.table(lane).probe(fingerprint(&counter));
        probe.prefetch();
        let now = match now {
            Some(now) => now,
            None => self.clock.now(),
        };
        let mut shard = self.shards.lock(lane);
        if let Some((place, record)) = shard.find(probe, quota)
            && is_self_contained(record, quota)
        {
            let step = Step { quota, demand, now, action: Action::ChargeIfAdmitted };
            return Finding::Counted(shard.step_state(place, record, step));
        }
        match self.charge_out_of_line(shard, counter.family, probe.fingerprint, quota, demand, now)
        {
            Some((state, admitted, charged)) => {
                Finding::Counted(Reading { quota: *quota, demand, state, now, admitted, charged })
            }
            None => Finding::Unavailable(Unavailable::StoreFailed),
        }
    }

    /// Returns the parts of a reading, since a whole one would put the caller's in memory too.
    #[inline(never)]
    fn charge_out_of_line(
        &self,
        mut shard: Locked<'_>,
        family: Family,
        fingerprint: Fingerprint,
        quota: &Quota,
        demand: Demand,
        now: Micros,
    ) -> Option<(State, bool, bool)> {
        let step = Step { quota, demand, now, action: Action::ChargeIfAdmitted };
        let (reading, _) =
            self.step(&mut shard, &mut None, family, fingerprint, step, Some(Room::IfAny))?;
        Some((reading.state, reading.admitted, reading.charged))
    }

    /// Tests every charge and then takes them, holding all their locks throughout.
    fn decide_together(&self, charges: &[Charge]) -> SmallVec<[Verdict; 4]> {
        charges.iter().for_each(|charge| self.prefetch(&charge.counter));
        let now = self.clock.now();
        // Always locking in one order, the shared counters last, rules out deadlock.
        let mut lanes: SmallVec<[usize; 8]> =
            charges.iter().map(|charge| self.lane(&charge.counter)).collect();
        lanes.sort_unstable();
        lanes.dedup();
        let mut shards: SmallVec<[Locked<'_>; 8]> =
            lanes.iter().map(|&lane| self.shards.lock(lane)).collect();
        let mut shared = None;

        let mut step = |charge: &Charge, action, room| {
            let Charge { ref counter, ref quota, demand, .. } = *charge;
            let shard = &mut shards[lanes.partition_point(|&lane| lane < self.lane(counter))];
            let step = Step { quota, demand, now, action };
            match self.step(shard, &mut shared, counter.family, fingerprint(counter), step, room) {
                Some((reading, room)) => (charge.verdict(Finding::Counted(reading)), room),
                None => (charge.verdict(Finding::Unavailable(Unavailable::StoreFailed)), None),
            }
        };
        let (mut verdicts, rooms): (SmallVec<[_; 4]>, SmallVec<[_; 8]>) =
            charges.iter().map(|charge| step(charge, Action::Test, Some(Room::IfAny))).unzip();
        if !verdicts.iter().any(Verdict::refuses) {
            for ((verdict, charge), room) in verdicts.iter_mut().zip(charges).zip(rooms) {
                (*verdict, _) = step(charge, Action::ChargeIfAdmitted, room);
            }
        }
        verdicts
    }

    /// Steps a key's own counter or, for lack of `room`, its family's shared one. Returns the room
    /// with which a second step reaches the same counter, even if the shard fills in between.
    fn step<'a>(
        &'a self,
        shard: &mut Locked<'_>,
        shared: &mut Option<Locked<'a>>,
        family: Family,
        fingerprint: Fingerprint,
        step: Step<'_>,
        room: Option<Room>,
    ) -> Option<(Reading, Option<Room>)> {
        if step.quota.count() == 0 {
            // This leaves the counter alone: at such a rate it would never lapse.
            return Some((step.apply(State::fresh(step.quota, step.now)), room));
        }
        if let Some(reading) = room.and_then(|room| shard.step(fingerprint, step, room)) {
            return Some((reading, Some(Room::Promised)));
        }
        let shared = shared.get_or_insert_with(|| self.shared.lock(0));
        Some((shared.step(Fingerprint::of(family.0), step, Room::IfAny)?, None))
    }

    #[inline]
    fn lane(&self, counter: &Counter) -> usize {
        counter.digest[0] as usize & (self.shards.count() - 1)
    }
}

#[inline]
fn fingerprint(counter: &Counter) -> Fingerprint {
    Fingerprint::of(counter.digest[0])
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
        let (now, action) = (self.clock.now(), Action::Adjust(change));
        let step = Step { quota: &quota, demand: Demand::new(0), now, action };
        let mut shard = self.shards.lock(self.lane(&counter));
        self.step(
            &mut shard,
            &mut None,
            counter.family,
            fingerprint(&counter),
            step,
            Some(Room::IfAny),
        );
        ready(())
    }

    fn board(&self) -> &Board {
        &self.board
    }

    #[inline]
    fn clock(&self) -> &Clock {
        &self.clock
    }

    #[inline]
    fn prefetch(&self, counter: &Counter) {
        self.shards.table(self.lane(counter)).probe(fingerprint(counter)).prefetch();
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
