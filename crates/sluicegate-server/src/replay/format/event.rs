//! Event files: one check a line, with a time.

use serde::Deserialize;

use super::{Parser, Unreadable};
use crate::{
    json::{self, Attributes, Cost},
    replay::batch::Fields,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Event<'a> {
    time: &'a str,
    #[serde(borrow)]
    attributes: Attributes<'a>,
    #[serde(default)]
    cost: Cost,
    status: Option<u16>,
}

impl Parser<'_> {
    pub(super) fn event(&mut self, line: &[u8]) -> Result<(), Unreadable> {
        let json::Object(Event { time, attributes, cost, status }) = json::parse(line)?;
        let head = &mut self.draft.head;
        (head.time, head.cost, head.status) =
            (self.times.rfc_3339(time.as_bytes())?, cost.0, status);
        for [name, value] in attributes.pairs() {
            if let Some(slot) = self.formats.wanted.find(name) {
                Fields::add(&mut self.draft.fields, slot, |out| out.extend(value.as_bytes()));
            }
        }
        Ok(())
    }
}
