//! The bytes that identify a client under a rule.
//!
//! They are part of the stored format, and choose the Redis Cluster slot. Each attribute of the
//! key, in the order of their names, is a tag and then:
//!
//! | Tag | Meaning | Followed by |
//! | --- | --- | --- |
//! | 0 | text | its length in 4 bytes, big-endian, and the text |
//! | 1 | an address | 16 bytes: IPv4 mapped into IPv6, or an IPv6 network's first address |
//! | 2 | missing | the request's `ip`, in the same 16 bytes |

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

use siphasher::sip::SipHasher24;

use super::{
    Rules,
    catalog::AttributeId,
    facts::Facts,
    matching::{address_in, network_of},
    rule::Rule,
};
use crate::attributes::{AttributeError, SpanKind};

const TEXT: u8 = 0;
const ADDRESS: u8 = 1;
const MISSING: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    Whole,
    /// The request's `ip` stands in for a missing attribute.
    ByAddress,
    /// An attribute is missing, and so is `ip`.
    Unknown,
}

/// Appends the request's key under `rule`.
#[inline]
pub(crate) fn write(
    rules: &Rules,
    rule: &Rule,
    facts: &mut Facts<'_>,
    out: &mut Vec<u8>,
) -> Result<Identity, AttributeError> {
    let mut identity = Identity::Whole;
    for &attribute in &rule.key {
        let (tag, span) = match facts.one(attribute)? {
            Some(span) => (if span.kind == SpanKind::Address { ADDRESS } else { TEXT }, span),
            None => {
                let Some(address) = facts.one(AttributeId::IP)? else {
                    return Ok(Identity::Unknown);
                };
                identity = Identity::ByAddress;
                (MISSING, address)
            }
        };
        out.push(tag);
        match facts.bytes(span) {
            address if tag != TEXT => {
                let address = address_in(address);
                let is_v4 = Ipv6Addr::from(address).to_ipv4_mapped().is_some();
                let network = network_of(address, if is_v4 { 128 } else { rules.ipv6_prefix });
                out.extend_from_slice(&network.start().to_be_bytes());
            }
            text => {
                let is_head = attribute == AttributeId::METHOD && text == b"HEAD";
                let text = if is_head { b"GET" } else { text };
                out.extend_from_slice(&(text.len() as u32).to_be_bytes());
                out.extend_from_slice(text);
            }
        }
    }
    Ok(identity)
}

/// Displays a key for people. Whatever might be a credential shows only as a fingerprint.
pub(crate) struct Client<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) rule: &'a Rule,
    pub(crate) key: &'a [u8],
}

impl Client<'_> {
    /// The attributes that give this key again, if they may all be shown.
    pub(crate) fn attributes(&self) -> Option<Vec<(String, String)>> {
        let mut rest = self.key;
        let part = |&id: &AttributeId| {
            let (tag, value) = take_part(&mut rest)?;
            let attribute = &self.rules.catalog[if tag == MISSING { AttributeId::IP } else { id }];
            let text = match (Shown { value, is_address: tag != TEXT, public: true }).address() {
                Some(address) => address.to_string(),
                None if attribute.public && value.len() <= 100 => {
                    str::from_utf8(value).ok()?.to_owned()
                }
                None => return None,
            };
            Some((attribute.name.to_string(), text))
        };
        self.rule.key.iter().map(part).collect()
    }
}

impl fmt::Display for Client<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rule.key.is_empty() {
            return f.write_str("everybody");
        }
        let mut rest = self.key;
        for (position, &attribute) in self.rule.key.iter().enumerate() {
            let Some((tag, value)) = take_part(&mut rest) else { break };
            let attribute = &self.rules.catalog[attribute];
            let shown = Shown { value, is_address: tag != TEXT, public: attribute.public };
            let is_network = shown.address().is_some_and(|address| address.is_ipv6());
            write!(f, "{}{}=", if position > 0 { " " } else { "" }, attribute.name)?;
            write!(f, "{}{shown}", if tag == MISSING { "(missing):" } else { "" })?;
            if is_network {
                write!(f, "/{}", self.rules.ipv6_prefix)?;
            }
        }
        Ok(())
    }
}

/// Displays one value, or its fingerprint.
pub(super) struct Shown<'a> {
    pub(super) value: &'a [u8],
    pub(super) is_address: bool,
    pub(super) public: bool,
}

impl Shown<'_> {
    fn address(&self) -> Option<IpAddr> {
        self.is_address.then(|| Ipv6Addr::from(address_in(self.value)).to_canonical())
    }
}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address() {
            Some(address) => address.fmt(f),
            None if self.public => {
                String::from_utf8_lossy(&self.value[..self.value.len().min(100)])
                    .escape_debug()
                    .fmt(f)
            }
            None => write!(f, "#{:08x}", SipHasher24::new().hash(self.value) as u32),
        }
    }
}

fn take_part<'a>(key: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let tag = *key.split_off_first()?;
    let length = match tag {
        TEXT => u32::from_be_bytes(key.split_off(..4)?.try_into().ok()?) as usize,
        _ => 16,
    };
    Some((tag, key.split_off(..length)?))
}
