//! One keyed check in this process, beside governor.

use std::{
    hint::black_box,
    num::NonZeroU32,
    thread,
    time::{Duration, Instant},
};

use governor::{DefaultKeyedRateLimiter, RateLimiter};
use sluicegate::{KeyedLimiter, Quota};

use crate::{
    machine::{self, Core},
    report::{self, Target, alternate, short},
};

/// With one unit back a minute, nothing is refused and no counter lapses, in either limiter.
const BURST: u32 = 200_000_000;
const BATCH: u64 = 64;

pub(super) fn ours() -> KeyedLimiter {
    let quota = "1/min".parse::<Quota>().and_then(|quota| quota.with_burst(BURST.into()));
    KeyedLimiter::new(quota.expect("a quota"))
}

pub(super) fn governor() -> DefaultKeyedRateLimiter<u64> {
    let quota = governor::Quota::with_period(Duration::from_secs(60)).expect("a period");
    RateLimiter::keyed(quota.allow_burst(NonZeroU32::new(BURST).expect("a burst")))
}

pub(super) fn few_keys() {
    for keys in [1, 10_000] {
        compare(keys, 3_000_000, Target::Faster(1.3));
    }
}

pub(super) fn many_keys() {
    for keys in [1_000_000, 10_000_000] {
        compare(keys, 1_000_000, Target::Faster(2.0));
    }
}

fn compare(keys: u64, checks: u64, target: Target) {
    let (ours, governor) = (ours(), governor());
    for key in 0..keys {
        assert!(ours.check_cost(key, 10).allowed());
    }
    for key in 0..keys {
        assert!(governor.check_key(&key).is_ok());
    }
    let check = |random: &mut fastrand::Rng| ours.check(random.u64(..keys)).allowed();
    let check_governor =
        |random: &mut fastrand::Rng| governor.check_key(&random.u64(..keys)).is_ok();
    for cores in [&[Core::Measured][..], &[Core::Measured, Core::Load]] {
        let [ours, theirs] = alternate([&mut || nanos_each(cores, checks, check), &mut || {
            nanos_each(cores, checks, check_governor)
        }]);
        let threads = if cores.len() == 1 { "" } else { ", 2 threads" };
        let work = format!("Library, {} keys{threads}", short(keys)).replace(" 1 keys", " 1 key");
        report::row(&work, "ns", ours, Some(("governor", theirs)), target);
    }
    if keys == 10_000_000 {
        let check_batch = |random: &mut fastrand::Rng| {
            let batch = (0..BATCH).map(|_| (random.u64(..keys), 1));
            ours.check_batch(batch).iter().all(|decision| decision.allowed())
        };
        let [ours, theirs] = alternate([
            &mut || nanos_each(&[Core::Measured], checks / BATCH, check_batch) / BATCH as f64,
            &mut || nanos_each(&[Core::Measured], checks, check_governor),
        ]);
        let work = format!("Library, {} keys, batches of {BATCH}", short(keys));
        report::row(&work, "ns", ours, Some(("governor", theirs)), Target::Faster(5.0));
    }
}

/// The time that a call takes while a thread on each of `cores` makes so many.
pub(super) fn nanos_each(
    cores: &[Core],
    calls: u64,
    call: impl Fn(&mut fastrand::Rng) -> bool + Sync,
) -> f64 {
    let start = Instant::now();
    thread::scope(|scope| {
        for &core in cores {
            let call = &call;
            scope.spawn(move || {
                machine::pin_this_thread(core);
                let mut random = fastrand::Rng::new();
                assert!((0..calls).all(|_| black_box(call(&mut random))));
            });
        }
    });
    start.elapsed().as_secs_f64() * 1e9 / calls as f64
}
