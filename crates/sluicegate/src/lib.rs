//! An exact rate limiter: five algorithms, one rules file, state in memory or Redis.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod attributes;
mod clock;
mod decision;
#[cfg(feature = "tower")]
pub mod http;
mod keyed;
mod limiter;
mod rules;
mod store;
mod wait;

pub use attributes::{AttributeError, AttributeSource, Attributes, Name, Problem, Value, Values};
pub use clock::ManualClock;
pub use decision::{Decision, Refusal, Standing};
pub use keyed::{Key, KeyedLimiter};
pub use limiter::{
    Ask, BatchError, Checking, Limiter, Outcome, ReceiptError, Reservation, Reserving, RuleCounts,
    Settling,
};
#[cfg(feature = "tokio")]
pub use limiter::{Descriptor, DescriptorStatus, Hits, Ruling};
#[cfg(feature = "tokio")]
pub use rules::EnvoyConfig;
pub use rules::{Explanation, Rules, RulesError, Warning};
#[cfg(feature = "jwt")]
pub use rules::{Jwks, JwksError};
pub use sluicegate_core::{Algorithm, Period, Quota, QuotaError};
pub use store::{MemoryOptions, MemoryStats, MemoryStore, OnFailure, Store, Unavailable};
#[cfg(feature = "redis")]
pub use store::{NodeStatus, RedisOptions, RedisStats, RedisStore, StoreError};
