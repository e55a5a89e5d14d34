//! Which node serves which slot, and what the store's tasks share.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::RwLock;
use redis::FromRedisValue;
use tokio::{runtime::Handle, sync::oneshot};

use super::{
    address::{Address, StoreUrl},
    credit::Credits,
    driver::Driver,
    health::Health,
    job::{Answer, Errand, Work},
    layout::{Layout, Tag},
    link::Dialer,
    node::Node,
    refusals::Refusals,
    regions::Peer,
};
use crate::{clock::Clock, latency::Histogram};

pub(super) struct Router {
    pub url: StoreUrl,
    pub dialer: Dialer,
    pub layout: Layout,
    pub clock: Clock,
    pub timeout: Duration,
    pub runtime: Handle,
    pub health: Health,
    pub refusals: Refusals,
    pub credits: Credits,
    pub peers: Vec<Arc<Peer>>,
    /// The size of the fleet.
    pub instances: AtomicU64,
    /// Script calls that carried decisions or adjustments.
    pub calls: AtomicU64,
    pub latency: Histogram,
    closed: AtomicBool,
    routes: RwLock<Routes>,
}

struct Routes {
    by_tag: [Option<Arc<Node>>; Tag::COUNT],
    /// Includes nodes that a slot is only moving to.
    by_address: HashMap<Address, Arc<Node>>,
}

impl Router {
    pub(super) fn new(
        url: StoreUrl,
        dialer: Dialer,
        layout: Layout,
        clock: Clock,
        timeout: Duration,
        peers: Vec<Arc<Peer>>,
    ) -> Self {
        Self {
            url,
            dialer,
            layout,
            clock,
            timeout,
            runtime: Handle::current(),
            health: Health::default(),
            refusals: Refusals::default(),
            credits: Credits::default(),
            peers,
            instances: AtomicU64::new(1),
            calls: AtomicU64::new(0),
            latency: Histogram::default(),
            closed: AtomicBool::new(false),
            routes: RwLock::new(Routes { by_tag: [const { None }; _], by_address: HashMap::new() }),
        }
    }

    /// The receiver gets an error if the node fails, or at once if it is failing or unknown.
    pub(super) fn submit(&self, work: Work) -> oneshot::Receiver<Answer> {
        let (caller, answer) = oneshot::channel();
        if let Some(node) = &self.routes.read().by_tag[work.tag().index()] {
            node.submit(work, caller);
        }
        answer
    }

    /// `None` if it fails.
    pub(super) async fn run<T: FromRedisValue>(&self, errand: Errand) -> Option<T> {
        let Ok(Answer::Replied(reply)) = self.submit(Work::Errand(errand)).await else {
            return None;
        };
        redis::from_redis_value(reply).ok()
    }

    pub(super) fn route(self: &Arc<Self>, tag: Tag, address: &Address) {
        if self.address_of(tag).as_ref() != Some(address) {
            let mut routes = self.routes.write();
            routes.by_tag[tag.index()] = Some(self.node_in(&mut routes, address));
        }
    }

    fn address_of(&self, tag: Tag) -> Option<Address> {
        Some(self.routes.read().by_tag[tag.index()].as_ref()?.address.clone())
    }

    pub(super) fn node_at(self: &Arc<Self>, address: &Address) -> Arc<Node> {
        self.node_in(&mut self.routes.write(), address)
    }

    fn node_in(self: &Arc<Self>, routes: &mut Routes, address: &Address) -> Arc<Node> {
        let start = || {
            let node = Arc::new(Node::new(address.clone()));
            self.runtime.spawn(Driver::run(self.clone(), node.clone()));
            node
        };
        routes.by_address.entry(address.clone()).or_insert_with(start).clone()
    }

    pub(super) fn tag_served_by(&self, node: &Node) -> Option<Tag> {
        self.routes.read().tag_served_by(node)
    }

    /// Forgets a node that has no slot and no work, and says whether its driver should end.
    pub(super) fn retire_if_unused(&self, node: &Node) -> bool {
        let mut routes = self.routes.write();
        let unused = routes.tag_served_by(node).is_none() && node.waiting() == 0;
        if unused {
            routes.by_address.remove(&node.address);
        }
        unused || self.is_closed()
    }

    /// Whether the slot has a node whose breaker is closed.
    pub(super) fn is_up(&self, tag: Tag) -> bool {
        self.routes.read().by_tag[tag.index()].as_ref().is_some_and(|node| !node.is_failing())
    }

    pub(super) fn is_healthy(&self) -> bool {
        Tag::all().all(|tag| self.is_up(tag))
    }

    pub(super) fn nodes(&self) -> Vec<Arc<Node>> {
        self.routes.read().by_address.values().cloned().collect()
    }

    /// Lets the tasks end, once what is queued has been sent.
    pub(super) fn close(&self) {
        self.closed.store(true, Relaxed);
        self.nodes().iter().for_each(|node| node.wake());
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }
}

impl Routes {
    fn tag_served_by(&self, node: &Node) -> Option<Tag> {
        let is_node = |other: &Node| std::ptr::eq(other, node);
        Tag::all().find(|tag| self.by_tag[tag.index()].as_deref().is_some_and(is_node))
    }
}
