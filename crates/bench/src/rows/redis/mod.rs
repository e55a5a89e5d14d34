//! What a decision costs Redis, beside one script call for each request.

mod contenders;

use std::{
    rc::Rc,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use sluicegate::{Algorithm, KeyedLimiter, ManualClock, Quota, RedisStore};
use testkit::{Cluster, Redis};

use self::contenders::{Ours, Peer, start_redis};
use crate::{
    load::{self, Load, zipf},
    machine::{self, Core, micros_each},
    report::{self, Target, Timing, alternate},
};

const CLIENTS: u64 = 100_000;
/// For each contender: callers, the depth of the pipeline, or connections.
const IN_FLIGHT: usize = 256;
const DECISIONS: usize = 51_200;

pub(super) fn single_server() {
    let (runtime, peer) = (Rc::new(machine::runtime()), Peer::start());
    let peers_first_time = peer.meet(CLIENTS);
    for algorithm in Algorithm::ALL {
        let redis = start_redis();
        let ours = Ours::connect(&runtime, &redis.url(), algorithm, vec![redis.process()]);
        let first_time = ours.meet(CLIENTS);
        compare(&format!("Redis CPU, {algorithm}"), &ours, &peer, CLIENTS);
        if algorithm == Algorithm::TokenBucket {
            let theirs = Some((PIPELINED, peers_first_time));
            report::row(
                "Redis CPU, a client's first check",
                "µs",
                first_time,
                theirs,
                Target::None,
            );
            smaller_batches(&ours, &peer);
            let [skewed, even] = alternate([
                &mut || ours.cost_with(|| zipf(CLIENTS), IN_FLIGHT, DECISIONS),
                &mut || ours.cost(CLIENTS, IN_FLIGHT, DECISIONS),
            ]);
            let even = Some(("uniform", even));
            report::row("Redis CPU, Zipf clients", "µs", skewed, even, Target::None);
        }
    }
}

fn smaller_batches(ours: &Ours<'_>, peer: &Peer) {
    for in_flight in [1, 4, 16, 64] {
        let decisions = DECISIONS.min(1_000 * in_flight);
        let [ours, pipelined] =
            alternate([&mut || ours.cost(CLIENTS, in_flight, decisions), &mut || {
                peer.pipelined(CLIENTS, in_flight, decisions)
            }]);
        let work = format!("Redis CPU, {in_flight} in flight");
        report::row(&work, "µs", ours, Some((PIPELINED, pipelined)), Target::None);
    }
}

/// Logs that are always full, so that an entry lapses for each that is added.
pub(super) fn long_logs() {
    const LOGS: u64 = 8;
    let (runtime, redis) = (&machine::runtime(), start_redis());
    let [short, long] = [100, 100_000].map(|limit: u64| {
        let clock = ManualClock::new(SystemTime::now());
        let connecting = RedisStore::options().clock(clock.clone()).prefix(limit.to_string());
        let store = runtime.block_on(connecting.connect(&redis.url())).expect("the store");
        let quota = Quota::parse(Algorithm::SlidingLog, &format!("{limit}/{limit}s"));
        let limiter = KeyedLimiter::with_store("bench", quota.expect("a quota"), store);
        // Each second, every log gets a request that fits, and perhaps one for half of the limit.
        let run = move |seconds: u64, with_refusals: bool| {
            let costs = if with_refusals { &[1, limit / 2][..] } else { &[1] };
            for &cost in (0..seconds).flat_map(|_| costs) {
                clock.advance(Duration::from_secs((cost == 1).into()));
                let checks = join_all((0..LOGS).map(|log| limiter.check_async(log, cost)));
                assert!(runtime.block_on(checks).iter().all(|each| each.allowed() == (cost == 1)));
            }
            (seconds * LOGS) as usize * costs.len()
        };
        run(limit, false);
        run
    });
    for (with_refusals, outcome) in [(false, "allowed"), (true, "half refused")] {
        let [long, short] = alternate([
            &mut || micros_each(&[redis.process()], || long(1_000, with_refusals)),
            &mut || micros_each(&[redis.process()], || short(1_000, with_refusals)),
        ]);
        let work = format!("Redis CPU, full log of 100k, {LOGS} in flight, {outcome}");
        report::row(&work, "µs", long, Some(("of 100", short)), Target::None);
    }
}

pub(super) fn cluster() {
    let (runtime, peer, cluster) =
        (Rc::new(machine::runtime()), Peer::start(), Cluster::start(3, 0));
    let nodes: Vec<_> = cluster.nodes.iter().map(Redis::process).collect();
    nodes.iter().for_each(|node| machine::pin(node, Core::Measured));
    let ours = Ours::connect(&runtime, &cluster.url(), Algorithm::TokenBucket, nodes);
    ours.meet(CLIENTS);
    peer.meet(CLIENTS);
    for in_flight in [64, IN_FLIGHT, 4_096] {
        let [ours, pipelined] =
            alternate([&mut || ours.cost(CLIENTS, in_flight, DECISIONS), &mut || {
                peer.pipelined(CLIENTS, IN_FLIGHT, DECISIONS)
            }]);
        let work = format!("Redis CPU, Cluster of 3, {in_flight} in flight");
        report::row(&work, "µs", ours, Some((PIPELINED, pipelined)), Target::Faster(2.0));
    }
}

pub(super) fn ten_million_clients() {
    const MANY: u64 = 10_000_000;
    let (runtime, redis, peer) = (Rc::new(machine::runtime()), start_redis(), Peer::start());
    let ours = Ours::connect(&runtime, &redis.url(), Algorithm::TokenBucket, vec![redis.process()]);
    let bytes_each = growth(&redis, || ours.meet(MANY)) / MANY as f64;
    let peers_bytes = growth(&peer.redis, || peer.meet(MANY)) / MANY as f64;
    let work = "Redis memory for a client, 10M clients";
    report::row(work, "B", bytes_each, Some(("a key each", peers_bytes)), Target::AtMost(50.0));
    compare("Redis CPU, 10M clients", &ours, &peer, MANY);
}

/// The bytes that `work` adds to Redis.
fn growth(redis: &Redis, work: impl FnOnce() -> f64) -> f64 {
    let used =
        || redis.info("used_memory").and_then(|used| used.parse::<f64>().ok()).expect("INFO");
    let before = used();
    work();
    used() - before
}

const PIPELINED: &str = "a script each, pipelined";

fn compare(work: &str, ours: &Ours<'_>, peer: &Peer, clients: u64) {
    let [ours, pipelined, unpipelined] = alternate([
        &mut || timing(ours.cost(clients, IN_FLIGHT, DECISIONS), ours.checks(clients)),
        &mut || timing(peer.pipelined(clients, IN_FLIGHT, DECISIONS), peer.calls(clients, 1)),
        &mut || timing(peer.unpipelined(clients), peer.calls(clients, load::IN_FLIGHT)),
    ]);
    report::row(work, "µs", ours, Some((PIPELINED, pipelined)), Target::Faster(2.0));
    report::row(work, "µs", ours, Some(("not pipelined", unpipelined)), Target::Faster(4.0));
}

fn timing(cost: f64, load: impl Load) -> Timing {
    Timing { cost, latency: load.latency() }
}
