//! Seeded simulations of large fleets, on the product's own code and a clock that jumps.

mod credit;
mod regions;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sluicegate_core::Micros;

use crate::{ManualClock, clock::Clock};

const SECOND: Micros = 1_000_000;
const START: Micros = 1_800_000_000 * SECOND;

/// Events in the order of their times.
struct Agenda<E> {
    events: BTreeMap<(Micros, usize), E>,
    scheduled: usize,
    manual: ManualClock,
    clock: Clock,
    random: StdRng,
}

impl<E> Agenda<E> {
    fn new(seed: u64) -> Self {
        let manual = ManualClock::new(moment(START));
        let (clock, random) = (Clock::new(Some(manual.clone())), StdRng::seed_from_u64(seed));
        Self { events: BTreeMap::new(), scheduled: 0, manual, clock, random }
    }

    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn at(&mut self, time: Micros, event: E) {
        self.scheduled += 1;
        self.events.insert((time, self.scheduled), event);
    }

    fn after(&mut self, delay: Micros, event: E) {
        self.at(self.now() + delay, event);
    }

    /// Moves the clock on to the next event.
    fn next(&mut self) -> Option<E> {
        let ((time, _), event) = self.events.pop_first()?;
        self.manual.set(moment(time));
        Some(event)
    }

    /// One of `0..count`: evenly, or with the first few getting nearly all.
    fn pick(&mut self, count: usize, skewed: bool) -> usize {
        (self.random.random::<f64>().powi(if skewed { 8 } else { 1 }) * count as f64) as usize
    }
}

fn moment(time: Micros) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(time)
}
