//! One lock's share of the counters: reading, charging and adjusting them.

use parking_lot::{Mutex, MutexGuard};
use sluicegate_core::{Algorithm, Demand, Micros, Quota, Reading, State};

use super::{
    payload::Spills,
    quotas::Quotas,
    record::{Fingerprint, Record},
    sweep::Upkeep,
    table::{Place, Probe, Table, Tables},
};
use crate::store::Change;

/// The most counters that one request can add to a shard beyond its limit.
const MOST_PROMISED: usize = 16_384;

/// Counters in shards, each with a table and a lock.
pub(super) struct Shards {
    tables: Tables,
    locks: Box<[Lock]>,
}

/// One cache line, which no other lock shares.
#[repr(align(64))]
struct Lock(Mutex<Ledger>);

const _: () = assert!(size_of::<Lock>() == 64);

/// What a shard keeps beside its table. Whatever a known client's decision does not read is boxed.
#[derive(Default)]
pub(super) struct Ledger {
    pub keys: usize,
    pub quotas: Quotas,
    pub spills: Box<Spills>,
    pub upkeep: Box<Upkeep>,
}

pub(super) struct Locked<'a> {
    pub table: Table<'a>,
    pub ledger: MutexGuard<'a, Ledger>,
}

impl Shards {
    /// `count` shards, of up to `max_keys` counters each.
    pub(super) fn new(count: usize, max_keys: usize) -> Self {
        let lock = |_| {
            Lock(Mutex::new(Ledger { upkeep: Upkeep::new(max_keys).into(), ..Ledger::default() }))
        };
        let tables = Tables::new(count, max_keys + MOST_PROMISED);
        Self { tables, locks: (0..count).map(lock).collect() }
    }

    #[inline(always)]
    pub(super) fn count(&self) -> usize {
        self.locks.len()
    }

    #[inline(always)]
    pub(super) fn table(&self, lane: usize) -> Table<'_> {
        self.tables.get(lane)
    }

    #[inline(always)]
    pub(super) fn lock(&self, lane: usize) -> Locked<'_> {
        Locked { table: self.table(lane), ledger: self.locks[lane].0.lock() }
    }
}

/// What to do with a counter once it has been read.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Test,
    ChargeIfAdmitted,
    Adjust(Change),
}

/// One demand on one counter.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub quota: &'a Quota,
    pub demand: Demand,
    pub now: Micros,
    pub action: Action,
}

/// Whether a new counter must keep to the limit on keys.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    IfAny,
    Promised,
}

impl<'a> Locked<'a> {
    /// The counter's place and record, if it exists and is under this quota already.
    #[inline(always)]
    pub(super) fn find(&self, probe: Probe<'a>, quota: &Quota) -> Option<(Place<'a>, Record)> {
        let place = self.table.find(probe)?;
        let record = place.get();
        (!record.is_blank() && self.ledger.quotas.is(record.quota(), quota))
            .then_some((place, record))
    }

    /// The admit-and-update step, whose twin is `decide.lua`. `None` if the counter is new, the
    /// shard is full, and nothing may go.
    pub(super) fn step(
        &mut self,
        fingerprint: Fingerprint,
        step: Step<'_>,
        room: Room,
    ) -> Option<Reading> {
        let Step { quota, now, .. } = step;
        let (place, is_new) = match self.find(self.table.probe(fingerprint), quota) {
            Some((place, _)) => (place, false),
            None => self.adopt(fingerprint, *quota, now, room)?,
        };
        let reading = match quota.algorithm() {
            Algorithm::SlidingLog => self.step_log(place, step),
            _ => self.step_state(place, place.get(), step),
        };
        if is_new && reading.state.has_lapsed(quota, now) {
            self.ledger.forget(place.vacate());
        }
        Some(reading)
    }

    #[inline(always)]
    pub(super) fn step_state(
        &mut self,
        place: Place<'_>,
        record: Record,
        step: Step<'_>,
    ) -> Reading {
        let spills = &mut self.ledger.spills;
        let mut state = spills.state(step.quota, record);
        let rebased = state.advance(step.quota, step.now);
        let reading = step.apply(state);
        if reading.charged
            || rebased
            || matches!(step.action, Action::Adjust(_)) && reading.state != state
        {
            place.set(spills.with_state(record, reading.state));
        }
        reading
    }

    fn step_log(&mut self, place: Place<'_>, step: Step<'_>) -> Reading {
        let (Step { quota, demand, now, action }, mut record) = (step, place.get());
        let reading = self.ledger.spills.with_log(&mut record, |log| {
            log.advance(quota, now);
            match action {
                Action::Adjust(Change::Refund(units, stamp)) => {
                    log.refund(quota, units, stamp.at, now)
                }
                Action::Adjust(Change::Reset) => log.clear(),
                _ => {}
            }
            let before = log.summary(quota, demand.cost, now);
            let reading = step.apply(State::Log(before));
            log.push(reading.state.used(quota, now) - before.used, now);
            reading
        });
        place.set(record);
        reading
    }

    /// Starts a new counter, or puts an old one under a new quota. Says which it was.
    fn adopt(
        &mut self,
        fingerprint: Fingerprint,
        quota: Quota,
        now: Micros,
        room: Room,
    ) -> Option<(Place<'a>, bool)> {
        let table = self.table;
        let find = || table.find(table.probe(fingerprint));
        if let Some(place) = find().filter(Place::is_taken) {
            place.set(self.ledger.requote(place.get(), quota, now));
            return Some((place, false));
        }
        let place = self.make_room(now, room == Room::Promised).then(find)??;
        let record = Record::new(fingerprint, self.ledger.quotas.acquire(quota));
        place.set(self.ledger.spills.with_state(record, State::fresh(&quota, now)));
        self.ledger.keys += 1;
        Some((place, true))
    }
}

impl Ledger {
    /// Time that has passed drains at the old rate, and time to come at the new one.
    fn requote(&mut self, mut record: Record, quota: Quota, now: Micros) -> Record {
        if let Some(was) = self.quotas.get(record.quota())
            && was.count() != quota.count()
            && quota.algorithm() != Algorithm::SlidingLog
        {
            let mut state = self.spills.state(was, record);
            state.advance(was, now);
            record = self.spills.with_state(record, state);
        }
        self.quotas.release(record.quota());
        record.with_quota(self.quotas.acquire(quota))
    }
}

impl Step<'_> {
    #[inline(always)]
    pub(super) fn apply(self, state: State) -> Reading {
        let Self { quota, demand, now, action } = self;
        let mut reading = Reading::take(*quota, demand, state, now);
        match action {
            Action::Test => {}
            Action::ChargeIfAdmitted => reading.charge(),
            Action::Adjust(Change::Reset) => match &mut reading.state {
                State::Bucket(bucket) => bucket.level = 0,
                State::Window(window) => (window.current, window.previous) = (0, 0),
                State::Log(_) => {}
            },
            Action::Adjust(Change::Add(units)) => {
                reading.state.charge(quota, state.debt_allowed(quota, units, now), now);
            }
            Action::Adjust(Change::Backdated(units, at)) => {
                reading.state.backdate(quota, units, at, now)
            }
            Action::Adjust(Change::Refund(units, stamp)) => {
                reading.state.refund(quota, units, stamp)
            }
        }
        reading
    }
}
