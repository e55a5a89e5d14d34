//! The command line: one file for each subcommand, with its flags.

mod client;
mod completions;
mod examples;
mod explain;
mod proxy;
mod replay;
mod rules;
mod serve;
mod target;
mod validate;

use std::io::{self, Write};

use anyhow::Result;
use clap::Parser;

/// An exact rate limiter, for one process or a fleet
#[derive(Parser)]
#[command(name = "sluicegate", version, after_help = examples::TOP)]
pub(crate) enum Command {
    /// Answer "may this request go ahead?" for applications and proxies
    #[command(after_help = examples::SERVE)]
    Serve(serve::Serve),
    /// Limit the traffic to an upstream, as a gateway or sidecar
    #[command(after_help = examples::PROXY)]
    Proxy(proxy::Proxy),
    /// Check a rules file, and exit with 1 if it has an error
    #[command(after_help = examples::VALIDATE)]
    Validate(validate::Validate),
    /// Show which rules apply to a request and why, with the key and quota of each
    #[command(after_help = examples::EXPLAIN)]
    Explain(explain::Explain),
    /// Try rules on access logs, and show who would have been refused
    #[command(after_help = examples::REPLAY)]
    Replay(replay::Replay),
    /// Push, show and roll back a fleet's rules, or switch one off
    #[command(subcommand, after_help = examples::RULES)]
    Rules(rules::Rules),
    /// Look up, reset, ban or exempt a client
    #[command(after_help = examples::CLIENT)]
    Client(client::Client),
    /// Print the script that completes these commands in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions(completions::Completions),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Serve(command) => command.run(),
            Self::Proxy(command) => command.run(),
            Self::Validate(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Rules(command) => command.run(),
            Self::Client(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

/// Writes to standard output. A reader that has seen enough is no error.
fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(bytes.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
