//! The arguments and the reply of `decide.lua`.
//!
//! KEYS has a page for each charge or adjustment. ARGV is the clock and two MessagePack arrays: the
//! batch's distinct quotas, and the jobs, laid end to end:
//!
//! - a decision: the number of charges, the number of repeats, then for each charge its quota's
//!   number, field and cost;
//! - an adjustment: 0, quota number, field, signed units, and the two figures of a stamp.
//!
//! The reply is one array: the time, then for each decision's charges, last first, how many repeats
//! fitted and the state.

use indexmap::IndexSet;
use redis::{Cmd, Value};
use rmp::encode::{self, ByteBuf};
use sluicegate_core::{
    Algorithm, Alignment, Bucket, LogSummary, MAX_UNITS, Micros, Quota, Reading, State, Window,
};

use super::{
    job::{Job, Outcome, Work},
    layout::Layout,
    script::{DECIDE, clock_argument},
};
use crate::{
    clock::Clock,
    store::{Change, Charge, Counter},
};

/// Above any usage, and small enough for a double.
const BEYOND_ANY: u64 = 4 * MAX_UNITS;

/// What the script needs to know of a charge, apart from whose it is and its cost.
#[derive(PartialEq, Eq, Hash)]
struct Terms {
    quota: Quota,
    shadow: bool,
    max_delay: Micros,
}

/// A MessagePack array that is being written.
#[derive(Default)]
struct List {
    items: ByteBuf,
    len: u32,
}

impl List {
    fn numbers<const N: usize>(&mut self, numbers: [i64; N]) {
        for number in numbers {
            // Writing to memory cannot fail.
            let _ = encode::write_sint(&mut self.items, number);
        }
        self.len += N as u32;
    }

    fn flag(&mut self, flag: bool) {
        let _ = encode::write_bool(&mut self.items, flag);
        self.len += 1;
    }

    fn bytes(&mut self, bytes: &[u8]) {
        // Redis's decoder knows only the string type, which it does not take for text.
        let _ = encode::write_str_len(&mut self.items, bytes.len() as u32);
        self.items.as_mut_vec().extend(bytes);
        self.len += 1;
    }

    fn list(&mut self, list: Self) {
        self.items.as_mut_vec().extend(list.finish());
        self.len += 1;
    }

    fn finish(self) -> Vec<u8> {
        let mut whole = ByteBuf::with_capacity(self.items.as_slice().len() + 5);
        let _ = encode::write_array_len(&mut whole, self.len);
        whole.as_mut_vec().extend(self.items.as_slice());
        whole.into_vec()
    }
}

pub(super) fn encode(jobs: &[Job], layout: &Layout, clock: &Clock, cached: bool) -> Cmd {
    let counters = || jobs.iter().flat_map(|job| job.work.counters());
    let mut call = DECIDE.call(cached, counters().count());
    let mut key = Vec::new();
    for counter in counters() {
        layout.page(counter, &mut key);
        call.arg(&key[..]);
    }

    let mut distinct = IndexSet::<Terms, ahash::RandomState>::default();
    let mut input = List::default();
    let mut name = |input: &mut List, terms: Terms, counter: &Counter| {
        input.numbers([distinct.insert_full(terms).0 as i64 + 1]);
        input.bytes(&Layout::field(counter));
    };
    for job in jobs {
        match &job.work {
            Work::Decide(charges) => {
                input.numbers([charges.len() as i64, job.callers.len() as i64]);
                for &Charge { quota, shadow, demand, ref counter, .. } in charges {
                    name(&mut input, Terms { quota, shadow, max_delay: demand.max_delay }, counter);
                    input.numbers([units(demand.cost)]);
                }
            }
            Work::Adjust(adjustment) => {
                input.numbers([0]);
                let terms = Terms { quota: adjustment.quota, shadow: false, max_delay: 0 };
                name(&mut input, terms, &adjustment.counter);
                input.numbers(match adjustment.change {
                    Change::Add(more) => [units(more), 0, 0],
                    Change::Refund(less, stamp) => {
                        [-units(less), stamp.at as i64, units(stamp.held)]
                    }
                });
            }
        }
    }
    let mut quotas = List::default();
    distinct.iter().for_each(|terms| quotas.list(terms.encode()));
    call.arg(clock_argument(clock)).arg(quotas.finish()).arg(input.finish());
    call
}

fn units(units: u64) -> i64 {
    units.min(BEYOND_ANY) as i64
}

impl Terms {
    fn encode(&self) -> List {
        let Self { quota, shadow, max_delay } = *self;
        let period = quota.period().micros();
        let (shift, months) = match quota.period().alignment() {
            Alignment::Epoch => (0, 0),
            Alignment::Monday => (Alignment::MONDAY_TO_EPOCH, 0),
            Alignment::Months(months) => (0, months),
        };
        let backlog = u128::from(max_delay) * u128::from(quota.count());
        let whole_backlog = (backlog / u128::from(period)).min(BEYOND_ANY.into());

        let mut list = List::default();
        let kind = quota.algorithm() as i64;
        list.numbers([kind, period as i64, units(quota.count()), units(quota.capacity())]);
        list.flag(shadow);
        list.numbers([shift as i64, months.into()]);
        list.numbers([whole_backlog as i64, (backlog % u128::from(period)) as i64]);
        list
    }
}

/// The outcome of every charge in `jobs`, in order. `None` if the reply is not the script's.
pub(super) fn decode(reply: &Value, jobs: &[Job]) -> Option<Vec<Outcome>> {
    let Value::BulkString(bytes) = reply else { return None };
    let mut bytes = &bytes[..];
    rmp::decode::read_array_len(&mut bytes).ok()?;
    let mut next = || rmp::decode::read_int::<u64, _>(&mut bytes).ok();
    let now = next()?;

    let mut outcomes = Vec::with_capacity(jobs.len());
    for job in jobs {
        let Work::Decide(charges) = &job.work else { continue };
        let start = outcomes.len();
        for &Charge { quota, demand, .. } in charges.iter().rev() {
            let (fitting, time, whole, part) = (next()?, next()?, next()?, next()?);
            let state = match quota.algorithm() {
                Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                    let level = u128::from(whole) * u128::from(quota.period().micros());
                    State::Bucket(Bucket { at: time, level: level + u128::from(part) })
                }
                Algorithm::FixedWindow | Algorithm::SlidingCounter => {
                    State::Window(Window { end: time, current: whole, previous: part })
                }
                Algorithm::SlidingLog => {
                    let blocking = next()?;
                    State::Log(LogSummary { used: whole, oldest: part, newest: time, blocking })
                }
            };
            outcomes.push(Outcome { fitting, reading: Reading::take(quota, demand, state, now) });
        }
        outcomes[start..].reverse();
    }
    Some(outcomes)
}
