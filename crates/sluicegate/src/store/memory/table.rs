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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub fingerprint: Fingerprint,
    /// Which of the shard's quotas was in force when this was written.
    pub quota: usize,
    pub time: Micros,
    pub payload: u64,
}

impl Record {
    #[inline]
    fn pack(self) -> [u64; 3] {
        let head = u128::from(self.fingerprint.0) << (QUOTA_BITS + TIME_BITS)
            | (self.quota as u128) << TIME_BITS
            | u128::from(self.time);
        [(head >> 64) as u64, head as u64, self.payload]
    }

    #[inline]
    fn unpack([high, low, payload]: [u64; 3]) -> Option<Self> {
        let head = u128::from(high) << 64 | u128::from(low);
        (high != 0).then_some(Self {
            fingerprint: Fingerprint(high >> SHARD_BITS),
            quota: (head >> TIME_BITS) as usize % MAX_QUOTAS,
            time: low % (1 << TIME_BITS),
            payload,
        })
    }
}

/// The slot that holds a fingerprint's record, or would.
pub(super) struct Place<'a>(&'a Slot);

impl Place<'_> {
    #[inline]
    pub(super) fn get(&self) -> Option<Record> {
        Record::unpack(self.0.get())
    }

    #[inline]
    pub(super) fn set(&self, record: Record) {
        self.0.set(record.pack());
    }
}

/// All but `prefetch` must be called under the shard's lock.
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
        ((records + 1) * 100 / AFTER_GROWING).next_multiple_of(STRIPE)
    }

    /// How many records fit before it must grow.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.size.load(Relaxed) * FULLEST / 100
    }

    #[inline]
    pub(super) fn prefetch(&self, fingerprint: Fingerprint) {
        if let Some(slot) = self.arena.slot(self.lane, fingerprint.home(self.size.load(Relaxed))) {
            slot.prefetch();
        }
    }

    #[inline]
    pub(super) fn find(&self, fingerprint: Fingerprint) -> Option<Place<'_>> {
        let size = self.size.load(Relaxed);
        let mut index = fingerprint.home(size);
        for _ in 0..size {
            let slot = self.arena.slot(self.lane, index)?;
            let found = slot.first_word() >> SHARD_BITS;
            if found == fingerprint.0 || found == 0 {
                return Some(Place(slot));
            }
            index = if index + 1 == size { 0 } else { index + 1 };
        }
        None
    }

    /// Empties the table.
    pub(super) fn drain(&self) -> impl Iterator<Item = Record> {
        let slots = (0..self.size.load(Relaxed)).filter_map(|at| self.arena.slot(self.lane, at));
        slots.filter_map(|slot| Record::unpack(slot.get()).inspect(|_| slot.set([0; 3])))
    }

    /// Fills a drained table, at a size that suits the records if there is memory for it.
    pub(super) fn refill(&self, records: &[Record]) {
        let size = Self::size_for(records.len());
        if self.arena.reserve(size) {
            self.size.store(size, Relaxed);
        }
        for &record in records {
            if let Some(place) = self.find(record.fingerprint) {
                place.set(record);
            }
        }
    }
}
