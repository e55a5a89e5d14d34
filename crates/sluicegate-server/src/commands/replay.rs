use std::{io, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Args;
use sluicegate::Rules;

use crate::{
    instance::duration,
    replay::{self, Decisions, Totals},
};

#[derive(Args)]
pub(crate) struct Replay {
    /// The rules file
    #[arg(long, env = "SLUICEGATE_RULES", value_name = "FILE")]
    rules: PathBuf,

    /// The region whose share applies, in rules whose `scope` is percentages
    #[arg(long, env = "SLUICEGATE_REGION", value_name = "NAME")]
    region: Option<String>,

    /// Event files, with one JSON object a line, or - for standard input
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,

    /// Print each request's decision as a line of JSON, instead of the totals
    #[arg(long, env = "SLUICEGATE_DECISIONS")]
    decisions: bool,

    /// How far out of time order a line may be
    #[arg(long, env = "SLUICEGATE_REORDER_WINDOW", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "15min")]
    reorder_window: Duration,
}

impl Replay {
    pub(super) fn run(self) -> Result<()> {
        let rules = Rules::load(&self.rules)?.in_region(self.region.as_deref())?;
        let out = io::BufWriter::new(io::stdout().lock());
        let outcome = match self.decisions {
            true => replay::run(rules, &self.logs, self.reorder_window, Decisions::new(out)),
            false => replay::run(rules, &self.logs, self.reorder_window, Totals::new(out)),
        };
        // A reader such as `head` may stop listening.
        let unheard = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        outcome.or_else(
            |error| if error.downcast_ref().is_some_and(unheard) { Ok(()) } else { Err(error) },
        )
    }
}
