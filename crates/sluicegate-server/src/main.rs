//! The `sluicegate` command: a rate-limiting gateway and decision service.
//!
//! Each door (`gateway`, `api`, `envoy`, `replay`) only translates between its protocol and the
//! library's `Limiter`.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admin;
mod api;
mod blocking;
mod commands;
mod envoy;
mod flags;
mod gateway;
mod instance;
mod json;
mod log;
mod net;
mod operate;
mod replay;
mod source;
mod store;
mod web;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match commands::Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
