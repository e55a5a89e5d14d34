//! The limiter on recorded times: inputs are read, put in order, decided and reported.

mod input;
mod order;
mod report;
mod request;

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use sluicegate::{Limiter, ManualClock, MemoryStore, Rules};

pub(crate) use self::report::{Decisions, Totals};
use self::{input::Input, order::Ordered, report::Report};

/// Requests that cannot be judged are only counted beyond this number.
const ERRORS_SHOWN: u64 = 10;

pub(crate) fn run(
    rules: Rules,
    logs: &[PathBuf],
    reorder_window: Duration,
    mut report: impl Report,
) -> Result<()> {
    let clock = ManualClock::new(SystemTime::UNIX_EPOCH);
    let limiter = Limiter::with_store(rules, MemoryStore::options().clock(clock.clone()).build());
    let inputs = logs.iter().enumerate().map(|(rank, log)| Input::open(log, rank));
    let mut requests = Ordered::new(inputs.collect::<Result<_>>()?, reorder_window);

    let mut unjudged = 0;
    while let Some((request, rank, line)) = requests.next()? {
        clock.set(request.time);
        match limiter.check_cost(&request, request.cost) {
            Ok(decision) => report.record(&decision)?,
            Err(error) => {
                unjudged += 1;
                if unjudged <= ERRORS_SHOWN {
                    eprintln!("warning: {}:{line}: skipped: {error}", logs[rank].display());
                }
            }
        }
    }

    let skipped = requests.skipped + unjudged;
    report.finish(skipped)?;
    if skipped > 0 {
        eprintln!("warning: lines skipped in all: {skipped}");
    }
    if requests.late > 0 {
        let late = requests.late;
        eprintln!("warning: requests decided out of order: {late}; widen --reorder-window");
    }
    Ok(())
}
