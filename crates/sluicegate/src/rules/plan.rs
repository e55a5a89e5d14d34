//! From a request's attributes to the charges that a store must decide.

use std::ops::Range;

use sluicegate_core::Demand;
use smallvec::SmallVec;

use super::{
    Rules,
    facts::Facts,
    key::{self, Client, Identity, KeyBytes},
    matching::{Candidates, Effect},
    rule::{Mode, Rule},
};
use crate::{
    Store,
    attributes::{AttributeError, AttributeSource, Buffer},
    store::Charge,
};

/// What the rules want for one request. Making a plan changes nothing.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// One for each rule that matched.
    pub(crate) lines: SmallVec<[Line; 8]>,
    /// One for each line that is [`Treatment::Charged`], in the same order.
    pub(crate) charges: SmallVec<[Charge; 4]>,
    keys: KeyBytes,
}

#[derive(Clone, Debug)]
pub(crate) struct Line {
    /// The rule's position in the file.
    pub(crate) rule: usize,
    pub(crate) treatment: Treatment,
    pub(crate) key_missing: bool,
    key: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    Charged,
    Unlimited,
    /// There is nothing to count the request by.
    Unidentified,
    /// A shadow rule would have refused the request for a bad attribute.
    Unreadable,
}

impl Plan {
    #[inline]
    pub(crate) fn make(
        &mut self,
        rules: &Rules,
        source: &dyn AttributeSource,
        demand: Demand,
        store: &impl Store,
    ) -> Result<(), AttributeError> {
        let mut buffer = Buffer::default();
        let facts = &mut Facts::new(rules, source, &mut buffer);
        if rules.unless.holds(facts, Effect::Exempts)? {
            return Ok(());
        }
        let mut candidates = Candidates::new();
        rules.index.candidates(facts, &mut candidates);
        for &position in &candidates {
            let position = position as usize;
            let rule = &rules.rules[position];
            facts.turn_to(rule);
            let start = self.keys.len();
            let (treatment, key_missing) = match self.apply(rules, rule, facts, demand, store) {
                Ok(Some(applied)) => applied,
                Ok(None) => continue,
                Err(_) if rule.mode == Mode::Shadow => (Treatment::Unreadable, false),
                Err(error) => return Err(error),
            };
            let key = start..self.keys.len();
            self.lines.push(Line { rule: position, treatment, key_missing, key });
        }
        Ok(())
    }

    /// If the rule applies: how, and whether a part of its key is missing.
    #[inline]
    fn apply(
        &mut self,
        rules: &Rules,
        rule: &Rule,
        facts: &mut Facts<'_>,
        demand: Demand,
        store: &impl Store,
    ) -> Result<Option<(Treatment, bool)>, AttributeError> {
        if rule.mode == Mode::Off || !rule.covers(facts)? {
            return Ok(None);
        }
        let terms = rule.terms_for(facts, |_| {})?;
        let start = self.keys.len();
        let identity = key::write(rules, rule, facts, &mut self.keys)?;
        let treatment = match terms.quota() {
            _ if identity == Identity::Unknown => Treatment::Unidentified,
            None => Treatment::Unlimited,
            Some((quota, family)) => {
                let cost = terms.units(facts)?.saturating_mul(demand.cost);
                self.charges.push(Charge {
                    label: rule.name,
                    counter: store.counter(family, &self.keys[start..]),
                    quota,
                    demand: Demand { cost, ..demand },
                    shadow: rule.mode == Mode::Shadow,
                    on_failure: rule.on_failure,
                });
                Treatment::Charged
            }
        };
        Ok(Some((treatment, identity != Identity::Whole)))
    }

    pub(crate) fn key(&self, line: &Line) -> &[u8] {
        &self.keys[line.key.clone()]
    }

    pub(crate) fn client<'a>(&'a self, line: &Line, rules: &'a Rules) -> Client<'a> {
        Client { rules, rule: &rules.rules[line.rule], key: self.key(line) }
    }
}
