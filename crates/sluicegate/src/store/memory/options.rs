//! Setting a memory store up.

use super::{MemoryStore, record::SHARD_BITS, shard::Shards};
use crate::{
    clock::{Clock, ManualClock},
    store::board::Board,
};

const DEFAULT_MAX_KEYS: usize = 20_000_000;
const MOST_KEYS: usize = 100_000_000;
/// Shards of this size fill within 3% of each other.
const SMALLEST_SHARD: usize = 16_384;
/// Room for one shared counter a rule.
const SHARED_COUNTERS: usize = 100_000;

/// Settings of a [`MemoryStore`].
#[derive(Clone, Debug)]
pub struct MemoryOptions {
    max_keys: usize,
    clock: Option<ManualClock>,
}

impl Default for MemoryOptions {
    fn default() -> Self {
        Self { max_keys: DEFAULT_MAX_KEYS, clock: None }
    }
}

impl MemoryOptions {
    /// The most counters to keep, from 1 to 100 million. The default is 20 million.
    ///
    /// At this bound it makes room among several hundred counters at a time: lapsed ones go first,
    /// then the least used. An exhausted counter never does, and if nothing can go, new keys share
    /// one counter for each rule.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys: max_keys.clamp(1, MOST_KEYS), ..self }
    }

    /// Decides on this clock instead of the system's.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Makes the store. It takes memory only as keys arrive.
    pub fn build(self) -> MemoryStore {
        let shards = 1 << (self.max_keys / SMALLEST_SHARD).max(1).ilog2().min(SHARD_BITS);
        MemoryStore {
            shards: Shards::new(shards, self.max_keys / shards),
            shared: Shards::new(1, SHARED_COUNTERS),
            hasher: ahash::RandomState::new(),
            clock: Clock::new(self.clock),
            board: Board::new(),
        }
    }
}
