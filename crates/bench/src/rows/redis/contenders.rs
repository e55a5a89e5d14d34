//! Sluicegate's store, and the peer that makes one script call for each request.

use std::{cell::Cell, ops::Range, rc::Rc};

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use sluicegate::{Algorithm, KeyedLimiter, Quota, RedisStore};
use testkit::{Process, Redis};
use tokio::{runtime::Runtime, task::LocalSet};

use super::{DECISIONS, IN_FLIGHT};
use crate::{
    load::{self, Caller, Load},
    machine::{self, Core, micros_each},
};

const LIMIT: u64 = 1_000;
const PERIOD_MICROS: f64 = 3_600e6;

pub(super) fn start_redis() -> Redis {
    let redis = Redis::start();
    machine::pin(redis.process(), Core::Measured);
    redis
}

pub(super) struct Ours<'a> {
    runtime: Rc<Runtime>,
    limiter: Rc<KeyedLimiter<RedisStore>>,
    servers: Vec<&'a Process>,
}

impl<'a> Ours<'a> {
    pub(super) fn connect(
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
    pub(super) fn meet(&self, clients: u64) -> f64 {
        let send = |batch: Range<u64>| {
            let checks = batch.map(|client| self.limiter.check_async(client, LIMIT / 2));
            assert!(self.runtime.block_on(join_all(checks)).iter().all(|each| each.allowed()));
        };
        micros_each(&self.servers, || in_batches(clients, send))
    }

    pub(super) fn checks(&self, clients: u64) -> impl Load {
        Callers(self.runtime.clone(), vec![(self.limiter.clone(), clients)])
    }

    pub(super) fn cost(&self, clients: u64, in_flight: usize, decisions: usize) -> f64 {
        self.cost_with(move || fastrand::u64(..clients), in_flight, decisions)
    }

    /// Each of `in_flight` callers makes its next check when its last is answered.
    pub(super) fn cost_with(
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

pub(super) struct Peer {
    pub(super) redis: Redis,
    runtime: Rc<Runtime>,
    connections: Vec<MultiplexedConnection>,
    sha: Rc<str>,
}

impl Peer {
    pub(super) fn start() -> Self {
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

    pub(super) fn meet(&self, clients: u64) -> f64 {
        micros_each(&[self.redis.process()], || in_batches(clients, |batch| self.pipeline(batch)))
    }

    pub(super) fn pipelined(&self, clients: u64, depth: usize, decisions: usize) -> f64 {
        micros_each(&[self.redis.process()], || {
            let batch = || (0..depth).map(|_| fastrand::u64(..clients));
            (0..decisions / depth).for_each(|_| self.pipeline(batch()));
            decisions
        })
    }

    pub(super) fn calls(
        &self,
        clients: u64,
        connections: usize,
    ) -> Callers<impl Caller + Clone + use<>> {
        let caller =
            |connection: &MultiplexedConnection| (connection.clone(), self.sha.clone(), clients);
        Callers(self.runtime.clone(), self.connections[..connections].iter().map(caller).collect())
    }

    pub(super) fn unpipelined(&self, clients: u64) -> f64 {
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

fn in_batches(clients: u64, send: impl Fn(Range<u64>)) -> usize {
    let size = IN_FLIGHT as u64;
    (0..clients).step_by(IN_FLIGHT).for_each(|first| send(first..clients.min(first + size)));
    clients as usize
}

/// Callers that take turns from a list, on a runtime that their connections have already.
pub(super) struct Callers<C>(Rc<Runtime>, Vec<C>);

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
