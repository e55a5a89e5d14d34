//! The command line: one file for each subcommand, with its flags.

mod client;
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
#[command(name = "sluicegate", version)]
pub(crate) enum Command {
    /// Answer "may this request go ahead?" for applications and proxies
    #[command(after_help = "Example:\n  sluicegate serve --limit 60/min --key user")]
    Serve(serve::Serve),
    /// Limit the traffic to an upstream, as a gateway or sidecar
    #[command(
        after_help = "Example:\n  sluicegate proxy --limit 60/min --upstream http://127.0.0.1:3000"
    )]
    Proxy(proxy::Proxy),
    /// Check a rules file, and exit with 1 if it has an error
    Validate(validate::Validate),
    /// Show which rules apply to a request and why, with the key and quota of each
    #[command(
        after_help = "Example:\n  sluicegate explain --rules rules.yaml ip=192.0.2.1 path=/login"
    )]
    Explain(explain::Explain),
    /// Try rules on access logs, and show who would have been refused
    #[command(after_help = "Example:\n  sluicegate replay --rules rules.yaml access.log*")]
    Replay(replay::Replay),
    /// Push, show and roll back a fleet's rules, or switch one off
    #[command(subcommand)]
    #[command(
        after_help = "Example:\n  sluicegate rules set api off --for 1h --store redis://HOST"
    )]
    Rules(rules::Rules),
    /// Look up, reset, ban or exempt a client
    #[command(after_help = "Example:\n  sluicegate client reset user=42 --store redis://HOST")]
    Client(client::Client),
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
