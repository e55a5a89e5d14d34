//! Rules and a store, put together.

mod checking;
mod edition;
mod tally;

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use sluicegate_core::Demand;
use smallvec::SmallVec;

pub use checking::Checking;
pub(crate) use edition::Edition;
pub use tally::RuleCounts;

use crate::{
    AttributeError, AttributeSource, Decision, MemoryStore, Rules, Store, clock::micros,
    rules::Plan, store::sealed::Backend, wait,
};

/// Checks whose cache misses are in flight at once in a batch.
const LOOKAHEAD: usize = 16;

/// Decides requests by [`Rules`]. Share one among threads, by reference or in an `Arc`.
///
/// ```
/// use sluicegate::{Limiter, Rules};
///
/// let limiter = Limiter::new(Rules::parse("
/// rules:
///   - { name: per-user, key: user, limit: 1/min }
///   - { name: overall, key: [], limit: 1000/s }
/// ")?);
///
/// assert!(limiter.check([("user", "alice")])?.allowed());
/// assert_eq!(limiter.check([("user", "alice")])?.rule(), Some("per-user"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Limiter<S = MemoryStore> {
    edition: ArcSwap<Edition>,
    store: S,
}

/// What a request asks for: a cost, and how long it can be delayed. A number is a cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask(Demand);

/// A batch with a request that cannot be judged. Nothing in the batch was charged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("check {index} of the batch: {error}")]
#[non_exhaustive]
pub struct BatchError {
    /// The request's position, from 0.
    pub index: usize,
    /// What is wrong with it.
    pub error: AttributeError,
}

impl Ask {
    /// `cost` multiplies each rule's own. A cost of 0 reads without charging.
    pub const fn cost(cost: u64) -> Self {
        Self(Demand::new(cost))
    }

    /// A leaky bucket that would delay the request for longer refuses it, and charges nothing.
    #[must_use]
    pub fn max_delay(self, longest: Duration) -> Self {
        Self(Demand { max_delay: micros(longest), ..self.0 })
    }
}

impl From<u64> for Ask {
    fn from(cost: u64) -> Self {
        Self::cost(cost)
    }
}

impl Limiter {
    /// A limiter with its counters in memory.
    pub fn new(rules: Rules) -> Self {
        Self::with_store(rules, MemoryStore::default())
    }

    /// Charges the request under every rule that matches, or under none if one refuses.
    #[inline]
    pub fn check(&self, request: impl AttributeSource) -> Result<Decision, AttributeError> {
        self.check_cost(request, 1)
    }

    /// As [`check`](Self::check), at `cost` times each rule's own cost.
    #[inline]
    pub fn check_cost(
        &self,
        request: impl AttributeSource,
        cost: u64,
    ) -> Result<Decision, AttributeError> {
        self.decide(&request, Demand::new(cost))
    }

    /// Reads where a request stands without charging. It is refused only if nothing remains.
    pub fn peek(&self, request: impl AttributeSource) -> Result<Decision, AttributeError> {
        self.check_cost(request, 0)
    }

    /// Checks each request with its cost, in order and independently. With millions of keys this is
    /// faster than checking them one by one.
    pub fn check_batch<A: AttributeSource>(
        &self,
        checks: impl IntoIterator<Item = (A, u64)>,
    ) -> Result<Vec<Decision>, BatchError> {
        self.batch(checks, |edition, plan| self.carry_out(edition, plan))
    }

    /// Blocks until the request is charged and any delay has passed. If that cannot happen within
    /// `timeout`, it returns the refusal as soon as it knows, with nothing charged.
    pub fn wait(
        &self,
        request: impl AttributeSource,
        cost: u64,
        timeout: Duration,
    ) -> Result<Decision, AttributeError> {
        let mut failure = None;
        let decision = wait::blocking(self.store.clock(), timeout, |max_delay| {
            let decided = self.decide(&request, Demand { cost, max_delay });
            decided.map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        failure.map_or(Ok(decision), Err)
    }

    fn decide(
        &self,
        request: &dyn AttributeSource,
        demand: Demand,
    ) -> Result<Decision, AttributeError> {
        let (edition, mut plan) = (self.edition.load(), Plan::default());
        plan.make(&edition.rules, request, demand, &self.store)?;
        Ok(self.carry_out(&edition, &plan))
    }

    #[inline]
    fn carry_out(&self, edition: &Edition, plan: &Plan) -> Decision {
        let mut verdicts = SmallVec::<[_; 4]>::new();
        if !plan.charges.is_empty() {
            self.store.decide_now(&plan.charges, |verdict| verdicts.push(verdict));
        }
        edition.conclude(plan, &verdicts)
    }
}

impl<S: Store> Limiter<S> {
    /// A limiter with its counters in `store`.
    pub fn with_store(rules: Rules, store: S) -> Self {
        let edition = Edition::new(rules, store.clock().clone(), None);
        Self { edition: ArcSwap::from_pointee(edition), store }
    }

    /// Puts other rules in force. What clients have used stays used, under every rule that keeps
    /// its name, algorithm and period.
    pub fn reload(&self, rules: Rules) {
        let edition = Edition::new(rules, self.store.clock().clone(), Some(&self.edition.load()));
        self.edition.store(Arc::new(edition));
    }

    /// The rules in force.
    pub fn rules(&self) -> Arc<Rules> {
        self.edition.load().rules.clone()
    }

    /// The store.
    pub fn store(&self) -> &S {
        &self.store
    }

    /// What each rule in force has decided, for a metrics page.
    pub fn counts(&self) -> Vec<RuleCounts> {
        self.edition.load().counts()
    }

    /// Checks a request on any store.
    ///
    /// The check starts with the call, not with the `await`. Checks started before the first
    /// `await` reach Redis together.
    #[inline]
    pub fn check_async(
        &self,
        request: impl AttributeSource,
        ask: impl Into<Ask>,
    ) -> Result<Checking<S>, AttributeError> {
        let (edition, mut plan) = (self.edition.load(), Plan::default());
        plan.make(&edition.rules, &request, ask.into().0, &self.store)?;
        Ok(Checking::start(&edition, &mut plan, &self.store))
    }

    /// As [`check_batch`](Limiter::check_batch), on any store.
    pub fn check_batch_async<A: AttributeSource>(
        &self,
        checks: impl IntoIterator<Item = (A, impl Into<Ask>)>,
    ) -> Result<Vec<Checking<S>>, BatchError> {
        self.batch(checks, |edition, plan| Checking::start(edition, plan, &self.store))
    }

    /// As [`wait`](Limiter::wait), on any store and a Tokio runtime.
    #[cfg(feature = "tokio")]
    pub async fn wait_async(
        &self,
        request: impl AttributeSource,
        cost: u64,
        timeout: Duration,
    ) -> Result<Decision, AttributeError> {
        let mut failure = None;
        let check = |max_delay| {
            let checking = self.check_async(&request, Ask(Demand { cost, max_delay }));
            let checking = checking.map_err(|error| failure = Some(error));
            async { if let Ok(checking) = checking { checking.await } else { Decision::default() } }
        };
        let decision = wait::asynchronous(self.store.clock(), timeout, check).await;
        failure.map_or(Ok(decision), Err)
    }

    /// Plans every check before it starts any, so that a bad one leaves the whole batch uncharged.
    fn batch<A: AttributeSource, T>(
        &self,
        checks: impl IntoIterator<Item = (A, impl Into<Ask>)>,
        mut start: impl FnMut(&Arc<Edition>, &mut Plan) -> T,
    ) -> Result<Vec<T>, BatchError> {
        let (edition, checks) = (self.edition.load(), checks.into_iter());
        let mut plans = Vec::with_capacity(checks.size_hint().0);
        for (index, (request, ask)) in checks.enumerate() {
            plans.push(Plan::default());
            let made = plans[index].make(&edition.rules, &request, ask.into().0, &self.store);
            made.map_err(|error| BatchError { index, error })?;
        }
        let mut started = Vec::with_capacity(plans.len());
        for plans in plans.chunks_mut(LOOKAHEAD) {
            let charges = plans.iter().flat_map(|plan| &plan.charges);
            charges.for_each(|charge| self.store.prefetch(&charge.counter));
            started.extend(plans.iter_mut().map(|plan| start(&edition, plan)));
        }
        Ok(started)
    }
}
