//! What an instance takes from a reply, apart from its callers' answers.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    credit::Trip,
    job::{Job, Outcome, Work},
    layout::Tag,
    router::Router,
    usage::Slice,
};
use crate::store::{Change, Counter};

impl Router {
    /// Renews credits, and notes the usage that other regions must hear of.
    pub(super) fn account_for(&self, job: &Job, outcomes: &[Outcome], trip: Trip) {
        let instances = || self.instances.load(Relaxed);
        match (&job.work, outcomes) {
            (Work::Decide(charges), _) => {
                for (charge, &Outcome { fitting, reading }) in charges.iter().zip(outcomes) {
                    if charge.approximate {
                        self.credits.grant(charge.counter, reading, 0, instances(), trip);
                    }
                    if charge.counter.is_global() {
                        let taken = fitting.min(job.passing(outcomes)) * charge.demand.cost;
                        let slice = Slice::new(charge.counter, charge.quota, reading.stamp().at);
                        self.export(&charge.counter, slice, signed(taken));
                    }
                }
            }
            (Work::Adjust(adjustment), [Outcome { reading, .. }]) => {
                let (units, at) = match adjustment.change {
                    Change::Reset => return,
                    Change::Add(units) => (signed(units), reading.stamp().at),
                    Change::Refund(units, stamp) => (-signed(units), stamp.at),
                    Change::Backdated(units, at) => {
                        self.credits.grant(adjustment.counter, *reading, units, instances(), trip);
                        (signed(units), at)
                    }
                };
                if adjustment.counter.is_global() {
                    let slice = Slice::new(adjustment.counter, adjustment.quota, at);
                    self.export(&adjustment.counter, slice, units);
                }
            }
            _ => {}
        }
    }

    fn export(&self, counter: &Counter, slice: Slice, units: i64) {
        if units != 0 {
            self.peers.iter().for_each(|peer| peer.record(Tag::of(counter), slice, units));
        }
    }
}

/// No more than a limit's worth can matter, and sums of these cannot overflow in Redis.
fn signed(units: u64) -> i64 {
    units.min(sluicegate_core::MAX_UNITS) as i64
}
