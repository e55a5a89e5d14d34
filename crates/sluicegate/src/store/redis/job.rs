//! A piece of work for one Redis node, and its answer.

use sluicegate_core::Reading;
use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::layout::Tag;
use crate::store::{Adjustment, Charge, Charges, Counter, Finding, Verdicts};

pub(super) enum Work {
    /// Charges that share a slot.
    Decide(Charges),
    Adjust(Adjustment),
}

pub(super) enum Answer {
    Decided(Verdicts),
    Adjusted,
    Overloaded,
    /// Nothing was charged: the slot is moving, and its keys are not all on one node.
    Scattered,
}

/// Dropping a job tells its callers that the store failed.
pub(super) struct Job {
    pub work: Work,
    /// Identical requests travel as one job. The earliest callers pass first.
    pub callers: SmallVec<[oneshot::Sender<Answer>; 1]>,
    pub detour: Detour,
}

/// What a job has learnt from being turned away.
#[derive(Clone, Copy, Default)]
pub(super) struct Detour {
    pub hops: u8,
    /// It needs a script call of its own.
    pub alone: bool,
    /// The call must follow ASKING.
    pub asking: bool,
}

/// What the script found for one charge of a job.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    /// How many of the job's requests this counter had room for.
    pub fitting: u64,
    /// The counter after them all, as a further request would find it.
    pub reading: Reading,
}

impl Work {
    pub(super) fn charges(&self) -> &[Charge] {
        if let Self::Decide(charges) = self { charges } else { &[] }
    }

    pub(super) fn adjustments(&self) -> &[Adjustment] {
        if let Self::Adjust(adjustment) = self { std::slice::from_ref(adjustment) } else { &[] }
    }

    pub(super) fn counters(&self) -> impl Iterator<Item = &Counter> {
        let charged = self.charges().iter().map(|charge| &charge.counter);
        charged.chain(self.adjustments().iter().map(|adjustment| &adjustment.counter))
    }

    pub(super) fn tag(&self) -> Tag {
        self.counters().next().map_or(Tag::FLEET, Tag::of)
    }
}

impl Job {
    pub(super) fn answer_all(self, answer: impl Fn() -> Answer) {
        for caller in self.callers {
            // A caller may have left.
            let _ = caller.send(answer());
        }
    }

    /// Gives each caller the verdicts that it would have had if the requests had gone in turn.
    pub(super) fn answer(self, outcomes: &[Outcome]) {
        let Work::Decide(charges) = &self.work else { return self.answer_all(|| Answer::Adjusted) };
        let results = || charges.iter().zip(outcomes);
        let enforced = results().filter(|(charge, _)| !charge.shadow);
        let passing =
            enforced.fold(self.callers.len() as u64, |least, (_, o)| least.min(o.fitting));
        for (turn, caller) in (0..).zip(self.callers) {
            let verdicts = results().map(|(charge, &Outcome { fitting, mut reading })| {
                let (taken, cost) = (fitting.min(passing), charge.demand.cost);
                let later = taken.saturating_sub(turn + 1);
                reading.state = reading.state.before_charge(&charge.quota, later * cost);
                reading.admitted = turn.min(taken) < fitting;
                reading.charged = turn < taken && cost > 0;
                charge.verdict(Finding::Counted(reading))
            });
            let _ = caller.send(Answer::Decided(verdicts.collect()));
        }
    }
}
