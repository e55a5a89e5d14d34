//! Where a counter lives in Redis. All of this is version 1 of the stored format.
//!
//! A key for each client would cost three times the memory, so clients share pages:
//! the hash `PREFIX:1:{TAG}:FAMILY:PAGE`, with an 8-byte field for each.

use siphasher::sip128::SipHasher24;

use crate::store::{Counter, Family};

/// A script may touch only one Cluster slot, so a batch needs its keys in few of them. These hash
/// tags, listed with their slots, lie evenly along the slots and so spread evenly over the shards.
const TAGS: [(&str, u16); Tag::COUNT] = [
    ("18", 511),
    ("455", 1523),
    ("83", 2572),
    ("223", 3586),
    ("105", 4598),
    ("443", 5636),
    ("95", 6651),
    ("235", 7669),
    ("265", 8704),
    ("375", 9729),
    ("413", 10737),
    ("155", 11779),
    ("273", 12791),
    ("363", 13814),
    ("405", 14854),
    ("48", 15882),
];

/// With 10 million clients a page holds 76, well within Redis's compact encoding.
const PAGES_PER_TAG: u64 = 8192;

/// One of the Cluster slots in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tag(usize);

impl Tag {
    pub(super) const COUNT: usize = 16;
    /// Where the keys of the fleet as a whole live.
    pub(super) const FLEET: Self = Self(0);

    /// It follows from the key alone, so rules with the same key share a slot.
    pub(super) fn of(counter: &Counter) -> Self {
        Self(counter.digest[1] as usize % Self::COUNT)
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    pub(super) fn index(self) -> usize {
        self.0
    }

    pub(super) fn slot(self) -> u16 {
        TAGS[self.0].1
    }
}

/// Key names under one prefix.
pub(super) struct Layout {
    stems: [String; Tag::COUNT],
}

impl Layout {
    pub(super) fn new(prefix: &str) -> Self {
        Self { stems: TAGS.map(|(tag, _)| format!("{prefix}:1:{{{tag}}}:")) }
    }

    pub(super) fn counter(family: Family, key: &[u8]) -> Counter {
        let (field, place) = SipHasher24::new().hash(key).as_u64();
        Counter { family, digest: [field, place] }.scoped(false)
    }

    /// Replaces `key` with the name of the page that holds `counter`.
    pub(super) fn page(&self, counter: &Counter, key: &mut Vec<u8>) {
        let page = counter.digest[1] / Tag::COUNT as u64 % PAGES_PER_TAG;
        key.clear();
        key.extend(self.stems[Tag::of(counter).0].bytes());
        key.extend(hex(counter.family.0, 16).chain([b':']).chain(hex(page, 4)));
    }

    pub(super) fn field(counter: &Counter) -> [u8; 8] {
        counter.digest[0].to_le_bytes()
    }

    /// A key that is not a page.
    pub(super) fn named(&self, tag: Tag, name: &str) -> String {
        format!("{}{name}", self.stems[tag.0])
    }
}

fn hex(value: u64, digits: u32) -> impl Iterator<Item = u8> {
    (0..digits).rev().map(move |digit| b"0123456789abcdef"[(value >> (4 * digit)) as usize % 16])
}
