use std::collections::VecDeque;

use crate::{Micros, Quota};

/// The entries of a sliding log.
///
/// Each is two variable-length integers, about five bytes in all: the time since the entry before
/// it, and its cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    bytes: VecDeque<u8>,
    oldest: Micros,
    newest: Micros,
    used: u64,
}

/// As much of a sliding log as one request's answer needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogSummary {
    /// The cost of all entries.
    pub used: u64,
    /// The time of the first entry.
    pub oldest: Micros,
    /// The time of the last entry.
    pub newest: Micros,
    /// The time of the last entry that must lapse before the request fits.
    pub blocking: Micros,
}

impl Log {
    /// Rebuilds a log from [`Log::into_bytes`] and the time of its last entry.
    pub fn from_bytes(bytes: Vec<u8>, newest: Micros) -> Self {
        let mut log = Self { bytes: bytes.into(), oldest: 0, newest, used: 0 };
        let (span, used) = log.entries().fold((0, 0), |(_, used), (at, cost)| (at, used + cost));
        (log.oldest, log.used) = (newest.saturating_sub(span), used);
        log
    }

    /// The packed entries.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into()
    }

    /// The size of the packed entries.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The time of the last entry.
    pub fn newest(&self) -> Micros {
        self.newest
    }

    /// Drops the entries that have lapsed, and says whether anything changed.
    pub fn advance(&mut self, quota: &Quota, now: Micros) -> bool {
        let period = quota.period().micros();
        let before = self.bytes.len();
        if before == 0 {
            return false;
        }
        if now >= self.newest + period {
            *self = Self::default();
        } else if self.newest > now + period {
            let used = std::mem::take(self).used;
            self.push(used, now);
            return true;
        }
        while !self.bytes.is_empty() && now >= self.oldest + period {
            self.pop_oldest();
        }
        self.bytes.len() != before
    }

    /// Summarises the log for a request of this cost.
    pub fn summary(&self, quota: &Quota, cost: u64, now: Micros) -> LogSummary {
        if self.bytes.is_empty() {
            return LogSummary::empty(now);
        }
        let room = quota.capacity().checked_sub(cost.max(1)).unwrap_or(u64::MAX);
        let mut left = self.used;
        let blocking = self.entries().find(|(_, cost)| {
            left -= cost;
            left <= room
        });
        LogSummary {
            used: self.used,
            oldest: self.oldest,
            newest: self.newest,
            blocking: blocking.map_or(self.newest, |(at, _)| at),
        }
    }

    /// Records `cost` units. Entries stay in order even if the clock does not.
    pub fn push(&mut self, cost: u64, now: Micros) {
        if cost == 0 {
            return;
        }
        if self.bytes.is_empty() {
            (self.oldest, self.newest) = (now, now);
        }
        // Doubling would waste more than the entries take.
        let size = varint_len(now.saturating_sub(self.newest)) + varint_len(cost);
        if self.bytes.capacity() - self.bytes.len() < size {
            self.bytes.reserve_exact(size + self.bytes.len() / 8);
        }
        write_varint(&mut self.bytes, now.saturating_sub(self.newest));
        write_varint(&mut self.bytes, cost);
        self.newest = self.newest.max(now);
        self.used += cost;
    }

    /// Takes up to `units` out of the entries from the moment `at` on, earliest first, unless that
    /// moment has lapsed. Usage that was reported late lies a little after its moment.
    pub fn refund(&mut self, quota: &Quota, mut units: u64, at: Micros, now: Micros) {
        let mut later = Vec::new();
        while !self.bytes.is_empty() && self.newest >= at && at + quota.period().micros() > now {
            later.push(self.pop_newest());
        }
        for (time, cost) in later.into_iter().rev() {
            let returned = cost.min(units);
            units -= returned;
            self.push(cost - returned, time);
        }
    }

    /// Each entry's time and cost, oldest first.
    fn entries(&self) -> impl Iterator<Item = (Micros, u64)> {
        let mut bytes = self.bytes.iter().copied();
        let mut previous = None;
        std::iter::from_fn(move || {
            let gap = read_varint(&mut bytes)?;
            let at = *previous.insert(previous.map_or(self.oldest, |at| at + gap));
            Some((at, read_varint(&mut bytes)?))
        })
    }

    fn pop_oldest(&mut self) {
        let mut front = std::iter::from_fn(|| self.bytes.pop_front());
        let _gap = read_varint(&mut front);
        self.used -= read_varint(&mut front).unwrap_or(0);
        self.oldest += read_varint(&mut self.bytes.iter().copied()).unwrap_or(0);
    }

    fn pop_newest(&mut self) -> (Micros, u64) {
        let (at, cost) = (self.newest, pop_varint(&mut self.bytes));
        self.newest = at.saturating_sub(pop_varint(&mut self.bytes));
        self.used -= cost;
        (at, cost)
    }
}

impl LogSummary {
    #[inline]
    pub(crate) fn empty(now: Micros) -> Self {
        Self { used: 0, oldest: now, newest: now, blocking: now }
    }
}

/// Set on every byte of a number but its last.
const MORE: u8 = 0x80;

fn varint_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

fn write_varint(bytes: &mut VecDeque<u8>, mut value: u64) {
    while value >= MORE.into() {
        bytes.push_back(value as u8 | MORE);
        value >>= 7;
    }
    bytes.push_back(value as u8);
}

fn read_varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut value = 0;
    for (shift, byte) in (0..64).step_by(7).zip(bytes) {
        value |= u64::from(byte & !MORE) << shift;
        if byte & MORE == 0 {
            return Some(value);
        }
    }
    None
}

fn pop_varint(bytes: &mut VecDeque<u8>) -> u64 {
    let mut value = bytes.pop_back().map_or(0, u64::from);
    while let Some(byte) = bytes.pop_back_if(|byte| *byte & MORE != 0) {
        value = value << 7 | u64::from(byte & !MORE);
    }
    value
}
