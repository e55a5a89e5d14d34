//! The heartbeat through which instances count each other and share their notices and secret.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::oneshot, time::sleep};

use super::{
    Shared,
    job::Errand,
    layout::Tag,
    script::{FLEET, clock_argument},
};
use crate::store::{Counter, board::Notice};

const BEAT_EVERY: Duration = Duration::from_millis(400);
/// Notices sent, and fetched, in one call.
const PAGE: usize = 128;
/// If a call clears out more lapsed notices than this, many more are left.
const MANY_LAPSED: usize = 32;
/// After an outage the others need this many beats to return, so a lower count is not believed.
const BEATS_TO_RETURN: u32 = 4;

/// A notice as the script lists it: its number, subject, value, and milliseconds left.
type News = (u64, Vec<u8>, u64, u64);

pub(super) struct Heartbeat {
    shared: Arc<Shared>,
    /// Empty for a process that only looks on.
    instance: String,
    seen: u64,
    steady_beats: u32,
}

impl Heartbeat {
    pub(super) fn new(shared: Arc<Shared>, instance: Option<u64>) -> Self {
        let instance = instance.map(|id| format!("{id:016x}")).unwrap_or_default();
        Self { shared, instance, seen: 0, steady_beats: BEATS_TO_RETURN }
    }

    /// `caught_up` is dropped once this instance knows what the fleet does, or has failed to learn.
    pub(super) async fn run(mut self, caught_up: oneshot::Sender<()>) {
        let mut caught_up = Some(caught_up);
        while !self.shared.router.is_closed() {
            match self.beat().await {
                Some(true) => continue,
                Some(false) => {}
                None => self.steady_beats = 0,
            }
            caught_up.take();
            sleep(BEAT_EVERY).await;
        }
    }

    /// Returns whether there is more to exchange, or `None` if the store failed.
    async fn beat(&mut self) -> Option<bool> {
        let Shared { router, board, .. } = &*self.shared;
        let mut keys = vec![router.layout.format(Tag::FLEET)];
        keys.extend(["fleet", "notices", "order"].map(|key| router.layout.named(Tag::FLEET, key)));
        let mut call = Errand::new(&FLEET, Tag::FLEET, keys);
        call.arg(clock_argument(&router.clock)).arg(&self.instance).arg(&board.secret()[..]);
        call.arg(self.seen).arg(PAGE);
        let posted = board.unsent(PAGE);
        for (subject, notice) in &posted {
            let lasts = notice.until.saturating_sub(router.clock.now()).div_ceil(1_000);
            call.arg(subject.to_bytes()).arg(notice.value).arg(lasts);
        }

        let (others, secret, was_empty, cleared, news) =
            router.run::<(u64, Vec<u8>, bool, usize, Vec<News>)>(call).await?;
        board.mark_sent(&posted);
        board.adopt_secret(secret.try_into().ok()?);
        if was_empty {
            // Redis has lost its data, and nobody has been here since.
            board.send_all_again();
        }
        let known = match self.steady_beats < BEATS_TO_RETURN {
            true => router.instances.load(Relaxed),
            false => 1,
        };
        router.instances.store(known.max(others + 1), Relaxed);
        self.steady_beats = self.steady_beats.saturating_add(1);

        let now = router.clock.now();
        for (number, subject, value, lasts) in &news {
            self.seen = *number;
            let notice = Notice { value: *value, until: now.saturating_add(lasts * 1_000) };
            board.receive(Counter::from_bytes(subject.as_array()?), notice, now);
        }
        Some(posted.len() == PAGE || news.len() == PAGE || cleared > MANY_LAPSED)
    }
}
