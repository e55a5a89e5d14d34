//! The store for a fleet.
//!
//! A request passes the remembered [`refusals`], joins the [`queue`] of the [`node`] that the
//! [`router`] names, and leaves with that node's [`driver`] in a call to `lua/decide.lua`. If no
//! answer comes, the [`fallback`] decides.

mod address;
mod cluster;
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
mod refusals;
mod router;
mod script;
mod sentinel;
mod wire;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use self::{
    deciding::{Adjusting, Deciding},
    fallback::Fallback,
    layout::Layout,
    node::Node,
    router::Router,
};
pub use self::{error::StoreError, options::RedisOptions};
use super::{
    Adjustment, Charge, Counter, Family, MemoryStats, Verdicts, board::Board, sealed::Backend,
};
use crate::clock::Clock;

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
    /// The instances that the limit is divided by while Redis fails.
    pub instances: u64,
    /// Whether Redis is deciding for every key.
    pub healthy: bool,
    /// The servers in use.
    pub nodes: Vec<NodeStatus>,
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

impl RedisStore {
    /// Connects with the default settings. See [`RedisOptions::connect`].
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::options().connect(url).await
    }

    /// Starts from the default settings.
    pub fn options() -> RedisOptions {
        RedisOptions::default()
    }

    /// How it is doing.
    pub fn stats(&self) -> RedisStats {
        let Shared { router, fallback, .. } = &**self.shared();
        let status = |node: &Arc<Node>| {
            let cause = || router.health.problem(&node.address).unwrap_or("connecting".to_owned());
            NodeStatus { address: node.address.to_string(), problem: node.is_failing().then(cause) }
        };
        RedisStats {
            calls: router.calls.load(Relaxed),
            instances: fallback.instances.load(Relaxed),
            healthy: router.is_healthy(),
            nodes: router.nodes().iter().map(status).collect(),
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
        self.0.router.close();
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
