//! Whether a request meets a `match` or an `unless`.

mod glob;
mod index;
mod path;
mod pattern;
#[cfg(test)]
mod tests;

#[cfg(feature = "server")]
pub(crate) use glob::Glob;
pub(crate) use index::{Candidates, Index};
pub(crate) use path::PathPattern;
pub(crate) use pattern::{Pattern, PatternSet, address_in, digest_in, digest_of, network_of};

use super::{catalog::AttributeId, facts::Facts};
use crate::attributes::AttributeError;

/// Short text lies inline, so that one rule among thousands costs few cache misses.
type Text = smallvec::SmallVec<[u8; 24]>;

/// Holds if all the tests of any one alternative do.
#[derive(Debug)]
pub(crate) struct Condition {
    pub(crate) alternatives: smallvec::SmallVec<[Box<[Test]>; 1]>,
}

#[derive(Debug)]
pub(crate) struct Test {
    pub(crate) attribute: AttributeId,
    pub(crate) patterns: PatternSet,
    /// The values are a list that an issuer vouches for, such as roles, so any one will do.
    pub(crate) signed: bool,
}

/// Which way doubt falls when an attribute has several values. It never falls in the client's
/// favour, since nobody knows which value the application will use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// One matching value is enough.
    Restricts,
    /// Every value must match.
    Relaxes,
    /// Every value must match, and a path also as it was sent.
    Exempts,
}

impl Condition {
    pub(crate) fn always() -> Self {
        Self { alternatives: [Box::default()].into() }
    }

    pub(crate) fn never() -> Self {
        Self { alternatives: Default::default() }
    }

    pub(crate) fn tests(&self) -> impl Iterator<Item = &Test> {
        self.alternatives.iter().flatten()
    }

    #[inline]
    pub(crate) fn holds(
        &self,
        facts: &mut Facts<'_>,
        effect: Effect,
    ) -> Result<bool, AttributeError> {
        for tests in &self.alternatives {
            if first_failing(tests, facts, effect)?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[inline]
pub(crate) fn first_failing<'t>(
    tests: &'t [Test],
    facts: &mut Facts<'_>,
    effect: Effect,
) -> Result<Option<&'t Test>, AttributeError> {
    for test in tests {
        if !test.passes(facts, effect)? {
            return Ok(Some(test));
        }
    }
    Ok(None)
}

impl Test {
    fn passes(&self, facts: &mut Facts<'_>, effect: Effect) -> Result<bool, AttributeError> {
        let mut found = facts.all(self.attribute)?;
        let matches = |position| {
            let span = facts.span(position);
            self.patterns.matches(facts.bytes(span), span.kind)
        };
        let passes = match effect == Effect::Restricts || self.signed {
            true => found.any(matches),
            false => !found.is_empty() && found.all(matches),
        };
        if !passes || effect != Effect::Exempts || self.attribute != AttributeId::PATH {
            return Ok(passes);
        }
        let mut sent = facts.all(AttributeId::PATH_AS_SENT)?;
        Ok(sent.all(|position| self.patterns.matches_as_sent(facts.bytes(facts.span(position)))))
    }
}
