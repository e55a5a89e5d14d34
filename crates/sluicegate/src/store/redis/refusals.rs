//! A brief memory of the counters behind refused requests, so that a client far over its limit
//! costs the store next to nothing. It may refuse, but never admits.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::{RwLock, RwLockWriteGuard};
use sluicegate_core::{Micros, Reading, State};

use super::job::{Job, Outcome};
use crate::{
    clock::{Clock, micros},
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
    by_counter: HashMap<Counter, Memory, ahash::RandomState>,
    pruned: Micros,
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

    /// Takes in the jobs of a reply that has just come, `round_trip` after they were sent.
    pub(super) fn learn(&self, round_trip: Duration, clock: &Clock) -> Lesson<'_> {
        let received = clock.now();
        let sent = match clock {
            Clock::System(_) => received.saturating_sub(micros(round_trip)),
            Clock::Manual(_) => received,
        };
        Lesson { refusals: self, memories: None, sent, received }
    }

    #[cfg(test)]
    pub(super) fn forget_all(&self) {
        self.memories.write().by_counter.clear();
    }

    pub(super) fn forget(&self, counter: &Counter, clock: &Clock) {
        if clock.now() < self.latest.load(Relaxed) {
            self.memories.write().by_counter.remove(counter);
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

pub(super) struct Lesson<'a> {
    refusals: &'a Refusals,
    /// Locked at the first need, and then for the whole reply.
    memories: Option<RwLockWriteGuard<'a, Memories>>,
    sent: Micros,
    received: Micros,
}

impl Lesson<'_> {
    /// Remembers a job's counters if it was refused. Anything else outdates what was known of them.
    pub(super) fn note(&mut self, job: &Job, outcomes: &[Outcome]) {
        let Self { refusals, sent, received, .. } = *self;
        let results = || job.work.charges().iter().zip(outcomes);
        let refused = results().any(|(c, o)| !c.shadow && o.fitting < job.callers.len() as u64);
        if !refused && received >= refusals.latest.load(Relaxed) {
            return;
        }
        let memories = self.memories.get_or_insert_with(|| refusals.memories.write());
        if !refused {
            return job.work.counters().for_each(|c| drop(memories.by_counter.remove(c)));
        }
        memories.prune(received);
        for (charge, &Outcome { reading, .. }) in results() {
            // The store read its clock no earlier than `sent`, so this never outlasts a refusal.
            let until = sent + holds_for(&reading).min(REMEMBER_FOR);
            let earlier = memories.by_counter.remove(&charge.counter);
            let trips = earlier.filter(|last| sent < last.until).map_or(1, |last| last.trips + 1);
            if memories.by_counter.len() < MOST_REMEMBERED {
                memories
                    .by_counter
                    .insert(charge.counter, Memory { reading, received, until, trips });
                refusals.latest.fetch_max(until, Relaxed);
            }
        }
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
    fn prune(&mut self, now: Micros) {
        if now.abs_diff(self.pruned) >= REMEMBER_FOR {
            self.by_counter.retain(|_, memory| (memory.received..memory.until).contains(&now));
            self.pruned = now;
        }
    }
}
