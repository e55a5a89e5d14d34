//! One lock's share of the counters: reading, charging and adjusting them.

use indexmap::IndexSet;
use parking_lot::{Mutex, MutexGuard};
use sluicegate_core::{Algorithm, Demand, Log, Micros, Quota, Reading, State};

use super::{
    payload::Spills,
    table::{Fingerprint, Place, Record, Table},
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

/// A counter's slot, with whatever it holds.
pub(super) struct Entry<'a> {
    place: Place<'a>,
    fingerprint: Fingerprint,
    record: Option<Record>,
}

impl<'a> Locked<'a> {
    /// Finds a counter or room for it. `None` if the shard is full and nothing may go.
    #[inline]
    pub(super) fn entry(&mut self, fingerprint: Fingerprint, now: Micros) -> Option<Entry<'a>> {
        match self.known_entry(fingerprint) {
            Some(entry) if entry.record.is_some() || self.has_room(now) => Some(entry),
            _ => self.make_room(now).then(|| self.known_entry(fingerprint))?,
        }
    }

    /// Finds a counter or a free slot, without regard to the limit on keys.
    #[inline]
    pub(super) fn known_entry(&self, fingerprint: Fingerprint) -> Option<Entry<'a>> {
        let place = self.table.find(fingerprint)?;
        Some(Entry { record: place.get(), place, fingerprint })
    }

    /// The admit-and-update step. `decide.lua` is its twin.
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        entry: Entry<'_>,
        quota: &Quota,
        demand: Demand,
        now: Micros,
        action: Action,
    ) -> Reading {
        let ledger = &mut *self.ledger;
        let Entry { place, fingerprint, record } = entry;
        let was = record.and_then(|record| ledger.quotas.get_index(record.quota));
        let same_quota = was == Some(quota);
        let blank = Record { fingerprint, quota: 0, time: now, payload: 0 };
        let mut new = record.unwrap_or(blank);

        let (reading, changed) = if quota.algorithm() == Algorithm::SlidingLog {
            let step = |log: &mut Log| step_log(log, quota, demand, now, action);
            let reading = ledger.spills.with_log((&mut new.time, &mut new.payload), step);
            (reading, record.is_some() || new.payload != 0)
        } else {
            let mut state = match was {
                Some(_) => ledger.spills.state(quota, new.time, new.payload),
                None => State::fresh(quota, now),
            };
            // Time that has passed drains at the old rate, and time to come at the new one.
            let rebased = was.is_some_and(|was| state.advance(was, now));
            let rerated = was.is_some_and(|was| was.count() != quota.count());
            let (reading, written) = step_state(state, quota, demand, now, action);
            let changed = (written || rebased || rerated) && quota.count() > 0;
            if changed {
                (new.time, new.payload) = ledger.spills.put_state(&reading.state, new.payload);
            }
            (reading, changed)
        };

        if changed {
            if !same_quota {
                new.quota = ledger.quotas.insert_full(*quota).0;
                ledger.keys += usize::from(record.is_none());
            }
            place.set(new);
            if !same_quota && self.hoards_quotas() {
                self.sweep(now);
            }
        }
        reading
    }
}

/// Returns the reading, and whether its state must be saved.
#[inline(always)]
fn step_state(
    state: State,
    quota: &Quota,
    demand: Demand,
    now: Micros,
    action: Action,
) -> (Reading, bool) {
    let mut reading = Reading::take(*quota, demand, state, now);
    match action {
        Action::Test => {}
        Action::ChargeIfAdmitted => reading.charge(),
        Action::Adjust(Change::Add(units)) => {
            reading.state.charge(quota, state.debt_allowed(quota, units, now), now);
        }
        Action::Adjust(Change::Refund(units, stamp)) => reading.state.refund(quota, units, stamp),
    }
    let adjusted = matches!(action, Action::Adjust(_)) && reading.state != state;
    (reading, reading.charged || adjusted)
}

fn step_log(log: &mut Log, quota: &Quota, demand: Demand, now: Micros, action: Action) -> Reading {
    log.advance(quota, now);
    if let Action::Adjust(Change::Refund(units, stamp)) = action {
        log.refund(units, stamp.at);
    }
    let before = State::Log(log.summary(quota, demand.cost, now));
    let (reading, _) = step_state(before, quota, demand, now, action);
    log.push(reading.state.used(quota, now) - before.used(quota, now), now);
    reading
}
