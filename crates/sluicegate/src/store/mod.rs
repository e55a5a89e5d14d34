//! Where counters live. A store sees charges and answers with verdicts; it knows no rules.

pub(crate) mod board;
mod charge;
mod memory;
#[cfg(feature = "redis")]
mod redis;
#[cfg(test)]
#[cfg(feature = "redis")]
mod tests;

#[cfg(feature = "redis")]
pub use self::redis::{
    NodeStatus, PeerStatus, Records, RedisOptions, RedisStats, RedisStore, StoreError,
};
#[cfg(feature = "redis")]
use charge::Charges;
pub(crate) use charge::{Adjustment, Change, Charge, Counter, Family, Finding, Verdict, Verdicts};
pub use charge::{OnFailure, Unavailable};
pub use memory::{MemoryOptions, MemoryStats, MemoryStore};

/// A place to keep counters: [`MemoryStore`], or `RedisStore` with the `redis` feature.
pub trait Store: sealed::Backend {}

impl<S: sealed::Backend> Store for S {}

pub(crate) mod sealed {
    use super::{Adjustment, Charge, Counter, Family, Verdict, Verdicts, board::Board};
    use crate::clock::Clock;

    /// Both operations take effect when called, so many can be in flight at once. Dropping the
    /// future only discards the answer.
    pub trait Backend: Send + Sync + 'static {
        /// Yields one verdict for each charge, in order.
        type Deciding: Future<Output = Verdicts> + Send + Unpin + 'static;
        /// Ends when the adjustment has been applied or given up.
        type Adjusting: Future<Output = ()> + Send + Unpin + 'static;

        /// The counter for `key` in a family. The key itself is kept nowhere.
        fn counter(&self, family: Family, key: &[u8]) -> Counter;

        /// Takes every enforced charge or none. A shadow charge is taken if they are and it fits.
        /// No two charges may name the same counter.
        fn decide(&self, charges: &[Charge]) -> Self::Deciding;

        /// As [`Self::decide`] without a future, in a store that never has to wait. Any other does
        /// nothing and returns `false`.
        fn decide_at_once(&self, _charges: &[Charge], _each: impl FnMut(Verdict)) -> bool {
            false
        }

        /// Stops waiting for the store, and lets the failure policy decide at once.
        fn give_up(deciding: &mut Self::Deciding) -> Verdicts;

        /// Adds or gives back units, and never refuses.
        fn adjust(&self, adjustment: Adjustment) -> Self::Adjusting;

        /// The notices and the secret that instances share. Its times are on [`Self::clock`].
        fn board(&self) -> &Board;

        /// This instance's clock.
        fn clock(&self) -> &Clock;

        /// A hint that `counter` is about to be charged, so that a batch's cache misses overlap.
        fn prefetch(&self, _counter: &Counter) {}
    }
}
