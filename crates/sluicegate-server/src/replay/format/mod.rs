//! From a line of any known format to a request. Each line is recognised by itself.

mod common;
mod draft;
mod event;
mod json;
mod names;
mod proxies;
#[cfg(test)]
mod tests;
mod time;
mod words;

use std::borrow::Cow;

use http::HeaderName;
use jiff::tz::TimeZone;
use sluicegate::http::TrustedProxies;
use smallvec::SmallVec;

pub(super) use self::draft::Draft;
pub(crate) use self::{names::Mapping, time::zone};
use self::{names::Names, time::Times};
use super::{
    batch::Fields,
    wanted::{Slot, Wanted},
};

const NOT_LINES: &str =
    "JSON needs one object a line: `jq -c .` unfolds objects, and `jq -c '.[]'` an array";

/// Why a line cannot be read.
pub(super) type Unreadable = Cow<'static, str>;

/// What the user has said about the logs.
pub(crate) struct Hints {
    pub(crate) mappings: Vec<Mapping>,
    /// The zone of times that name none.
    pub(crate) zone: Option<TimeZone>,
    /// The proxies that are believed, and the header in which they name the client.
    pub(crate) proxies: Option<(TrustedProxies, HeaderName)>,
}

/// How to read lines, for one set of rules.
pub(super) struct Formats {
    pub(super) wanted: Wanted,
    /// The proxies that are believed, and the slot of their header.
    pub(super) proxies: Option<(TrustedProxies, Slot)>,
    names: Names,
    /// The attributes among the fields that follow a Combined line's user agent, counted from 0.
    extras: Vec<(usize, Slot)>,
    zone: Option<TimeZone>,
}

/// Reads the lines of one log.
pub(super) struct Parser<'a> {
    formats: &'a Formats,
    times: Times,
    pub(super) draft: Draft<'a>,
}

impl Formats {
    pub(super) fn new(mut wanted: Wanted, hints: Hints) -> Self {
        let Hints { mappings, zone, proxies } = hints;
        let proxies = proxies.map(|(ranges, name)| (ranges, wanted.add(&format!("header.{name}"))));
        let extras = mappings.iter().filter_map(|mapping| mapping.extra(&wanted)).collect();
        Self { names: Names::new(&wanted, &mappings), wanted, proxies, extras, zone }
    }

    pub(super) fn parser(&self) -> Parser<'_> {
        let times = Times::new(self.zone.clone());
        Parser { formats: self, times, draft: Draft::new(&self.wanted) }
    }
}

impl Parser<'_> {
    /// Leaves the line's request in `draft`.
    #[inline]
    pub(super) fn parse(&mut self, line: &[u8]) -> Result<(), Unreadable> {
        self.draft.clear();
        match line {
            [b'[' | b'{'] | [b'[', b'{', ..] => return Err(NOT_LINES.into()),
            [object @ .., b'}', b','] if object.starts_with(b"{") => {
                self.event_or_json(&line[..line.len() - 1])?;
            }
            [b'{', ..] => self.event_or_json(line)?,
            [b'[', _, _, _, _, b'-', ..] => self.envoy(line)?,
            _ if proxies::is_alb(line) => self.alb(line)?,
            _ => self.common(line)?,
        }
        let Draft { head, fields, .. } = &mut self.draft;
        if let (Some((proxies, header)), Some(peer)) = (&self.formats.proxies, head.ip) {
            let lines = Fields(fields).filter_map(|(slot, line)| (slot == *header).then_some(line));
            let lines = || lines.collect::<SmallVec<[_; 2]>>().into_iter();
            head.ip = Some(proxies.client_from(peer, lines));
        }
        Ok(())
    }

    fn event_or_json(&mut self, line: &[u8]) -> Result<(), Unreadable> {
        if memchr::memmem::find(line, br#""attributes""#).is_none() {
            return self.json(line);
        }
        self.event(line).or_else(|why| {
            self.draft.clear();
            self.json(line).map_err(|_| why)
        })
    }
}
