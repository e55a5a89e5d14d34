//! Carries the usage of global counters to the other regions, in the background.
//!
//! An instance adds what it has admitted to an outbox in its own region's Redis. Whichever instance
//! next finds a parcel there takes it to the other region, so none has to lead or to survive.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use sluicegate_core::Micros;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::{
    job::{Answer, Errand, Import, Work},
    layout::Tag,
    router::Router,
    script::{OUTBOX, clock_argument},
    usage::{self, Slice},
};

const PUBLISH_EVERY: Duration = Duration::from_millis(200);
/// Totals sent in one call.
const PAGE: usize = 512;
/// Totals that a lane holds while its own region's Redis fails.
const MOST_PENDING: usize = 4_096;

/// Another region, and what is on its way there.
pub(super) struct Peer {
    pub name: String,
    /// This region's name, as the other knows it.
    origin: String,
    pub router: Arc<Router>,
    lanes: [Lane; Tag::COUNT],
    /// Totals that found the backlog full.
    pub dropped: AtomicU64,
}

/// A script touches one slot, so each has its own outbox.
#[derive(Default)]
struct Lane {
    pending: Mutex<HashMap<Slice, i64, ahash::RandomState>>,
    lag_millis: AtomicU64,
}

/// What a visit to an outbox found.
pub(super) struct Visit {
    pub parcel: Option<Parcel>,
    backlog: u64,
}

pub(super) struct Parcel {
    pub number: u64,
    contents: Vec<u8>,
}

impl Peer {
    pub(super) fn new(name: String, origin: String, router: Arc<Router>) -> Self {
        let lanes = std::array::from_fn(|_| Lane::default());
        Self { name, origin, router, lanes, dropped: AtomicU64::new(0) }
    }

    pub(super) fn record(&self, tag: Tag, slice: Slice, units: i64) {
        let mut pending = self.lanes[tag.index()].pending.lock();
        if pending.len() < MOST_PENDING || pending.contains_key(&slice) {
            let total = pending.entry(slice).or_default();
            *total = total.saturating_add(units);
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// The age of the oldest usage that the region has not confirmed.
    pub(super) fn lag(&self) -> Duration {
        let lags = self.lanes.iter().map(|lane| lane.lag_millis.load(Relaxed));
        Duration::from_millis(lags.max().unwrap_or(0))
    }

    pub(super) async fn carry(self: Arc<Self>, home: Arc<Router>, tag: Tag) {
        let (lane, mut visited) = (&self.lanes[tag.index()], Instant::now());
        // The slots take turns, so that a decision never waits behind all their calls at once.
        let offset = PUBLISH_EVERY * tag.index() as u32 / Tag::COUNT as u32;
        let mut ticks = interval_at(visited + offset, PUBLISH_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while !home.is_closed() {
            ticks.tick().await;
            // With nothing to add, the instances take turns to look for what a dead one has left.
            let turn = PUBLISH_EVERY * 2 * home.instances.load(Relaxed).clamp(2, 1_000) as u32;
            let idle = lane.pending.lock().is_empty() && lane.lag_millis.load(Relaxed) == 0;
            if idle && visited.elapsed() < turn {
                continue;
            }
            visited = Instant::now();
            let (mut confirmed, mut can_carry) = (0, self.router.is_up(tag));
            while let Some(visit) = self.visit(&home, tag, confirmed, can_carry).await {
                match visit.parcel {
                    Some(parcel) if self.deliver(tag, &parcel, home.clock.now()).await => {
                        (confirmed, can_carry) = (parcel.number, visit.backlog > 0);
                    }
                    _ if lane.pending.lock().len() >= PAGE => {}
                    _ => break,
                }
            }
        }
        self.router.close();
    }

    /// Puts all that is pending in the outboxes.
    pub(super) async fn flush(&self, home: &Router) {
        for (tag, lane) in Tag::all().zip(&self.lanes) {
            while !lane.pending.lock().is_empty() && self.visit(home, tag, 0, false).await.is_some()
            {
            }
        }
    }

    /// Adds pending totals to the outbox, confirms a parcel, and takes the next if `can_carry`.
    /// Like any charge, totals whose fate is unknown are not sent again.
    pub(super) async fn visit(
        &self,
        home: &Router,
        tag: Tag,
        confirmed: u64,
        can_carry: bool,
    ) -> Option<Visit> {
        if !home.is_up(tag) {
            return None;
        }
        let lane = &self.lanes[tag.index()];
        let added: Vec<_> = lane.pending.lock().extract_if(|_, _| true).take(PAGE).collect();
        let lives = added.iter().map(|(slice, _)| slice.lapses().saturating_sub(home.clock.now()));
        let longest = lives.max().map_or(0, |life| (life / 1_000_000).min(u32::MAX.into()) + 10);

        let keys = ["outbox", "parcel"]
            .map(|kind| home.layout.named(tag, &format!("{kind}:{}", self.name)));
        let mut errand = Errand::new(&OUTBOX, tag, keys);
        errand.arg(clock_argument(&home.clock)).arg(confirmed).arg(can_carry).arg(longest);
        for (slice, units) in added {
            errand.arg(slice.to_field()).arg(units);
        }
        let (lag, backlog, dropped, number, contents) =
            home.run::<(u64, u64, u64, u64, _)>(errand).await?;
        lane.lag_millis.store(lag, Relaxed);
        self.dropped.fetch_add(dropped, Relaxed);
        Some(Visit { parcel: (number > 0).then_some(Parcel { number, contents }), backlog })
    }

    /// Says whether the other region has the parcel now.
    pub(super) async fn deliver(&self, tag: Tag, parcel: &Parcel, now: Micros) -> bool {
        let totals = usage::unpack(&parcel.contents).filter(|(slice, _)| slice.lapses() > now);
        let adjustments: Vec<_> = totals.map(|(slice, units)| slice.adjustment(units)).collect();
        if adjustments.is_empty() {
            return true;
        }
        let record = self.router.layout.named(tag, &format!("from:{}", self.origin));
        let import = Import { adjustments, record, number: parcel.number };
        matches!(self.router.submit(Work::Import(import)).await, Ok(Answer::Adjusted))
    }
}
