//! A brief memory of the counters behind refused requests, so that a client far over its limit
//! costs the store next to nothing. It may refuse, but never admits.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use indexmap::IndexMap;
use parking_lot::RwLock;
use sluicegate_core::{Micros, Reading, State};

use super::{
    credit::Trip,
    job::{Job, Outcome},
};
use crate::{
    clock::Clock,
    store::{Charge, Counter, Finding, Verdicts},
};

/// Another instance's refund or reset shows within this time.
const REMEMBER_FOR: Micros = 100_000;
const MOST_REMEMBERED: usize = 32_768;
/// A request with counters that are not remembered goes to the store, since they might call for a
/// longer wait. After this many such trips within one memory, the refusing counter alone answers.
const TRIPS_FOR_EXACTNESS: u32 = 16;

#[derive(Default)]
pub(super) struct Refusals {
    memories: RwLock<Memories>,
    /// Nothing is remembered beyond this time, so a fleet that refuses nobody takes no lock.
    latest: AtomicU64,
}

#[derive(Default)]
struct Memories {
    by_counter: IndexMap<Counter, Memory, ahash::RandomState>,
    /// The memory that was last tested for age.
    pruned_to: usize,
}

/// Times are on this instance's clock, except in the reading.
struct Memory {
    reading: Reading,
    received: Micros,
    until: Micros,
    trips: u32,
}

impl Refusals {
    /// The verdicts for a request that is known to be refused.
    pub(super) fn recall(&self, charges: &[Charge], clock: &Clock) -> Option<Verdicts> {
        let now = clock.now();
        if now >= self.latest.load(Relaxed) {
            return None;
        }
        let memories = self.memories.read();
        let memory = |charge: &Charge| {
            let memory = memories.by_counter.get(&charge.counter)?;
            let Reading { quota, demand, .. } = memory.reading;
            let fresh = (memory.received..memory.until).contains(&now);
            (fresh && quota == charge.quota && demand == charge.demand).then_some(memory)
        };
        let enforced = || charges.iter().filter(|charge| !charge.shadow);
        let refusing = enforced().filter_map(memory).find(|memory| !memory.reading.admitted)?;
        if refusing.trips < TRIPS_FOR_EXACTNESS && !charges.iter().all(|c| memory(c).is_some()) {
            return None;
        }
        let finding = |charge| memory(charge).map_or(Finding::Waived, |known| known.at(now));
        Some(charges.iter().map(|charge| charge.verdict(finding(charge))).collect())
    }

    /// Remembers the counters of the jobs that were refused. Any other job outdates what was known.
    pub(super) fn learn<'a>(
        &self,
        jobs: impl Iterator<Item = (&'a Job, &'a [Outcome])>,
        trip: Trip,
    ) {
        let mut memories = None;
        for (job, outcomes) in jobs {
            let refused = job.passing(outcomes) < job.callers.len() as u64;
            if !refused && trip.received >= self.latest.load(Relaxed) {
                continue;
            }
            let memories = memories.get_or_insert_with(|| self.memories.write());
            if refused {
                for (charge, outcome) in job.work.charges().iter().zip(outcomes) {
                    let until = memories.remember(charge.counter, outcome.reading, trip);
                    self.latest.fetch_max(until, Relaxed);
                }
            } else {
                job.work
                    .counters()
                    .for_each(|counter| _ = memories.by_counter.swap_remove(counter));
            }
        }
    }

    #[cfg(test)]
    pub(super) fn forget_all(&self) {
        self.memories.write().by_counter.clear();
    }

    pub(super) fn forget(&self, counter: &Counter, clock: &Clock) {
        if clock.now() < self.latest.load(Relaxed) {
            self.memories.write().by_counter.swap_remove(counter);
        }
    }
}

impl Memory {
    fn at(&self, local_now: Micros) -> Finding {
        let mut reading = self.reading;
        reading.now += local_now - self.received;
        reading.state.advance(&reading.quota, reading.now);
        Finding::Counted(reading)
    }
}

/// How long a reading stays true if nobody touches the counter.
fn holds_for(reading: &Reading) -> Micros {
    let refused_for = reading.retry_after().filter(|_| !reading.admitted);
    let entries_stay_for = match reading.state {
        State::Log(log) if log.used > 0 => reading.more_after(),
        _ => Micros::MAX,
    };
    refused_for.unwrap_or(Micros::MAX).min(entries_stay_for)
}

impl Memories {
    /// Returns until when.
    fn remember(
        &mut self,
        counter: Counter,
        reading: Reading,
        Trip { sent, received }: Trip,
    ) -> Micros {
        // Old memories go faster than new ones come, and no request waits for a pass over them all.
        for _ in 0..3 {
            self.pruned_to = self.pruned_to.checked_sub(1).unwrap_or(self.by_counter.len());
            if let Some((_, memory)) = self.by_counter.get_index(self.pruned_to)
                && !(memory.received..memory.until).contains(&received)
            {
                self.by_counter.swap_remove_index(self.pruned_to);
            }
        }
        // The store read its clock no earlier than `sent`, so this never outlasts a refusal.
        let until = sent + holds_for(&reading).min(REMEMBER_FOR);
        let earlier = self.by_counter.swap_remove(&counter).filter(|earlier| sent < earlier.until);
        let trips = earlier.map_or(1, |earlier| earlier.trips.saturating_add(1));
        if self.by_counter.len() < MOST_REMEMBERED {
            self.by_counter.insert(counter, Memory { reading, received, until, trips });
        }
        until
    }
}
