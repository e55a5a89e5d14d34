//! What the `sluicegate` command needs beyond the public API, together with the methods that are
//! hidden from the documentation. None of it is a promise: it may change in any release.

#[cfg(feature = "redis")]
pub use crate::store::Records;
pub use crate::{
    attributes::address,
    latency::Latencies,
    limiter::RefusedClient,
    rules::{Bundle, RuleSummary, Switch},
};
#[cfg(feature = "server")]
pub use crate::{
    http::Ranges,
    limiter::{
        CheckingDescriptors, Descriptor, DescriptorStatus, Hits, Ruling,
        replay::{Judgement, Recorded, Replayer},
    },
    rules::{
        EnvoyConfig,
        outline::{Need, Outline, RESPONSE, STATUS},
    },
};
