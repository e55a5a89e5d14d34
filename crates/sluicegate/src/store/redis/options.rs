use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::oneshot, time::timeout};

use super::{
    Handle, RedisStore, Shared, StoreError,
    address::{StoreUrl, Topology},
    cluster,
    fallback::Fallback,
    fleet::Heartbeat,
    layout::{Layout, Tag},
    link::Dialer,
    regions::Peer,
    router::Router,
    sentinel,
};
use crate::{
    clock::{Clock, ManualClock},
    store::{MemoryOptions, board::Board},
};

/// Another region is far away, and no decision waits for it.
const PEER_TIMEOUT: Duration = Duration::from_secs(1);

/// Settings of a [`RedisStore`].
#[derive(Clone)]
pub struct RedisOptions {
    timeout: Duration,
    instances: u64,
    prefix: String,
    ca_file: Option<PathBuf>,
    fallback: MemoryOptions,
    clock: Option<ManualClock>,
    counted: bool,
    region: String,
    peers: Vec<(String, String)>,
}

/// The peers' URLs may hold passwords.
impl std::fmt::Debug for RedisOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RedisOptions").finish_non_exhaustive()
    }
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_millis(100),
            instances: 1,
            prefix: "sluicegate".to_owned(),
            ca_file: None,
            fallback: MemoryOptions::default(),
            clock: None,
            counted: true,
            region: String::new(),
            peers: Vec::new(),
        }
    }
}

impl RedisOptions {
    /// How long Redis may take to answer before it counts as failed. The default is 100 ms.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.clamp(Duration::from_millis(1), Duration::from_secs(3600)), ..self }
    }

    /// The size of the fleet, assumed until the instances have counted each other. The default is 1.
    pub fn instances(self, instances: u64) -> Self {
        Self { instances: instances.max(1), ..self }
    }

    /// What every key's name begins with. The default is `sluicegate`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Trusts the certificates in this PEM file instead of the system's.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// The most counters to keep in memory while Redis fails. See [`MemoryOptions::max_keys`].
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { fallback: self.fallback.max_keys(max_keys), ..self }
    }

    /// Names this region, and gives each other region's name and store URL. The usage of rules with
    /// `scope: global` is sent to them in the background.
    pub fn region(
        self,
        name: impl Into<String>,
        peers: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        Self { region: name.into(), peers: peers.into_iter().collect(), ..self }
    }

    /// Leaves this process out of the count of instances, as suits a tool that serves no traffic.
    pub fn uncounted(self) -> Self {
        Self { counted: false, ..self }
    }

    /// Decides on this clock instead of Redis's, for tests. Keys still expire in real time, at
    /// least ten seconds after this clock says that they may.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { fallback: self.fallback.clock(clock.clone()), clock: Some(clock), ..self }
    }

    /// Connects, and starts the store's tasks on the current Tokio runtime.
    ///
    /// ```text
    /// redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]
    /// redis[s]+cluster://[[USER]:PASSWORD@]HOST:PORT,...
    /// redis[s]+sentinel://[[USER]:PASSWORD@]HOST:PORT,.../NAME[/DATABASE]
    /// ```
    ///
    /// Wrong settings are an error. A server that is merely absent is not: the failure policy
    /// decides until it comes.
    pub async fn connect(self, url: &str) -> Result<RedisStore, StoreError> {
        if self.prefix.contains(['{', '}']) {
            return Err(StoreError::Prefix);
        }
        let router = self.router(url.parse()?, self.timeout, self.other_regions(url)?)?;
        let mut routers = router.peers.iter().map(|peer| &peer.router).chain([&router]);
        if self.ca_file.is_some() && !routers.any(|router| router.url.tls) {
            return Err(StoreError::Url("a CA file is given, so the URL must be rediss".into()));
        }
        router.instances.store(self.instances, Relaxed);
        let fallback = Fallback { counters: self.fallback.build() };
        let shared = Arc::new(Shared { router: router.clone(), fallback, board: Board::shared() });
        let store = RedisStore(Arc::new(Handle(shared.clone())));

        find_nodes(&router);
        tokio::spawn(shared.clone().report_credit());
        for peer in &router.peers {
            find_nodes(&peer.router);
            Tag::all().for_each(|tag| drop(tokio::spawn(peer.clone().carry(router.clone(), tag))));
        }
        let _ = timeout(2 * router.dialer.patience(), first_contact(&router)).await;
        if let Some(problem) = router.health.misconfiguration().filter(|_| !router.is_healthy()) {
            return Err(StoreError::Rejected(problem));
        }

        let (caught_up, catching_up) = oneshot::channel();
        let instance = self.counted.then(rand::random);
        tokio::spawn(Heartbeat::new(shared, instance).run(caught_up));
        if router.is_healthy() {
            let _ = timeout(router.dialer.patience(), catching_up).await;
        }
        Ok(store)
    }

    fn router(
        &self,
        url: StoreUrl,
        timeout: Duration,
        peers: Vec<Arc<Peer>>,
    ) -> Result<Arc<Router>, StoreError> {
        let dialer = Dialer::new(url.tls, self.ca_file.as_deref(), timeout)?;
        let (layout, clock) = (Layout::new(&self.prefix), Clock::new(self.clock.clone()));
        Ok(Arc::new(Router::new(url, dialer, layout, clock, timeout, peers)))
    }

    fn other_regions(&self, home: &str) -> Result<Vec<Arc<Peer>>, StoreError> {
        let mut seen = vec![(&*self.region, home.parse::<StoreUrl>()?.place())];
        let mut peers = Vec::new();
        for (name, url) in &self.peers {
            let mistake = |cause: String| StoreError::Peer { name: name.clone(), cause };
            let url: StoreUrl = url.parse().map_err(|error| mistake(format!("{error}")))?;
            if let Some((other, _)) =
                seen.iter().find(|other| other.0 == name || other.1 == url.place())
            {
                return Err(mistake(format!(
                    "it has the same name or store as the region {other:?}"
                )));
            }
            seen.push((name, url.place()));
            let router = self.router(url, self.timeout.max(PEER_TIMEOUT), Vec::new())?;
            peers.push(Arc::new(Peer::new(name.clone(), self.region.clone(), router)));
        }
        Ok(peers)
    }
}

fn find_nodes(router: &Arc<Router>) {
    match router.url.topology.clone() {
        Topology::Single => Tag::all().for_each(|tag| router.route(tag, &router.url.addresses[0])),
        Topology::Cluster => drop(tokio::spawn(cluster::follow(router.clone()))),
        Topology::Sentinel { name, login } => {
            tokio::spawn(sentinel::follow(router.clone(), name, login));
        }
    }
}

/// Waits until every node has been tried, or every address in the URL has failed to name one.
async fn first_contact(router: &Router) {
    let health = &router.health;
    loop {
        let nodes = router.nodes();
        let tried = match nodes.is_empty() {
            true => router.url.addresses.iter().all(|seed| health.problem(seed).is_some()),
            false => nodes.iter().all(|node| health.has_tried(&node.address)),
        };
        if tried {
            return;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
