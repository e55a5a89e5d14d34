//! Real servers on free loopback ports, for tests and the benchmark.
//!
//! Everything here panics with the cause when it fails, and stops what it started when dropped.

mod process;
mod redis;

pub use self::{
    process::{Process, eventually, free_port},
    redis::Redis,
};
