//! What every instance must know without asking the store: expiring notices, such as bans, and one
//! secret. A shared store copies them between instances in the background, within a second.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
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

/// A fact about a counter, good until a time on this instance's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Notice {
    /// Means what the poster says. 0 withdraws an earlier notice.
    pub value: u64,
    pub until: Micros,
}

/// One instance's copy.
pub struct Board {
    notices: RwLock<Notices>,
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
    /// Posted here and not yet in the store. `None` if there is no fleet to tell.
    unsent: Option<HashSet<Counter, ahash::RandomState>>,
    pruned: Micros,
}

impl Board {
    pub(crate) fn new() -> Self {
        let secret = RwLock::new(rand::random());
        let [latest, latest_order, switches_posted] = [0; 3].map(AtomicU64::new);
        Self { notices: RwLock::default(), latest, latest_order, switches_posted, secret }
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
        let notice = *self.notices.read().by_subject.get(subject)?;
        (notice.value != 0 && now < notice.until).then_some(notice)
    }

    /// Replaces the notice for `subject`, here at once and soon everywhere.
    pub(crate) fn post(&self, subject: Counter, mut notice: Notice, now: Micros) {
        let mut notices = self.notices.write();
        if notice.value == 0 {
            // A withdrawal must last as long as what it withdraws.
            notice.until = notices.by_subject.get(&subject).map_or(notice.until, |old| old.until);
        }
        if notices.insert(subject, notice, now) {
            notices.unsent.as_mut().map(|unsent| unsent.insert(subject));
            self.announce(subject, notice);
        }
    }

    /// Takes a notice from before a restart, unless the subject has one. It is not passed on.
    pub(crate) fn recall(&self, subject: Counter, notice: Notice, now: Micros) {
        let mut notices = self.notices.write();
        if !notices.by_subject.contains_key(&subject) && notices.insert(subject, notice, now) {
            self.announce(subject, notice);
        }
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
        let board = Self::new();
        board.notices.write().unsent = Some(HashSet::default());
        board
    }

    pub(super) fn unsent(&self, most: usize) -> Vec<(Counter, Notice)> {
        let notices = self.notices.read();
        let with_notice = |subject: &Counter| Some((*subject, *notices.by_subject.get(subject)?));
        notices.unsent.iter().flatten().filter_map(with_notice).take(most).collect()
    }

    pub(super) fn mark_sent(&self, sent: &[(Counter, Notice)]) {
        let Notices { by_subject, unsent, .. } = &mut *self.notices.write();
        for (subject, notice) in sent {
            if by_subject.get(subject) == Some(notice) {
                unsent.as_mut().map(|unsent| unsent.remove(subject));
            }
        }
    }

    pub(super) fn send_all_again(&self) {
        let mut notices = self.notices.write();
        notices.unsent = Some(notices.by_subject.keys().copied().collect());
    }

    /// Takes a notice from the store, unless a newer one from here is still on its way there.
    pub(super) fn receive(&self, subject: Counter, notice: Notice, now: Micros) {
        let mut notices = self.notices.write();
        if !notices.unsent.as_ref().is_some_and(|unsent| unsent.contains(&subject)) {
            notices.insert(subject, notice, now);
            self.announce(subject, notice);
        }
    }

    pub(super) fn adopt_secret(&self, secret: [u8; 32]) {
        *self.secret.write() = secret;
    }
}

impl Notices {
    fn insert(&mut self, subject: Counter, notice: Notice, now: Micros) -> bool {
        let Self { by_subject, unsent, pruned } = self;
        if now.abs_diff(*pruned) >= PRUNE_EVERY {
            by_subject.retain(|_, notice| now < notice.until);
            unsent.iter_mut().for_each(|unsent| unsent.retain(|s| by_subject.contains_key(s)));
            *pruned = now;
        }
        // A flood of bans must not jam an operator's off switch.
        let fits = by_subject.len() < MOST_NOTICES
            || matches!(subject.family, SWITCHES | ORDERS)
            || by_subject.contains_key(&subject);
        if fits {
            by_subject.insert(subject, notice);
        }
        fits
    }
}
