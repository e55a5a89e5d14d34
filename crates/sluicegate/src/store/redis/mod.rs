//! The store for a fleet.
//!
//! A request passes the remembered [`refusals`] and any [`credit`], joins the [`queue`] of the [`node`] that the
//! [`router`] names, and leaves with that node's [`driver`] in a call to `lua/decide.lua`. If no
//! answer comes, the [`fallback`] decides.

mod accounting;
mod address;
mod cluster;
mod credit;
mod deciding;
mod driver;
mod error;
mod fallback;
mod fleet;
mod health;
mod job;
mod layout;
mod link;
mod node;
mod options;
mod queue;
mod records;
mod refusals;
mod regions;
mod router;
mod script;
mod sentinel;
#[cfg(test)]
mod simulation;
mod usage;
mod wire;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use sluicegate_core::Micros;

use self::{
    deciding::{Adjusting, Deciding},
    fallback::Fallback,
    layout::{Layout, Tag},
    node::Node,
    regions::Peer,
    router::Router,
};
pub use self::{error::StoreError, options::RedisOptions, records::Records};
use super::{
    Adjustment, Charge, Counter, Family, MemoryStats, Verdicts, board::Board, sealed::Backend,
};
use crate::{clock::Clock, latency::Latencies};

const REPORT_EVERY: Duration = Duration::from_millis(25);

/// Counters in Redis or Valkey, 7.0 or later: a single server, Sentinel or Cluster.
///
/// Any number of instances on one store admit exactly what one would. Clones share their
/// connections, and the store's tasks end with the last clone.
///
/// ```no_run
/// use sluicegate::{KeyedLimiter, RedisStore};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let store = RedisStore::connect("redis://127.0.0.1:6379").await?;
/// let limiter = KeyedLimiter::with_store("api", "60/min".parse()?, store);
/// assert!(limiter.check_async("alice", 1).await.allowed());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore(Arc<Handle>);

/// The users' hold on the store. The tasks hold only what is inside.
struct Handle(Arc<Shared>);

struct Shared {
    router: Arc<Router>,
    fallback: Fallback,
    board: Board,
}

/// How a [`RedisStore`] is doing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RedisStats {
    /// Script calls made for decisions and adjustments.
    pub calls: u64,
    /// How long each round of calls has taken.
    #[doc(hidden)]
    pub latencies: Latencies,
    /// The instances that the limit is divided by while Redis fails.
    pub instances: u64,
    /// Whether Redis is deciding for every key.
    pub healthy: bool,
    /// The servers in use.
    pub nodes: Vec<NodeStatus>,
    /// The other regions.
    pub peers: Vec<PeerStatus>,
    /// The counters of the failure policy.
    pub fallback: MemoryStats,
}

/// One server of a [`RedisStore`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeStatus {
    /// `HOST:PORT`.
    pub address: String,
    /// Why its breaker is open, if it is.
    pub problem: Option<String>,
}

/// Another region, as a [`RedisStore`] sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PeerStatus {
    /// Its name.
    pub name: String,
    /// Whether its store answers.
    pub up: bool,
    /// The age of the oldest usage that it has not confirmed.
    pub lag: Duration,
    /// Totals of this instance that it will never get, because the backlog was full.
    pub dropped: u64,
}

impl Shared {
    /// Reports what was spent from credit on keys that have gone quiet.
    async fn report_credit(self: Arc<Self>) {
        while !self.router.is_closed() {
            tokio::time::sleep(REPORT_EVERY).await;
            for step in self.router.credits.due(self.router.clock.now()) {
                step.into_iter().for_each(|usage| drop(Adjusting::send(&self, usage)));
                tokio::task::yield_now().await;
            }
        }
    }

    fn report_all_credit(&self) -> Vec<Adjusting> {
        let usage = self.router.credits.due(Micros::MAX).flatten();
        usage.map(|usage| Adjusting::send(self, usage)).collect()
    }
}

impl RedisStore {
    /// Connects with the default settings. See [`RedisOptions::connect`].
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::options().connect(url).await
    }

    /// Starts from the default settings.
    pub fn options() -> RedisOptions {
        RedisOptions::default()
    }

    /// Tells Redis all that it has not heard yet: usage of approximate rules, and usage that is
    /// bound for other regions. Call it before the process ends.
    pub async fn flush(&self) {
        let shared = self.shared();
        join_all(shared.report_all_credit()).await;
        join_all(shared.router.peers.iter().map(|peer| peer.flush(&shared.router))).await;
    }

    /// Waits until Redis has this instance's bans and switches, for the others to fetch. After an
    /// error they hold here, and are sent when Redis is back.
    #[doc(hidden)]
    pub async fn share_notices(&self) -> Result<(), StoreError> {
        let Shared { router, board, .. } = &**self.shared();
        let sent = async {
            while !board.unsent(1).is_empty() && router.is_up(Tag::FLEET) {
                tokio::time::sleep(REPORT_EVERY).await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(2) + router.timeout, sent).await;
        if board.unsent(1).is_empty() { Ok(()) } else { Err(self.failure()) }
    }

    fn failure(&self) -> StoreError {
        let cause = |node: NodeStatus| Some(format!("{}: {}", node.address, node.problem?));
        let cause = self.stats().nodes.into_iter().find_map(cause);
        StoreError::Unavailable(cause.unwrap_or("no answer, or no permission".to_owned()))
    }

    /// How it is doing.
    pub fn stats(&self) -> RedisStats {
        let Shared { router, fallback, .. } = &**self.shared();
        let status = |node: &Arc<Node>| {
            let cause = || router.health.problem(&node.address).unwrap_or("connecting".to_owned());
            NodeStatus { address: node.address.to_string(), problem: node.is_failing().then(cause) }
        };
        let peer = |peer: &Arc<Peer>| PeerStatus {
            name: peer.name.clone(),
            up: peer.router.is_healthy(),
            lag: peer.lag(),
            dropped: peer.dropped.load(Relaxed),
        };
        RedisStats {
            calls: router.calls.load(Relaxed),
            latencies: router.latency.read(),
            instances: router.instances.load(Relaxed),
            healthy: router.is_healthy(),
            nodes: router.nodes().iter().map(status).collect(),
            peers: router.peers.iter().map(peer).collect(),
            fallback: fallback.counters.stats(),
        }
    }

    /// Makes the next requests reach the script.
    #[cfg(test)]
    pub(super) fn forget_refusals(&self) {
        self.shared().router.refusals.forget_all();
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }
}

impl Backend for RedisStore {
    type Deciding = Deciding;
    type Adjusting = Adjusting;

    fn counter(&self, family: Family, key: &[u8]) -> Counter {
        Layout::counter(family, key)
    }

    fn decide(&self, charges: &[Charge]) -> Deciding {
        Deciding::start(self.shared(), charges)
    }

    fn give_up(deciding: &mut Deciding) -> Verdicts {
        deciding.give_up()
    }

    fn adjust(&self, adjustment: Adjustment) -> Adjusting {
        Adjusting::start(self.shared(), adjustment)
    }

    fn board(&self) -> &Board {
        &self.shared().board
    }

    fn clock(&self) -> &Clock {
        &self.shared().router.clock
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.report_all_credit();
        self.0.router.close();
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
