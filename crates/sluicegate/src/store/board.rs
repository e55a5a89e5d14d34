//! What every instance must know without asking the store: expiring notices, such as bans, and one
//! secret. A shared store copies them between instances in the background, within a second.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        OnceLock,
        atomic::{
            AtomicU64, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use parking_lot::RwLock;
use sluicegate_core::Micros;

use super::{Counter, Family};
use crate::clock::Clock;

/// The subjects of an operator's switches of rules, and of orders about clients. Both are part of
/// the stored format.
pub(crate) const SWITCHES: Family = Family(1);
pub(crate) const ORDERS: Family = Family(2);

/// A notice is never dropped early, so beyond this many, new ones are not taken.
const MOST_NOTICES: usize = 1_000_000;
const PRUNE_EVERY: Micros = 10_000_000;
/// Pruning or growing one holds up the decisions that look at it, so each is kept small.
const SHARDS: usize = 256;

/// A fact about a counter, good until a time on this instance's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Notice {
    /// Means what the poster says. 0 withdraws an earlier notice.
    pub value: u64,
    pub until: Micros,
}

/// One instance's copy.
pub struct Board {
    /// Made when the first notice arrives.
    shards: OnceLock<Box<[RwLock<Notices>; SHARDS]>>,
    count: AtomicUsize,
    has_fleet: bool,
    /// No notice holds beyond this time, so an empty board takes no lock.
    latest: AtomicU64,
    /// The same for orders alone, or 0 once they have all lapsed.
    latest_order: AtomicU64,
    switches_posted: AtomicU64,
    secret: RwLock<[u8; 32]>,
}

#[derive(Default)]
struct Notices {
    by_subject: HashMap<Counter, Notice, ahash::RandomState>,
    /// Posted here and not yet in the store, if there is a fleet to tell.
    unsent: HashSet<Counter, ahash::RandomState>,
    pruned: Micros,
}

impl Board {
    pub(crate) fn new() -> Self {
        let secret = RwLock::new(rand::random());
        let [latest, latest_order, switches_posted] = [0; 3].map(AtomicU64::new);
        let (shards, count) = Default::default();
        Self { shards, count, has_fleet: false, latest, latest_order, switches_posted, secret }
    }

    fn shard(&self, subject: &Counter) -> &RwLock<Notices> {
        let shards = self.shards.get_or_init(|| Box::new([(); SHARDS].map(|()| RwLock::default())));
        &shards[subject.digest[0] as usize % SHARDS]
    }

    /// Whether any notice may hold at `now`. If not, there is no need to work out a subject.
    #[inline]
    pub(crate) fn is_active(&self, now: Micros) -> bool {
        now < self.latest.load(Relaxed)
    }

    /// The time, if any order may hold. Without orders, the clock is not read.
    #[inline]
    pub(crate) fn has_orders(&self, clock: &Clock) -> Option<Micros> {
        let latest = Some(self.latest_order.load(Relaxed)).filter(|&latest| latest != 0)?;
        let now = clock.now();
        if now >= latest {
            let _ = self.latest_order.compare_exchange(latest, 0, Relaxed, Relaxed);
        }
        (now < latest).then_some(now)
    }

    /// Grows whenever a switch changes.
    #[inline]
    pub(crate) fn switches_posted(&self) -> u64 {
        self.switches_posted.load(Acquire)
    }

    /// The notice that holds for `subject`.
    #[inline]
    pub(crate) fn notice(&self, subject: &Counter, now: Micros) -> Option<Notice> {
        if !self.is_active(now) {
            return None;
        }
        let notice = *self.shard(subject).read().by_subject.get(subject)?;
        (notice.value != 0 && now < notice.until).then_some(notice)
    }

    /// Replaces the notice for `subject`, here at once and soon everywhere.
    pub(crate) fn post(&self, subject: Counter, mut notice: Notice, now: Micros) {
        let mut notices = self.shard(&subject).write();
        if notice.value == 0 {
            // A withdrawal must last as long as what it withdraws.
            notice.until = notices.by_subject.get(&subject).map_or(notice.until, |old| old.until);
        }
        if self.insert(&mut notices, subject, notice, now) && self.has_fleet {
            notices.unsent.insert(subject);
        }
    }

    /// Takes a notice from before a restart, unless the subject has one. It is not passed on.
    pub(crate) fn recall(&self, subject: Counter, notice: Notice, now: Micros) {
        let mut notices = self.shard(&subject).write();
        if !notices.by_subject.contains_key(&subject) {
            self.insert(&mut notices, subject, notice, now);
        }
    }

    /// Says whether there was room.
    fn insert(&self, notices: &mut Notices, subject: Counter, notice: Notice, now: Micros) -> bool {
        self.count.fetch_sub(notices.prune(now), Relaxed);
        // A flood of bans must not jam an operator's off switch.
        let fits = self.count.load(Relaxed) < MOST_NOTICES
            || matches!(subject.family, SWITCHES | ORDERS)
            || notices.by_subject.contains_key(&subject);
        if fits {
            let is_new = notices.by_subject.insert(subject, notice).is_none();
            self.count.fetch_add(is_new.into(), Relaxed);
            self.announce(subject, notice);
        }
        fits
    }

    fn announce(&self, subject: Counter, notice: Notice) {
        self.latest.fetch_max(notice.until, Relaxed);
        match subject.family {
            SWITCHES => _ = self.switches_posted.fetch_add(1, Release),
            ORDERS => _ = self.latest_order.fetch_max(notice.until, Relaxed),
            _ => {}
        }
    }

    /// Random bytes that all instances on one store have in common.
    pub(crate) fn secret(&self) -> [u8; 32] {
        *self.secret.read()
    }
}

#[cfg(feature = "redis")]
impl Board {
    /// A board that keeps track of what it has to tell the others.
    pub(super) fn shared() -> Self {
        Self { has_fleet: true, ..Self::new() }
    }

    fn shards_in_use(&self) -> impl Iterator<Item = &RwLock<Notices>> {
        self.shards.get().into_iter().flat_map(|shards| shards.iter())
    }

    pub(super) fn unsent(&self, most: usize) -> Vec<(Counter, Notice)> {
        let mut found = Vec::new();
        for notices in self.shards_in_use().map(RwLock::read) {
            let with_notice =
                |subject: &Counter| Some((*subject, *notices.by_subject.get(subject)?));
            found.extend(notices.unsent.iter().filter_map(with_notice).take(most - found.len()));
        }
        found
    }

    pub(super) fn mark_sent(&self, sent: &[(Counter, Notice)]) {
        for (subject, notice) in sent {
            let mut notices = self.shard(subject).write();
            if notices.by_subject.get(subject) == Some(notice) {
                notices.unsent.remove(subject);
            }
        }
    }

    pub(super) fn send_all_again(&self) {
        for mut notices in self.shards_in_use().map(RwLock::write) {
            notices.unsent = notices.by_subject.keys().copied().collect();
        }
    }

    /// Takes a notice from the store, unless a newer one from here is still on its way there.
    pub(super) fn receive(&self, subject: Counter, notice: Notice, now: Micros) {
        let mut notices = self.shard(&subject).write();
        if !notices.unsent.contains(&subject) {
            self.insert(&mut notices, subject, notice, now);
        }
    }

    pub(super) fn adopt_secret(&self, secret: [u8; 32]) {
        *self.secret.write() = secret;
    }
}

impl Notices {
    /// Drops the lapsed notices if that is due, and returns how many they were.
    fn prune(&mut self, now: Micros) -> usize {
        let Self { by_subject, unsent, pruned } = self;
        let before = by_subject.len();
        if now.abs_diff(*pruned) >= PRUNE_EVERY {
            by_subject.retain(|_, notice| now < notice.until);
            unsent.retain(|subject| by_subject.contains_key(subject));
            *pruned = now;
        }
        before - by_subject.len()
    }
}
