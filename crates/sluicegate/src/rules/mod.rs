//! The rules file, compiled: which counters a request is charged to, and how much.

mod ban;
mod catalog;
mod error;
mod facts;
mod key;
mod matching;
mod plan;
mod read;
mod rule;
mod usage;

use std::{collections::HashMap, fmt, path::Path, str::FromStr};

pub use error::{RulesError, Warning};
pub(crate) use key::Client;
pub(crate) use plan::{Hold, Line, Plan, Treatment};
pub(crate) use usage::Usage;

use self::{
    catalog::Catalog,
    matching::{Condition, Index},
    rule::Rule,
};

/// A rules file, checked and compiled.
///
/// ```
/// let rules = sluicegate::Rules::parse("
/// rules:
///   - name: api
///     match: { path: /api/** }
///     key: header.x-api-key
///     limit: 60/min
/// ")?;
/// assert_eq!(rules.names().collect::<Vec<_>>(), ["api"]);
/// # Ok::<(), sluicegate::RulesError>(())
/// ```
pub struct Rules {
    rules: Vec<Rule>,
    positions: HashMap<&'static str, usize>,
    index: Index,
    unless: Condition,
    catalog: Catalog,
    ipv6_prefix: u8,
    max_body: usize,
    version: String,
    warnings: Vec<Warning>,
}

impl Rules {
    /// Reads a rules file of up to 16 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, RulesError> {
        read::file(path.as_ref())
    }

    /// Reads the text of a rules file.
    pub fn parse(text: &str) -> Result<Self, RulesError> {
        read::text(text, None)
    }

    /// One token bucket named `default`, such as `60/min` for each `ip`. `key` is an attribute, or
    /// several with commas between them.
    pub fn single(limit: &str, key: &str) -> Result<Self, RulesError> {
        read::single(limit, key)
    }

    /// The rules' names, in the order of the file.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.rules.iter().map(|rule| rule.name)
    }

    /// A digest of the text, the same on every machine.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The longest body, in bytes, that a door reads for `body.FIELD`.
    pub fn max_body(&self) -> usize {
        self.max_body
    }

    /// Likely mistakes, in the order of the file.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

impl FromStr for Rules {
    type Err = RulesError;

    fn from_str(text: &str) -> Result<Self, RulesError> {
        Self::parse(text)
    }
}

/// Names only, since a `match` may hold credentials.
impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.names().collect();
        f.debug_struct("Rules").field("version", &self.version).field("names", &names).finish()
    }
}
