//! Five rate-limiting algorithms as functions of a quota, a state, a cost and the time.
//!
//! There is no clock, key or I/O here, and no floating point. A store supplies the state and makes
//! the step atomic; most programs want the `sluicegate` crate, which has the stores. Only the
//! types that it re-exports are stable: the rest may change in any release.
//!
//! ```
//! use sluicegate_core::{Demand, Quota, Reading, State};
//!
//! let quota: Quota = "2/s".parse()?;
//! let mut state = State::fresh(&quota, 0);
//! state.charge(&quota, 2, 0);
//!
//! let now = 100_000;
//! state.advance(&quota, now);
//! let reading = Reading::take(quota, Demand::new(1), state, now);
//! assert!(!reading.admitted);
//! assert_eq!(reading.retry_after(), Some(400_000));
//! # Ok::<(), sluicegate_core::QuotaError>(())
//! ```

#![forbid(unsafe_code)]
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bucket;
mod log;
mod period;
mod quota;
mod reading;
mod state;
mod window;

pub use bucket::Bucket;
pub use log::{Log, LogSummary};
pub use period::{Alignment, Period};
pub use quota::{Algorithm, MAX_UNITS, Quota, QuotaError};
pub use reading::Reading;
pub use state::{Demand, Stamp, State};
pub use window::Window;

/// A length of time in microseconds, or a moment in microseconds since the Unix epoch.
pub type Micros = u64;
