//! One shard's open-addressed table of 24-byte records.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use sluicegate_core::Micros;

use super::arena::{Arena, STRIPE, Slot};

/// The low bits of a hash choose the shard, so a record need not repeat them.
pub(super) const SHARD_BITS: u32 = 8;
const TIME_BITS: u32 = 52;
const QUOTA_BITS: u32 = 20;
pub(super) const MAX_QUOTAS: usize = 1 << QUOTA_BITS;

/// A table grows when it would be fuller than this percentage, to be as full as the other.
const FULLEST: usize = 80;
const AFTER_GROWING: usize = 68;
/// Up to this size memory hardly matters, and a sparse table finds most keys at the first try.
const SMALL_TABLE: usize = 1_024;

/// Stands for a key within its shard. Never 0, which marks an empty slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    #[inline]
    pub(super) fn of(hash: u64) -> Self {
        Self((hash >> SHARD_BITS).max(1))
    }

    /// Breaks ties in eviction. Going by position would empty one end of the table and crowd the
    /// other.
    pub(super) fn lottery(self) -> u16 {
        self.0 as u16
    }

    #[inline]
    fn home(self, size: usize) -> usize {
        ((u128::from(self.0 << SHARD_BITS) * size as u128) >> 64) as usize
    }
}

/// A fingerprint, the number of the quota in force, a time and a payload. The quota's number takes
/// the bits that the first two words have to spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    identity: u64,
    moment: u64,
    pub payload: u64,
}

impl Record {
    pub(super) fn new(fingerprint: Fingerprint, quota: usize) -> Self {
        Self { identity: fingerprint.0 << SHARD_BITS, moment: 0, payload: 0 }.with_quota(quota)
    }

    #[inline]
    pub(super) fn is_blank(self) -> bool {
        self.identity == 0
    }

    pub(super) fn fingerprint(self) -> Fingerprint {
        Fingerprint(self.identity >> SHARD_BITS)
    }

    #[inline]
    pub(super) fn quota(self) -> usize {
        (self.identity << (64 - TIME_BITS) | self.moment >> TIME_BITS) as usize % MAX_QUOTAS
    }

    #[inline]
    pub(super) fn time(self) -> Micros {
        self.moment % (1 << TIME_BITS)
    }

    #[inline]
    pub(super) fn with(self, time: Micros, payload: u64) -> Self {
        Self { moment: self.moment - self.time() + time, payload, ..self }
    }

    pub(super) fn with_quota(self, quota: usize) -> Self {
        let spread = (quota as u128) << TIME_BITS;
        let identity = self.fingerprint().0 << SHARD_BITS | (spread >> 64) as u64;
        Self { identity, moment: spread as u64 | self.time(), ..self }
    }
}

/// Where the search for a fingerprint starts, worked out before the lock is taken.
#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    pub fingerprint: Fingerprint,
    size: usize,
    index: usize,
    slot: Option<&'a Slot>,
}

impl Probe<'_> {
    #[inline]
    pub(super) fn prefetch(&self) {
        if let Some(slot) = self.slot {
            slot.prefetch();
        }
    }
}

/// The slot that holds a fingerprint's record, or would.
#[derive(Clone, Copy)]
pub(super) struct Place<'a>(&'a Slot);

impl Place<'_> {
    #[inline]
    pub(super) fn is_taken(&self) -> bool {
        self.0.first_word() != 0
    }

    #[inline]
    pub(super) fn get(&self) -> Record {
        let [identity, moment, payload] = self.0.get();
        Record { identity, moment, payload }
    }

    /// Only for the newest record, or all of them: a search must not meet a gap.
    #[inline]
    pub(super) fn vacate(&self) -> Record {
        let record = self.get();
        self.0.set([0; 3]);
        record
    }

    #[inline]
    pub(super) fn set(&self, record: Record) {
        self.0.set([record.identity, record.moment, record.payload]);
    }
}

/// All but `probe` must be called under the shard's lock.
pub(super) struct Table {
    arena: Arc<Arena>,
    lane: usize,
    size: AtomicUsize,
}

impl Table {
    pub(super) fn new(arena: Arc<Arena>, lane: usize) -> Self {
        Self { arena, lane, size: AtomicUsize::new(0) }
    }

    /// The slots that a table needs for so many records.
    pub(super) fn size_for(records: usize) -> usize {
        let roomy = (4 * records).min(SMALL_TABLE);
        ((records + 1) * 100 / AFTER_GROWING).max(roomy).next_multiple_of(STRIPE)
    }

    /// How many records fit before it must grow.
    #[inline]
    pub(super) fn room(&self) -> usize {
        let size = self.size.load(Relaxed);
        if size < SMALL_TABLE { size / 3 } else { size * FULLEST / 100 }
    }

    #[inline(always)]
    pub(super) fn probe(&self, fingerprint: Fingerprint) -> Probe<'_> {
        let size = self.size.load(Relaxed);
        let index = fingerprint.home(size);
        Probe { fingerprint, size, index, slot: self.arena.slot(self.lane, index) }
    }

    /// `None` if the table has been resized since the probe, or has no slots yet.
    #[inline(always)]
    pub(super) fn find<'a>(&'a self, probe: Probe<'a>) -> Option<Place<'a>> {
        let Probe { fingerprint, size, mut index, slot } = probe;
        let mut slot = slot.filter(|_| size == self.size.load(Relaxed))?;
        for _ in 0..size {
            let found = slot.first_word() >> SHARD_BITS;
            if found == fingerprint.0 || found == 0 {
                return Some(Place(slot));
            }
            index = if index + 1 == size { 0 } else { index + 1 };
            slot = self.arena.slot(self.lane, index)?;
        }
        None
    }

    /// Empties the table.
    pub(super) fn drain(&self) -> impl Iterator<Item = Record> {
        let slots = (0..self.size.load(Relaxed)).filter_map(|index| {
            // The processor cannot guess where the next stripes are.
            self.arena.slot(self.lane, index + 2 * STRIPE).inspect(|ahead| ahead.prefetch());
            self.arena.slot(self.lane, index)
        });
        slots.map(Place).filter(Place::is_taken).map(|place| place.vacate())
    }

    /// Fills a drained table, at a size that suits the records if there is memory for it.
    pub(super) fn refill(&self, records: &[Record]) {
        let size = Self::size_for(records.len());
        if self.arena.reserve(size) {
            self.size.store(size, Relaxed);
        }
        for &record in records {
            if let Some(place) = self.find(self.probe(record.fingerprint())) {
                place.set(record);
            }
        }
    }
}
