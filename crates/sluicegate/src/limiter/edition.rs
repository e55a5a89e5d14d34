//! The rules in force, with the counts and the log of what they decide.

use std::{
    collections::HashMap,
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::tally::{Event, RuleCounts, Tally};
use crate::{
    Decision, Rules,
    clock::Clock,
    rules::{Line, Plan, Treatment},
    store::Verdict,
};

/// Refusals logged each second, and as many shadow refusals.
const LOG_LINES_A_SECOND: u64 = 10;

#[derive(Debug)]
pub(crate) struct Edition {
    pub(crate) rules: Arc<Rules>,
    /// One for each rule, handed on by name from edition to edition.
    tallies: Vec<Arc<Tally>>,
    clock: Clock,
    refusals: LogCap,
    shadow_refusals: LogCap,
}

impl Edition {
    pub(super) fn new(rules: Rules, clock: Clock, previous: Option<&Self>) -> Self {
        let kept: HashMap<_, _> =
            previous.iter().flat_map(|old| old.rules.names().zip(&old.tallies)).collect();
        let tally =
            |name| kept.get(name).map_or_else(|| Arc::new(Tally::new()), |&old| old.clone());
        let tallies = rules.names().map(tally).collect();
        let (refusals, shadow_refusals) = Default::default();
        Self { rules: Arc::new(rules), tallies, clock, refusals, shadow_refusals }
    }

    pub(super) fn counts(&self) -> Vec<RuleCounts> {
        self.rules.names().zip(&self.tallies).map(|(name, tally)| tally.read(name)).collect()
    }

    /// Turns the store's verdicts on a plan into the decision, and records it.
    #[inline]
    pub(super) fn conclude(&self, plan: &Plan, verdicts: &[Verdict]) -> Decision {
        let decision = Decision::of(verdicts);
        let mut verdicts = verdicts.iter();
        for line in &plan.lines {
            let tally = &self.tallies[line.rule];
            if line.key_missing {
                tally.count(Event::MissingKey);
            }
            let verdict = match line.treatment {
                Treatment::Charged => verdicts.next(),
                Treatment::Unlimited => None,
                Treatment::Unidentified => continue,
                Treatment::Unreadable => {
                    self.refused(plan, line, true, || "an attribute is repeated or malformed");
                    continue;
                }
            };
            match verdict.map(|verdict| (verdict.shadow, Verdict { shadow: false, ..*verdict })) {
                Some((shadow, enforced)) if enforced.refuses() => {
                    let reason = || Decision::of(&[enforced]).refusal().map(|why| why.to_string());
                    self.refused(plan, line, shadow, || reason().unwrap_or_default());
                }
                _ if decision.allowed() => tally.count(Event::Allowed),
                _ => {}
            }
        }
        decision
    }

    #[inline(never)]
    fn refused<R: Display>(&self, plan: &Plan, line: &Line, shadow: bool, reason: impl Fn() -> R) {
        let (event, cap, message) = match shadow {
            false => (Event::Denied, &self.refusals, "refused"),
            true => (Event::ShadowDenied, &self.shadow_refusals, "would have refused"),
        };
        self.tallies[line.rule].count(event);
        if tracing::enabled!(target: "sluicegate::refusals", tracing::Level::INFO)
            && cap.admits(self.clock.now() / 1_000_000)
        {
            let client = plan.client(line, &self.rules);
            tracing::info!(
                target: "sluicegate::refusals",
                rule = client.rule.name,
                rules_version = self.rules.version(),
                %client,
                reason = %reason(),
                "{message}"
            );
        }
    }
}

/// The current second times 256, plus the lines logged in it. A flood only reads this.
#[derive(Debug, Default)]
struct LogCap(AtomicU64);

impl LogCap {
    fn admits(&self, second: u64) -> bool {
        let next = |state: u64| match (state >> 8, state & 0xff) {
            (then, _) if then != second => Some(second << 8 | 1),
            (_, lines) => (lines < LOG_LINES_A_SECOND).then_some(state + 1),
        };
        self.0.try_update(Relaxed, Relaxed, next).is_ok()
    }
}
