//! Rules on requests that were answered long ago, for tools that try a policy on recorded traffic.

pub use crate::{
    limiter::replay::{Judgement, Recorded, Replayer},
    rules::outline::{Need, Outline, RESPONSE, STATUS},
};
