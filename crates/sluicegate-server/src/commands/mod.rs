//! The command line: one file for each subcommand, with its flags.

mod explain;
mod proxy;
mod replay;
mod serve;
mod validate;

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
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Serve(command) => command.run(),
            Self::Proxy(command) => command.run(),
            Self::Validate(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Replay(command) => command.run(),
        }
    }
}
