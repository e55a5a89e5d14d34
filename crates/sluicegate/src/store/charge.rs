//! What a store is asked, and what it answers.

use siphasher::sip::SipHasher24;
use sluicegate_core::{Demand, Micros, Quota, Reading, Stamp};
use smallvec::SmallVec;

#[cfg(feature = "redis")]
pub(crate) type Charges = SmallVec<[Charge; 2]>;
pub(crate) type Verdicts = SmallVec<[Verdict; 1]>;

/// The counters of one name, algorithm and period. A changed count or burst keeps the family, and
/// so keeps what clients have used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Family(pub(crate) u64);

impl Family {
    /// Part of the stored format: the same on every machine and in every release.
    pub(crate) fn new(name: &str, quota: &Quota) -> Self {
        let identity = format!("{} {} {name}", quota.algorithm(), quota.period());
        Self(SipHasher24::new().hash(identity.as_bytes()))
    }
}

/// One client's counter, in the store that made this value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub(crate) family: Family,
    pub(crate) digest: [u64; 2],
}

impl Counter {
    /// No store looks at this bit of the digest, so a change of scope keeps the counter.
    const GLOBAL: u64 = 1 << 63;

    /// The same counter, with its usage passed on to the other regions if `global`.
    #[inline]
    pub(crate) fn scoped(mut self, global: bool) -> Self {
        self.digest[1] = self.digest[1] & !Self::GLOBAL | if global { Self::GLOBAL } else { 0 };
        self
    }
}

#[cfg(feature = "redis")]
impl Counter {
    pub(crate) fn is_global(&self) -> bool {
        self.digest[1] & Self::GLOBAL != 0
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [self.family.0, self.digest[0], self.digest[1]].map(u64::to_le_bytes).concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8; 24]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Self { family: Family(word(0)), digest: [word(1), word(2)] }
    }
}

/// What decides when a shared store fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnFailure {
    /// Count in this instance, under its share of the limit.
    #[default]
    Local,
    /// Admit everything.
    Allow,
    /// Refuse everything.
    Deny,
}

/// A request's demand on one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Charge {
    /// Handed back in the verdict.
    pub(crate) label: &'static str,
    pub(crate) counter: Counter,
    pub(crate) quota: Quota,
    pub(crate) demand: Demand,
    /// Counted, but unable to refuse the request.
    pub(crate) shadow: bool,
    pub(crate) on_failure: OnFailure,
    /// A shared store may admit it from credit.
    pub(crate) approximate: bool,
}

/// What became of a charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub(crate) label: &'static str,
    pub(crate) counter: Counter,
    pub(crate) shadow: bool,
    /// The failure policy decided.
    pub(crate) degraded: bool,
    pub(crate) finding: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Counted(Reading),
    /// Admitted without counting, under `on_failure: allow`.
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Waived,
    Unavailable(Unavailable),
}

/// Why a request was refused without being counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// The store failed, and a rule fails closed.
    #[error("the rate limit store is unavailable")]
    StoreFailed,
    /// Too many requests are waiting for the store.
    #[error("too many requests are waiting for the rate limit store")]
    Overloaded,
}

/// A correction to a counter, after the fact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adjustment {
    pub(crate) counter: Counter,
    pub(crate) quota: Quota,
    /// The charge being corrected was counted by the failure policy, so this goes there too.
    pub(crate) degraded: bool,
    pub(crate) change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Change {
    /// Takes more units now, into debt if need be.
    Add(u64),
    /// Takes units that were admitted a moment ago, or elsewhere, up to one capacity of debt. The
    /// time is as in a [`Stamp`], and picks the window.
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Backdated(u64, Micros),
    /// Gives back units of an earlier charge.
    Refund(u64, Stamp),
    /// Gives back everything, in this region only.
    Reset,
}

impl Charge {
    /// An enforced, exact charge.
    #[inline]
    pub(crate) fn new(label: &'static str, counter: Counter, quota: Quota, demand: Demand) -> Self {
        let on_failure = OnFailure::default();
        Self { label, counter, quota, demand, shadow: false, on_failure, approximate: false }
    }

    #[inline]
    pub(crate) fn verdict(&self, finding: Finding) -> Verdict {
        let Self { label, counter, shadow, .. } = *self;
        Verdict { label, counter, shadow, degraded: false, finding }
    }
}

impl Verdict {
    #[cfg(feature = "redis")]
    pub(crate) fn degraded(self) -> Self {
        Self { degraded: true, ..self }
    }

    /// Makes it read as if nothing had been charged, and returns the refund that makes it so.
    pub(crate) fn take_back(&mut self) -> Option<Adjustment> {
        let Finding::Counted(reading) = &mut self.finding else { return None };
        let (quota, cost, stamp) = (reading.quota, reading.demand.cost, reading.stamp());
        std::mem::take(&mut reading.charged).then(|| {
            reading.state = reading.state.before_charge(&quota, cost);
            let change = Change::Refund(cost, stamp);
            Adjustment { counter: self.counter, quota, degraded: self.degraded, change }
        })
    }

    /// Whether its rule admits the request only after a wait.
    #[cfg(feature = "server")]
    #[inline]
    pub(crate) fn delays(&self) -> bool {
        matches!(&self.finding, Finding::Counted(reading) if reading.admitted && reading.delay() > 0)
    }

    /// Whether this stops the request.
    #[inline]
    pub(crate) fn refuses(&self) -> bool {
        !self.shadow && !self.fits()
    }

    /// Whether its own rule lets the request through, or would if it were enforced.
    #[inline]
    pub(crate) fn fits(&self) -> bool {
        match &self.finding {
            Finding::Counted(reading) => reading.admitted,
            Finding::Waived => true,
            Finding::Unavailable(_) => false,
        }
    }
}
