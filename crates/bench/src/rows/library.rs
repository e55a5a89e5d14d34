//! One keyed check in this process, beside governor.

use std::{
    hash::BuildHasher,
    hint::black_box,
    num::NonZeroU32,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use governor::{RateLimiter, clock::DefaultClock, state::keyed::DefaultKeyedStateStore};
use sluicegate::{KeyedLimiter, Quota};

use crate::{
    machine::{self, Core},
    report::{self, Target, Timing, alternate, percentiles, short},
};

/// With one unit back a minute, nothing is refused and no counter lapses, in either limiter.
const BURST: u32 = 200_000_000;
const BATCH: u64 = 64;
const PLAIN: &str = "governor";
const TUNED: &str = "governor with ahash";
/// The time between calls whose latency is measured, and how many they are.
const SPACING: Duration = Duration::from_micros(10);
const PACED_CALLS: u32 = 5_000;

type Governor<H> = RateLimiter<u64, DefaultKeyedStateStore<u64, H>, DefaultClock>;

pub(super) fn ours() -> KeyedLimiter {
    let quota = "1/min".parse::<Quota>().and_then(|quota| quota.with_burst(BURST.into()));
    KeyedLimiter::new(quota.expect("a quota"))
}

/// It comes with the standard library's hasher, and users who care for speed give it another.
pub(super) fn governor<H: BuildHasher + Clone + Default>() -> Governor<H> {
    let quota = governor::Quota::with_period(Duration::from_secs(60)).expect("a period");
    let quota = quota.allow_burst(NonZeroU32::new(BURST).expect("a burst"));
    RateLimiter::dashmap_with_hasher(quota, H::default())
}

pub(super) fn few_keys() {
    for keys in [1, 10_000] {
        compare(keys, 1_000_000, Target::Faster(1.3));
    }
}

pub(super) fn many_keys() {
    for keys in [1_000_000, 10_000_000] {
        compare(keys, 400_000, Target::Faster(2.0));
    }
}

fn compare(keys: u64, checks: u64, target: Target) {
    let ours = ours();
    let (plain, tuned) = (governor::<std::hash::RandomState>(), governor::<ahash::RandomState>());
    assert!((0..keys).all(|key| ours.check_cost(key, 10).allowed()));
    assert!((0..keys).all(|key| plain.check_key(&key).is_ok()));
    assert!((0..keys).all(|key| tuned.check_key(&key).is_ok()));
    let check = |random: &mut Rng| ours.check(random.u64(..keys)).allowed();
    let check_plain = |random: &mut Rng| plain.check_key(&random.u64(..keys)).is_ok();
    let check_tuned = |random: &mut Rng| tuned.check_key(&random.u64(..keys)).is_ok();
    for cores in [&[Core::Measured][..], &[Core::Measured, Core::Load]] {
        let [ours, plain, tuned] = alternate([
            &mut || time(cores, checks, check),
            &mut || time(cores, checks, check_plain),
            &mut || time(cores, checks, check_tuned),
        ]);
        let threads = if cores.len() == 1 { "" } else { ", 2 threads" };
        let work = format!("Library, {} keys{threads}", short(keys)).replace(" 1 keys", " 1 key");
        report::row(&work, "ns", ours, Some((PLAIN, plain)), target);
        report::row(&work, "ns", ours, Some((TUNED, tuned)), target);
    }
    if keys == 10_000_000 {
        let check_batch = |random: &mut Rng| {
            let batch = (0..BATCH).map(|_| (random.u64(..keys), 1));
            ours.check_batch(batch).iter().all(|decision| decision.allowed())
        };
        let mut batches = || {
            let timing = time(&[Core::Measured], checks / BATCH, check_batch);
            Timing { cost: timing.cost / BATCH as f64, ..timing }
        };
        let [ours, plain, tuned] = alternate([
            &mut batches,
            &mut || time(&[Core::Measured], checks, check_plain),
            &mut || time(&[Core::Measured], checks, check_tuned),
        ]);
        let work = format!("Library, {} keys, batches of {BATCH}", short(keys));
        report::row(&work, "ns", ours, Some((PLAIN, plain)), Target::Faster(5.0));
        report::row(&work, "ns", ours, Some((TUNED, tuned)), Target::Faster(5.0));
    }
}

/// The nanoseconds that a call takes while a thread on each of `cores` makes so many, and then its
/// latency while each makes one every `SPACING`.
pub(super) fn time(cores: &[Core], calls: u64, call: impl Fn(&mut Rng) -> bool + Sync) -> Timing {
    let paced = on_each(cores, || {
        let (mut random, start) = (Rng::new(), Instant::now());
        let timed = |turn| {
            while start.elapsed() < SPACING * turn {}
            let called = Instant::now();
            assert!(black_box(call(&mut random)));
            called.elapsed().as_secs_f64() * 1e9
        };
        (0..PACED_CALLS).map(timed).collect::<Vec<_>>()
    });
    Timing { cost: nanos_each(cores, calls, call), latency: percentiles(paced.concat()) }
}

/// The time that a call takes while a thread on each of `cores` makes so many.
pub(super) fn nanos_each(
    cores: &[Core],
    calls: u64,
    call: impl Fn(&mut Rng) -> bool + Sync,
) -> f64 {
    let times = on_each(cores, || {
        let (mut random, start) = (Rng::new(), Instant::now());
        assert!((0..calls).all(|_| black_box(call(&mut random))));
        start.elapsed().as_secs_f64() * 1e9 / calls as f64
    });
    times.into_iter().fold(0.0, f64::max)
}

/// Starts `work` on each of `cores` at the same moment.
pub(super) fn on_each<T: Send>(cores: &[Core], work: impl Fn() -> T + Sync) -> Vec<T> {
    let (work, ready) = (&work, &std::sync::Barrier::new(cores.len()));
    thread::scope(|scope| {
        let start = |&core| {
            scope.spawn(move || {
                machine::pin_this_thread(core);
                ready.wait();
                work()
            })
        };
        let threads: Vec<_> = cores.iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("a thread's result")).collect()
    })
}
