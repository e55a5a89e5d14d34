//! A request from a log. Each format of line has a constructor here.

use std::time::SystemTime;

use jiff::Timestamp;
use serde::Deserialize;
use sluicegate::{AttributeSource, Name, Values};

use crate::json::{self, Attributes, Cost};

/// Where a `ManualClock` ends, in seconds since 1970.
const YEAR_2100: i64 = 4_102_444_800;

pub(super) struct Recorded {
    pub(super) time: SystemTime,
    pub(super) cost: u64,
    /// Names and values, end to end: the reorder window holds many of these.
    text: Box<str>,
    /// Where each name and its value end.
    ends: Box<[[u32; 2]]>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Event<'a> {
    time: &'a str,
    #[serde(borrow)]
    attributes: Attributes<'a>,
    #[serde(default)]
    cost: Cost,
}

impl Recorded {
    /// Reads a check with a time.
    pub(super) fn from_event(line: &[u8]) -> Result<Self, String> {
        let json::Object(Event { time, attributes, cost }) = json::parse(line)?;
        let time: Timestamp = time.parse().map_err(|_| {
            "`time` needs a date, a time and a zone, as in 2027-01-02T12:05:59.000Z".to_owned()
        })?;
        let covered = time >= Timestamp::UNIX_EPOCH && time.as_second() < YEAR_2100;
        let time = time.try_into().ok().filter(|_| covered);
        Ok(Self::new(
            time.ok_or("`time` must be in the years 1970 to 2099")?,
            cost.0,
            attributes.pairs(),
        ))
    }

    fn new<'a>(time: SystemTime, cost: u64, pairs: impl Iterator<Item = [&'a str; 2]>) -> Self {
        let mut text = String::with_capacity(128);
        let mut keep = |part| {
            text.push_str(part);
            text.len() as u32
        };
        let ends = pairs.map(|pair| pair.map(&mut keep)).collect();
        Self { time, cost, text: text.as_str().into(), ends }
    }
}

impl AttributeSource for Recorded {
    fn read(&self, name: &Name, values: &mut Values<'_>) {
        let mut start = 0;
        for [middle, end] in self.ends.iter().map(|ends| ends.map(|end| end as usize)) {
            if name.is(&self.text[start..middle]) {
                values.push(&self.text[middle..end]);
            }
            start = end;
        }
    }
}
