//! Putting requests in time order, holding only as many as the reorder window spans.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::Result;

use super::{input::Input, request::Recorded};

/// Several inputs as one sequence in time order. Requests of one moment keep the order in which
/// they were read.
pub(super) struct Ordered {
    /// Each unfinished input, with the time of the last request read from it.
    inputs: Vec<(Input, SystemTime)>,
    window: Duration,
    waiting: BTreeMap<(SystemTime, usize, u64), Recorded>,
    released: SystemTime,
    /// Unreadable lines in the inputs that have ended.
    pub(super) skipped: u64,
    /// Requests that came after later ones had been released.
    pub(super) late: u64,
}

impl Ordered {
    pub(super) fn new(inputs: Vec<Input>, window: Duration) -> Self {
        Self {
            inputs: inputs.into_iter().map(|input| (input, SystemTime::UNIX_EPOCH)).collect(),
            window,
            waiting: BTreeMap::new(),
            released: SystemTime::UNIX_EPOCH,
            skipped: 0,
            late: 0,
        }
    }

    /// The next request, with the rank of its input and its line there. A late one is moved up to
    /// the present, since time cannot go back.
    pub(super) fn next(&mut self) -> Result<Option<(Recorded, usize, u64)>> {
        while let Some(index) = self.input_to_read() {
            let (input, reached) = &mut self.inputs[index];
            match input.next()? {
                Some(request) => {
                    *reached = request.time;
                    self.waiting.insert((request.time, input.rank, input.line), request);
                }
                None => self.skipped += self.inputs.remove(index).0.skipped,
            }
        }
        let Some(((_, rank, line), mut request)) = self.waiting.pop_first() else {
            return Ok(None);
        };
        self.late += u64::from(request.time < self.released);
        self.released = self.released.max(request.time);
        request.time = self.released;
        Ok(Some((request, rank, line)))
    }

    /// An input that may still hold something earlier than all that is waiting.
    fn input_to_read(&self) -> Option<usize> {
        let (index, (_, reached)) = self.inputs.iter().enumerate().min_by_key(|(_, (_, at))| at)?;
        let is_safe = |((earliest, ..), _): (&(SystemTime, _, _), _)| {
            reached.duration_since(*earliest).is_ok_and(|ahead| ahead > self.window)
        };
        (!self.waiting.first_key_value().is_some_and(is_safe)).then_some(index)
    }
}
