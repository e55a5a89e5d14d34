//! One lock's share of the counters: reading, charging and adjusting them.

use indexmap::IndexSet;
use parking_lot::{Mutex, MutexGuard};
use sluicegate_core::{Algorithm, Demand, Micros, Quota, Reading, State};

use super::{
    payload::Spills,
    table::{Fingerprint, Place, Probe, Record, Table},
};
use crate::store::Change;

/// Aligned so that no two locks share a cache line.
#[repr(align(64))]
pub(super) struct Shard {
    pub table: Table,
    ledger: Mutex<Ledger>,
}

/// What a shard keeps beside its table.
#[derive(Default)]
pub(super) struct Ledger {
    pub keys: usize,
    pub max_keys: usize,
    pub evictions: u64,
    pub swept_at: Micros,
    /// The last sweep freed too little to pay for another.
    pub stayed_full: bool,
    /// A record names its quota, which says how it drains and when it has lapsed.
    pub quotas: IndexSet<Quota, ahash::RandomState>,
    pub spills: Spills,
}

pub(super) struct Locked<'a> {
    pub table: &'a Table,
    pub ledger: MutexGuard<'a, Ledger>,
}

impl Shard {
    pub(super) fn new(table: Table, max_keys: usize) -> Self {
        Self { table, ledger: Mutex::new(Ledger { max_keys, ..Ledger::default() }) }
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        Locked { table: &self.table, ledger: self.ledger.lock() }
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
        let was = self.ledger.quotas.get_index(record.quota()).filter(|_| !record.is_blank())?;
        // The rest of a quota is the same throughout a family.
        (was.count() == quota.count() && was.capacity() == quota.capacity())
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
            None => self.ledger.adopt(self.table, fingerprint, *quota, now, room)?,
        };
        let reading = match quota.algorithm() {
            Algorithm::SlidingLog => self.step_log(place, step),
            _ => self.step_state(place, place.get(), step),
        };
        if is_new && reading.state.has_lapsed(quota, now) {
            self.ledger.spills.release(place.vacate().payload);
            self.ledger.keys -= 1;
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
                Action::Adjust(Change::Reset) => *log = Default::default(),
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

impl Ledger {
    /// Starts a new counter, or puts an old one under a new quota. Says which it was.
    fn adopt<'a>(
        &mut self,
        table: &'a Table,
        fingerprint: Fingerprint,
        quota: Quota,
        now: Micros,
        room: Room,
    ) -> Option<(Place<'a>, bool)> {
        let find = || table.find(table.probe(fingerprint));
        let mut place = find();
        let is_new = !place.is_some_and(|place| place.is_taken());
        let must_grow = room == Room::Promised && self.keys >= table.room();
        if must_grow || room == Room::IfAny && self.should_sweep(table, is_new, now) {
            self.sweep(table, now);
            place = find();
        }
        let place = place
            .filter(|place| place.is_taken() || self.has_room(table) || room == Room::Promised)?;
        let number = self.quotas.insert_full(quota).0;
        if !place.is_taken() {
            place.set(
                self.spills.with_state(Record::new(fingerprint, number), State::fresh(&quota, now)),
            );
            self.keys += 1;
            return Some((place, true));
        }

        let mut record = place.get();
        // Time that has passed drains at the old rate, and time to come at the new one.
        if let Some(was) = self.quotas.get_index(record.quota())
            && was.count() != quota.count()
            && quota.algorithm() != Algorithm::SlidingLog
        {
            let mut state = self.spills.state(was, record);
            state.advance(was, now);
            record = self.spills.with_state(record, state);
        }
        place.set(record.with_quota(number));
        Some((place, false))
    }
}
