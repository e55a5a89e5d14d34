//! Timed bans.
//!
//! Every attempt is counted in the store, apart from the request's own charges so that refused ones
//! count too. The attempt that finds that counter full posts a notice, which every instance has in
//! memory a moment later.

use sluicegate_core::{
    Algorithm, Demand, LogSummary, Micros, Period, Quota, QuotaError, Reading, State,
};

use super::rule::Rule;
use crate::{
    Store,
    store::{Charge, Counter, Family, Finding, Verdict, board::Notice},
};

/// Up to this many attempts are counted exactly. More would make each client's log large.
const LONGEST_LOG: u64 = 1_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ban {
    pub(crate) after: Quota,
    pub(crate) lasts: Period,
    /// The subjects of bans, for the rule enforced and for the rule in shadow.
    notices: [Family; 2],
    attempts: Family,
}

/// One request under a rule with a ban.
#[derive(Debug)]
pub(crate) struct Attempt {
    /// The position of the rule's line in the plan.
    pub(super) line: usize,
    /// Counts the attempt, unless the client is banned already or only reading.
    pub(super) charge: Option<Charge>,
    /// The refusal of a client who is banned.
    pub(super) verdict: Option<Verdict>,
    ban: Ban,
    /// What the refusal shows as used up.
    shown: Charge,
}

impl Ban {
    pub(crate) fn new(rule: &str, after: &str, lasts: Period) -> Result<Self, QuotaError> {
        let log = Quota::parse(Algorithm::SlidingLog, after)?;
        let after = match log.count() {
            ..=LONGEST_LOG => log,
            count => Quota::new(Algorithm::SlidingCounter, count, log.period())?,
        };
        // No rule's name has a quotation mark. A ban outlasts any change to the rule but its name.
        let any: Quota = "1/s".parse()?;
        let notices =
            ["ban", "shadow ban"].map(|kind| Family::new(&format!("{rule}\"{kind}"), &any));
        Ok(Self {
            after,
            lasts,
            notices,
            attempts: Family::new(&format!("{rule}\"attempts"), &after),
        })
    }

    pub(super) fn attempt(
        self,
        rule: &Rule,
        line: usize,
        key: &[u8],
        quota: Option<Quota>,
        counts: bool,
        store: &impl Store,
    ) -> Attempt {
        let (now, shadow) = (store.clock().now(), rule.is_shadow());
        let subject = store.counter(self.notices[usize::from(shadow)], key);
        let shown = Charge::new(rule.name, subject, quota.unwrap_or(self.after), Demand::new(1));
        let shown = Charge { shadow, ..shown };
        let verdict =
            store.board().notice(&shown.counter, now).map(|ban| refusal(&shown, ban.until, now));
        let charge = (counts && verdict.is_none()).then(|| {
            let counter = match store.board().notice(&self.pardon(shown.counter), now) {
                Some(pardon) => store.counter(Family(self.attempts.0 ^ pardon.value), key),
                None => store.counter(self.attempts, key),
            };
            Charge { counter, quota: self.after, shadow: false, ..shown }
        });
        Attempt { line, charge, verdict, ban: self, shown }
    }

    /// The subject of a notice that moves a client to a fresh count of attempts.
    fn pardon(&self, ban: Counter) -> Counter {
        Counter { family: self.attempts, ..ban }
    }
}

impl Attempt {
    /// Bans the client if this was one attempt too many.
    pub(super) fn judge(&mut self, counted: &Verdict, store: &impl Store) {
        if !matches!(counted.finding, Finding::Counted(Reading { admitted: false, .. })) {
            return;
        }
        let (board, now, subject) = (store.board(), store.clock().now(), self.shown.counter);
        let until = board.notice(&subject, now).map(|running| running.until).unwrap_or_else(|| {
            let (until, remembered) =
                (now + self.ban.lasts.micros(), 2 * self.ban.after.period().micros());
            board.post(subject, Notice { value: 1, until }, now);
            // The attempts that earned a short ban must not earn another when it ends.
            if self.ban.lasts.micros() < remembered {
                let pardon = Notice { value: until, until: until + remembered };
                board.post(self.ban.pardon(subject), pardon, now);
            }
            until
        });
        self.verdict = Some(refusal(&self.shown, until, now));
    }
}

/// A ban reads as a quota that is all used up until `until`.
fn refusal(shown: &Charge, until: Micros, now: Micros) -> Verdict {
    let Charge { quota, demand, .. } = *shown;
    let at = until.saturating_sub(quota.period().micros());
    let full = LogSummary { used: quota.capacity(), oldest: at, newest: at, blocking: at };
    shown.verdict(Finding::Counted(Reading::take(quota, demand, State::Log(full), now)))
}
