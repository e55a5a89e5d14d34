//! Fits a counter's state into a record's one word of payload, or beside the table if too large.

use sluicegate_core::{Algorithm, Bucket, Log, Quota, State, Window};

use super::table::Record;

/// Marks a payload that is an index among the spills.
const SPILLED: u64 = 1 << 63;
/// A log of up to this many bytes is kept bare, and read through on each use. The figures that
/// save a longer log that reading would outweigh its entries.
const SHORT_LOG: usize = 128;

enum Spill {
    Bytes(Box<[u8]>),
    LongLog(Box<Log>),
}

impl Default for Spill {
    fn default() -> Self {
        Self::Bytes(Box::default())
    }
}

/// A shard's logs, and its counts that pass 63 bits.
#[derive(Default)]
pub(super) struct Spills {
    entries: Vec<Spill>,
    free: Vec<u32>,
}

/// Whether the record holds its whole state.
#[inline(always)]
pub(super) fn is_self_contained(record: Record, quota: &Quota) -> bool {
    record.payload < SPILLED && quota.algorithm() != Algorithm::SlidingLog
}

impl Spills {
    #[inline(always)]
    pub(super) fn state(&self, quota: &Quota, record: Record) -> State {
        let (time, payload) = (record.time(), record.payload);
        let amount = match self.get(payload) {
            Some(Spill::Bytes(bytes)) => (**bytes).try_into().map_or(0, u128::from_le_bytes),
            _ => payload.into(),
        };
        match quota.algorithm() {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                State::Bucket(Bucket { at: time, level: amount })
            }
            _ => State::Window(Window {
                end: time,
                current: ((amount >> 96) as u64) << 32 | u64::from(amount as u32),
                previous: (amount >> 32) as u64,
            }),
        }
    }

    /// The record, holding `state` instead.
    #[inline(always)]
    pub(super) fn with_state(&mut self, record: Record, state: State) -> Record {
        let (time, amount) = match state {
            State::Bucket(bucket) => (bucket.at, bucket.level),
            // The high half of `current` goes last, so that everyday counts fit one word.
            State::Window(Window { end, current, previous }) => {
                let current = u128::from(current >> 32) << 96 | u128::from(current as u32);
                (end, u128::from(previous) << 32 | current)
            }
            State::Log(log) => (log.newest, 0),
        };
        let fits = amount < SPILLED.into() && record.payload < SPILLED;
        record.with(time, if fits { amount as u64 } else { self.put_wide(amount, record.payload) })
    }

    #[cold]
    fn put_wide(&mut self, amount: u128, old: u64) -> u64 {
        if let Some(Spill::Bytes(bytes)) = self.get_mut(old)
            && let Ok(bytes) = <&mut [u8; 16]>::try_from(&mut **bytes)
        {
            *bytes = amount.to_le_bytes();
            return old;
        }
        self.add(Spill::Bytes(amount.to_le_bytes().into()))
    }

    /// Lends out the log that a record stands for, and updates the record.
    pub(super) fn with_log<T>(
        &mut self,
        record: &mut Record,
        work: impl FnOnce(&mut Log) -> T,
    ) -> T {
        if let Some(Spill::LongLog(log)) = self.get_mut(record.payload)
            && log.byte_len() > SHORT_LOG
        {
            let result = work(log);
            *record = record.with(log.newest(), record.payload);
            return result;
        }
        let mut log = match self.remove(record.payload) {
            Some(Spill::LongLog(log)) => *log,
            Some(Spill::Bytes(bytes)) => Log::from_bytes(bytes.into(), record.time()),
            None => {
                let [bytes @ .., len] = record.payload.to_le_bytes();
                Log::from_bytes(bytes.into_iter().take(len.into()).collect(), record.time())
            }
        };
        let result = work(&mut log);
        let newest = log.newest();
        let payload = match log.byte_len() {
            len @ ..8 => {
                let bytes = log.into_bytes().into_iter().rev();
                (len as u64) << 56 | bytes.fold(0, |word, byte| word << 8 | u64::from(byte))
            }
            ..=SHORT_LOG => self.add(Spill::Bytes(log.into_bytes().into())),
            _ => self.add(Spill::LongLog(Box::new(log))),
        };
        *record = record.with(newest, payload);
        result
    }

    /// Frees whatever the payload keeps here.
    pub(super) fn release(&mut self, payload: u64) {
        self.remove(payload);
    }

    #[inline]
    fn get(&self, payload: u64) -> Option<&Spill> {
        self.entries.get(payload.checked_sub(SPILLED)? as usize)
    }

    fn get_mut(&mut self, payload: u64) -> Option<&mut Spill> {
        self.entries.get_mut(payload.checked_sub(SPILLED)? as usize)
    }

    fn remove(&mut self, payload: u64) -> Option<Spill> {
        let spill = std::mem::take(self.get_mut(payload)?);
        self.free.push(payload as u32);
        Some(spill)
    }

    fn add(&mut self, spill: Spill) -> u64 {
        let payload = SPILLED | self.free.pop().map_or(self.entries.len() as u64, u64::from);
        match self.get_mut(payload) {
            Some(entry) => *entry = spill,
            None => self.entries.push(spill),
        }
        payload
    }
}
