//! A piece of work for one Redis node, and its answer.

use std::collections::BTreeMap;

use redis::{ToRedisArgs, Value};
use sluicegate_core::Reading;
use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::{layout::Tag, script::Script};
use crate::store::{Adjustment, Charge, Charges, Counter, Finding, Verdicts};

pub(super) enum Work {
    /// Charges that share a slot.
    Decide(Charges),
    Adjust(Adjustment),
    Import(Import),
    Errand(Errand),
}

/// Another region's usage in one slot, applied whole and at most once.
pub(super) struct Import {
    pub adjustments: Vec<Adjustment>,
    /// The key that holds the number of the last parcel from that region.
    pub record: String,
    pub number: u64,
}

/// A call of a script that makes no decisions.
pub(super) struct Errand {
    pub script: &'static Script,
    tag: Tag,
    pub keys: Vec<String>,
    pub arguments: Vec<Vec<u8>>,
}

impl Errand {
    pub(super) fn new(script: &'static Script, tag: Tag, keys: impl Into<Vec<String>>) -> Self {
        Self { script, tag, keys: keys.into(), arguments: Vec::new() }
    }

    pub(super) fn arg(&mut self, argument: impl ToRedisArgs) -> &mut Self {
        argument.write_redis_args(&mut self.arguments);
        self
    }
}

pub(super) enum Answer {
    Decided(Verdicts),
    Adjusted,
    Replied(Value),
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
    /// Its call must declare its pages, so that Redis says where they are.
    pub declared: bool,
    /// It needs a script call of its own.
    pub alone: bool,
    /// The call must follow ASKING.
    pub asking: bool,
    /// The node does not have the script.
    pub uncached: bool,
}

/// The jobs that share a script call.
pub(super) struct Call {
    pub jobs: Vec<Job>,
    /// In a Cluster, its pages are in several slots. Redis then vouches for the first alone, and
    /// the script finds out whether the others are still on this node.
    pub spans_slots: bool,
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
        match self {
            Self::Adjust(adjustment) => std::slice::from_ref(adjustment),
            Self::Import(import) => &import.adjustments,
            _ => &[],
        }
    }

    pub(super) fn counters(&self) -> impl Iterator<Item = &Counter> {
        let charged = self.charges().iter().map(|charge| &charge.counter);
        charged.chain(self.adjustments().iter().map(|adjustment| &adjustment.counter))
    }

    pub(super) fn tag(&self) -> Tag {
        match self {
            Self::Errand(errand) => errand.tag,
            _ => self.counters().next().map_or(Tag::FLEET, Tag::of),
        }
    }
}

impl Call {
    /// One call for all, but for errands and for jobs that have been turned away.
    pub(super) fn group(mut jobs: Vec<Job>, cluster: bool) -> Vec<Self> {
        let in_one_slot = |jobs| Self { jobs, spans_slots: false };
        let alone = jobs.extract_if(.., |job| job.needs_own_call());
        let mut calls: Vec<_> = alone.map(|job| in_one_slot(vec![job])).collect();
        let mut by_slot = BTreeMap::<Tag, Vec<Job>>::new();
        for job in jobs.extract_if(.., |job| job.detour.declared) {
            by_slot.entry(job.work.tag()).or_default().push(job);
        }
        calls.extend(by_slot.into_values().map(in_one_slot));
        if let Some(first) = jobs.first().map(|job| job.work.tag()) {
            let spans_slots = cluster && jobs.iter().any(|job| job.work.tag() != first);
            calls.push(Self { jobs, spans_slots });
        }
        calls
    }

    pub(super) fn follows_asking(&self) -> bool {
        self.jobs.iter().any(|job| job.detour.asking)
    }
}

impl Job {
    fn needs_own_call(&self) -> bool {
        self.detour.alone || matches!(self.work, Work::Import(_) | Work::Errand(_))
    }

    /// How many of its requests passed.
    pub(super) fn passing(&self, outcomes: &[Outcome]) -> u64 {
        let enforced =
            self.work.charges().iter().zip(outcomes).filter(|(charge, _)| !charge.shadow);
        enforced.fold(self.callers.len() as u64, |least, (_, outcome)| least.min(outcome.fitting))
    }

    pub(super) fn answer_all(&mut self, answer: impl Fn() -> Answer) {
        for caller in self.callers.drain(..) {
            // A caller may have left.
            let _ = caller.send(answer());
        }
    }

    /// Gives each caller the verdicts that it would have had if the requests had gone in turn.
    pub(super) fn answer(&mut self, outcomes: &[Outcome]) {
        let Work::Decide(charges) = &self.work else { return self.answer_all(|| Answer::Adjusted) };
        let passing = self.passing(outcomes);
        for (turn, caller) in (0..).zip(self.callers.drain(..)) {
            let verdicts =
                charges.iter().zip(outcomes).map(|(charge, &Outcome { fitting, mut reading })| {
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
