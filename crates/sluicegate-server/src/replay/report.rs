//! What a replay prints.

use std::io::{self, Write};

use sluicegate::Decision;

use crate::json::write_decision;

pub(crate) trait Report {
    /// Takes each decision, in time order.
    fn record(&mut self, decision: &Decision) -> io::Result<()>;

    fn finish(self, skipped_lines: u64) -> io::Result<()>;
}

/// One `/v1/check` body a line.
pub(crate) struct Decisions<W> {
    out: W,
    line: Vec<u8>,
}

impl<W> Decisions<W> {
    pub(crate) fn new(out: W) -> Self {
        Self { out, line: Vec::new() }
    }
}

impl<W: Write> Report for Decisions<W> {
    fn record(&mut self, decision: &Decision) -> io::Result<()> {
        self.line.clear();
        write_decision(decision, &mut self.line);
        self.line.push(b'\n');
        self.out.write_all(&self.line)
    }

    fn finish(mut self, _: u64) -> io::Result<()> {
        self.out.flush()
    }
}

/// One line of counts.
pub(crate) struct Totals<W> {
    out: W,
    requests: u64,
    allowed: u64,
}

impl<W> Totals<W> {
    pub(crate) fn new(out: W) -> Self {
        Self { out, requests: 0, allowed: 0 }
    }
}

impl<W: Write> Report for Totals<W> {
    fn record(&mut self, decision: &Decision) -> io::Result<()> {
        self.requests += 1;
        self.allowed += u64::from(decision.allowed());
        Ok(())
    }

    fn finish(self, skipped: u64) -> io::Result<()> {
        let Self { mut out, requests, allowed } = self;
        let denied = requests - allowed;
        writeln!(
            out,
            "requests: {requests}, allowed: {allowed}, denied: {denied}, skipped: {skipped}"
        )?;
        out.flush()
    }
}
