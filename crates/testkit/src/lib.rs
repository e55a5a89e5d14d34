//! Real servers on free loopback ports, for tests and the benchmark.
//!
//! Everything here panics with the cause when it fails, and stops what it started when dropped.

mod cluster;
mod process;
mod redis;
mod relay;
mod sentinel;

pub use self::{
    cluster::Cluster,
    process::{Process, eventually, free_port},
    redis::Redis,
    relay::Relay,
    sentinel::Sentinels,
};
