//! What a decision costs Redis, beside one script call for each request.

use std::{
    cell::Cell,
    ops::Range,
    rc::Rc,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use sluicegate::{Algorithm, KeyedLimiter, ManualClock, Quota, RedisStore};
use testkit::{Cluster, Process, Redis};
use tokio::{runtime::Runtime, task::LocalSet};

use crate::{
    load::{self, Caller, Load},
    machine::{self, Core, micros_each},
    report::{self, Target, Timing, alternate},
};

const CLIENTS: u64 = 100_000;
/// For each contender: callers, the depth of the pipeline, or connections.
const IN_FLIGHT: usize = 256;
const DECISIONS: usize = 51_200;
const LIMIT: u64 = 1_000;
const PERIOD_MICROS: f64 = 3_600e6;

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

/// Each client's share of the requests is inversely proportional to its rank.
fn zipf(clients: u64) -> u64 {
    (clients as f64).powf(fastrand::f64()) as u64 - 1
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

fn in_batches(clients: u64, send: impl Fn(Range<u64>)) -> usize {
    let size = IN_FLIGHT as u64;
    (0..clients).step_by(IN_FLIGHT).for_each(|first| send(first..clients.min(first + size)));
    clients as usize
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

/// Callers that take turns from a list, on a runtime that their connections have already.
struct Callers<C>(Rc<Runtime>, Vec<C>);

impl<C: Caller + Clone> Load for Callers<C> {
    fn connect(&self) -> (Rc<Runtime>, Vec<impl Caller>) {
        (self.0.clone(), self.1.iter().cycle().take(load::IN_FLIGHT).cloned().collect())
    }
}

/// A limiter, and the number of its clients.
impl Caller for (Rc<KeyedLimiter<RedisStore>>, u64) {
    async fn call(&mut self) -> usize {
        assert!(!self.0.check_async(fastrand::u64(..self.1), 1).await.degraded());
        1
    }
}

/// A connection, the peer's script, and the number of its clients.
impl Caller for (MultiplexedConnection, Rc<str>, u64) {
    async fn call(&mut self) -> usize {
        call(&self.1, fastrand::u64(..self.2)).exec_async(&mut self.0).await.expect("a reply");
        1
    }
}

fn start_redis() -> Redis {
    let redis = Redis::start();
    machine::pin(redis.process(), Core::Measured);
    redis
}

struct Ours<'a> {
    runtime: Rc<Runtime>,
    limiter: Rc<KeyedLimiter<RedisStore>>,
    servers: Vec<&'a Process>,
}

impl<'a> Ours<'a> {
    fn connect(
        runtime: &Rc<Runtime>,
        url: &str,
        algorithm: Algorithm,
        servers: Vec<&'a Process>,
    ) -> Self {
        let store = runtime.block_on(RedisStore::connect(url)).expect("the store");
        let quota = Quota::parse(algorithm, &format!("{LIMIT}/h")).expect("a quota");
        let quota = quota.with_queue(LIMIT).unwrap_or(quota);
        Self {
            runtime: runtime.clone(),
            limiter: KeyedLimiter::with_store("bench", quota, store).into(),
            servers,
        }
    }

    /// Checks each client once, at a cost that keeps its counter for half an hour.
    fn meet(&self, clients: u64) -> f64 {
        let send = |batch: Range<u64>| {
            let checks = batch.map(|client| self.limiter.check_async(client, LIMIT / 2));
            assert!(self.runtime.block_on(join_all(checks)).iter().all(|each| each.allowed()));
        };
        micros_each(&self.servers, || in_batches(clients, send))
    }

    fn checks(&self, clients: u64) -> impl Load {
        Callers(self.runtime.clone(), vec![(self.limiter.clone(), clients)])
    }

    fn cost(&self, clients: u64, in_flight: usize, decisions: usize) -> f64 {
        self.cost_with(move || fastrand::u64(..clients), in_flight, decisions)
    }

    /// Each of `in_flight` callers makes its next check when its last is answered.
    fn cost_with(
        &self,
        client: impl Fn() -> u64 + Copy + 'static,
        in_flight: usize,
        decisions: usize,
    ) -> f64 {
        let callers = (0..in_flight).map(|_| self.limiter.clone());
        micros_each(&self.servers, || {
            share_out(&self.runtime, callers, decisions, async move |limiter| {
                assert!(!limiter.check_async(client(), 1).await.degraded());
            })
        })
    }
}

struct Peer {
    redis: Redis,
    runtime: Rc<Runtime>,
    connections: Vec<MultiplexedConnection>,
    sha: Rc<str>,
}

impl Peer {
    fn start() -> Self {
        let (redis, runtime) = (start_redis(), Rc::new(machine::runtime()));
        let client = redis::Client::open(redis.url()).expect("a URL");
        let connect = |_| runtime.block_on(client.get_multiplexed_async_connection());
        let connections =
            (0..IN_FLIGHT).map(connect).collect::<Result<_, _>>().expect("connections");
        let script = redis::Script::new(include_str!("one_request.lua"));
        let sha =
            script.load(&mut redis.connect().expect("a connection")).expect("the script").into();
        Self { redis, runtime, connections, sha }
    }

    fn pipeline(&self, clients: impl Iterator<Item = u64>) {
        let mut pipeline = redis::pipe();
        clients.for_each(|client| _ = pipeline.add_command(call(&self.sha, client)));
        let mut connection = self.connections[0].clone();
        self.runtime.block_on(pipeline.exec_async(&mut connection)).expect("replies");
    }

    fn meet(&self, clients: u64) -> f64 {
        micros_each(&[self.redis.process()], || in_batches(clients, |batch| self.pipeline(batch)))
    }

    fn pipelined(&self, clients: u64, depth: usize, decisions: usize) -> f64 {
        micros_each(&[self.redis.process()], || {
            let batch = || (0..depth).map(|_| fastrand::u64(..clients));
            (0..decisions / depth).for_each(|_| self.pipeline(batch()));
            decisions
        })
    }

    fn calls(&self, clients: u64, connections: usize) -> Callers<impl Caller + Clone + use<>> {
        let caller =
            |connection: &MultiplexedConnection| (connection.clone(), self.sha.clone(), clients);
        Callers(self.runtime.clone(), self.connections[..connections].iter().map(caller).collect())
    }

    fn unpipelined(&self, clients: u64) -> f64 {
        let callers = self.calls(clients, IN_FLIGHT).1.into_iter();
        micros_each(&[self.redis.process()], || {
            share_out(&self.runtime, callers, DECISIONS / 2, async |caller| _ = caller.call().await)
        })
    }
}

fn call(sha: &str, client: u64) -> redis::Cmd {
    let key = format!("limit:api:{client}");
    redis::cmd("EVALSHA")
        .arg(sha)
        .arg(1)
        .arg(key)
        .arg(LIMIT)
        .arg(LIMIT as f64 / PERIOD_MICROS)
        .take()
}

/// Has the callers, each in its own task, do `work` so many times between them.
fn share_out<C: 'static>(
    runtime: &Runtime,
    callers: impl Iterator<Item = C>,
    times: usize,
    work: impl AsyncFn(&mut C) + Copy + 'static,
) -> usize {
    let (tasks, done) = (LocalSet::new(), Rc::new(Cell::new(0)));
    let start = |mut caller| {
        let done = done.clone();
        tasks.spawn_local(async move {
            while done.replace(done.get() + 1) < times {
                work(&mut caller).await;
            }
        })
    };
    let callers: Vec<_> = callers.map(start).collect();
    assert!(tasks.block_on(runtime, join_all(callers)).iter().all(Result::is_ok));
    times
}
