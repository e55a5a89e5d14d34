//! The text formats of Envoy and of AWS's Application Load Balancer.

use super::{
    Draft, Parser,
    draft::{address, request_line, split_url},
    words::Words,
};
use crate::replay::wanted::Slot;

const CUT_SHORT: &str = "it ends too early";

#[inline]
pub(super) fn is_alb(line: &[u8]) -> bool {
    let mut words = Words(line);
    line.first().is_some_and(u8::is_ascii_lowercase)
        && matches!(words.next(), Some(b"http" | b"https" | b"h2" | b"grpcs" | b"ws" | b"wss"))
        && matches!(words.next(), Some([_, _, _, _, b'-', ..]))
}

impl Parser<'_> {
    /// `[time] "request" status flags received sent duration upstream-time "forwarded-for" "agent"
    /// "request-id" "authority" "upstream"`. Istio adds three fields after the flags, and has the
    /// peer fourth among those that it adds at the end.
    pub(super) fn envoy(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let mut words = Words(line);
        let time = words.next().and_then(|word| word[1..].strip_suffix(b"]")).ok_or(CUT_SHORT)?;
        let draft = &mut self.draft;
        draft.head.time = self.times.rfc_3339(time)?;
        draft.set_request_line(words.next_quoted().ok_or(CUT_SHORT)?, Draft::set);
        draft.set_status(words.next().ok_or(CUT_SHORT)?)?;
        let is_istio = !words.nth(1).ok_or(CUT_SHORT)?.iter().all(u8::is_ascii_digit);
        if is_istio {
            words.next_quoted();
        }
        let forwarded = words.next_quoted().ok_or(CUT_SHORT)?;
        draft.set(Slot::FORWARDED_FOR, forwarded);
        for slot in [Slot::USER_AGENT, Slot::REQUEST_ID, Slot::HOST] {
            draft.set(slot, words.next().ok_or(CUT_SHORT)?);
        }
        // Envoy's own format has no peer, but an Envoy at the edge appends it to the header.
        let appended = || address(forwarded.rsplit(|&byte| byte == b',').next()?.trim_ascii());
        draft.head.ip = words.nth(4).filter(|_| is_istio).and_then(address).or_else(appended);
        Ok(())
    }

    /// `type time balancer client:port target:port 3×duration status target-status received sent
    /// "request" "agent" ...`
    pub(super) fn alb(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let mut words = Words(line);
        let mut skip_to = |skipped| words.nth(skipped).ok_or(CUT_SHORT);
        let draft = &mut self.draft;
        draft.head.time = self.times.rfc_3339(skip_to(1)?)?;
        // The port is always there, so an IPv6 address needs no brackets.
        let client = skip_to(1)?;
        draft.set_peer(&client[..memchr::memrchr(b':', client).unwrap_or(client.len())])?;
        draft.set_status(skip_to(4)?)?;
        let request = skip_to(3)?;
        draft.set_request_line(request, Draft::set_escaped);
        if let Some((_, target)) = request_line(request) {
            draft.set(Slot::HOST, split_url(target).0);
        }
        draft.set_escaped(Slot::USER_AGENT, skip_to(0)?);
        Ok(())
    }
}
