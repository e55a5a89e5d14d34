//! An exact rate limiter: five algorithms, one rules file, state in memory or Redis.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod clock;
mod decision;
mod keyed;
mod store;
mod wait;

pub use clock::ManualClock;
pub use decision::{Decision, Refusal, Standing};
pub use keyed::{Key, KeyedLimiter};
pub use sluicegate_core::{Algorithm, Period, Quota, QuotaError};
pub use store::{MemoryOptions, MemoryStats, MemoryStore, OnFailure, Store, Unavailable};
#[cfg(feature = "redis")]
pub use store::{RedisOptions, RedisStats, RedisStore, StoreError};
