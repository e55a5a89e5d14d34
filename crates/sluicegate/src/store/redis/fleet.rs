//! The heartbeat through which instances count each other and share their notices and secret.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::oneshot, time::sleep};

use super::{
    Shared,
    address::Address,
    error::Fault,
    layout::Tag,
    link::Link,
    script::{FLEET, clock_argument},
};
use crate::store::{Counter, Family, board::Notice};

const BEAT_EVERY: Duration = Duration::from_millis(400);
/// Notices sent, and fetched, in one call.
const PAGE: usize = 500;
/// After an outage the others need this many beats to return, so a lower count is not believed.
const BEATS_TO_RETURN: u32 = 4;

/// A notice as the script lists it: its number, subject, value, and milliseconds left.
type News = (u64, Vec<u8>, u64, u64);

pub(super) struct Heartbeat {
    shared: Arc<Shared>,
    /// Empty for a process that only looks on.
    instance: String,
    link: Option<(Address, Link)>,
    seen: u64,
    steady_beats: u32,
}

impl Heartbeat {
    pub(super) fn new(shared: Arc<Shared>, instance: Option<u64>) -> Self {
        let instance = instance.map(|id| format!("@{id:016x}")).unwrap_or_default();
        Self { shared, instance, link: None, seen: 0, steady_beats: BEATS_TO_RETURN }
    }

    /// `caught_up` is dropped once this instance knows what the fleet does, or has failed to learn.
    pub(super) async fn run(mut self, caught_up: oneshot::Sender<()>) {
        let mut caught_up = Some(caught_up);
        let mut last_problem = String::new();
        while !self.shared.router.is_closed() {
            match self.beat().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(fault) => {
                    self.steady_beats = 0;
                    // Outages are reported for the node. This finds a missing permission.
                    let cause = fault.to_string();
                    if fault.is_misconfiguration() && cause != last_problem {
                        tracing::warn!(cause, "instances cannot count each other or share bans");
                        last_problem = cause;
                    }
                }
            }
            caught_up.take();
            sleep(BEAT_EVERY).await;
        }
    }

    /// Returns whether there is more to exchange.
    async fn beat(&mut self) -> Result<bool, Fault> {
        let Shared { router, board, fallback } = &*self.shared;
        let address = router.address_of(Tag::FLEET).ok_or(Fault::Closed)?;
        let (mut link, cached) = match self.link.take() {
            Some((same, link)) if same == address => (link, true),
            _ => (router.dialer.dial(&address, &router.url.login).await?, false),
        };

        let mut call = FLEET.call(cached, 3);
        for name in ["fleet", "notices", "order"] {
            call.arg(router.layout.named(Tag::FLEET, name));
        }
        call.arg(clock_argument(&router.clock)).arg(&self.instance).arg(&board.secret()[..]);
        call.arg(self.seen).arg(PAGE);
        let posted = board.unsent(PAGE);
        for (subject, notice) in &posted {
            let lasts = notice.until.saturating_sub(router.clock.now()).div_ceil(1_000);
            call.arg(&encode(subject)[..]).arg(notice.value).arg(lasts);
        }

        let answer = link.ask::<(u64, Vec<u8>, bool, Vec<News>)>(&call).await;
        let (others, secret, was_empty, news) = answer.inspect_err(|fault| {
            if let Fault::Redis(error) = fault
                && error.code() == Some("MOVED")
                && let Some(target) = address.redirect(error)
            {
                router.route(Tag::FLEET, &target);
            }
        })?;
        self.link = Some((address, link));
        board.mark_sent(&posted);
        board.adopt_secret(secret.try_into().map_err(|_| Fault::Garbled)?);
        if was_empty {
            // Redis has lost its data, and nobody has been here since.
            board.send_all_again();
        }
        let known = match self.steady_beats < BEATS_TO_RETURN {
            true => fallback.instances.load(Relaxed),
            false => 1,
        };
        fallback.instances.store(known.max(others + 1), Relaxed);
        self.steady_beats = self.steady_beats.saturating_add(1);

        let now = router.clock.now();
        for (number, subject, value, lasts) in &news {
            self.seen = *number;
            let notice = Notice { value: *value, until: now.saturating_add(lasts * 1_000) };
            board.receive(decode(subject).ok_or(Fault::Garbled)?, notice, now);
        }
        Ok(posted.len() == PAGE || news.len() == PAGE)
    }
}

fn encode(subject: &Counter) -> Vec<u8> {
    [subject.family.0, subject.digest[0], subject.digest[1]].map(u64::to_le_bytes).concat()
}

fn decode(bytes: &[u8]) -> Option<Counter> {
    let (&[family, field, place], []) = bytes.as_chunks() else { return None };
    let digest = [field, place].map(u64::from_le_bytes);
    Some(Counter { family: Family(u64::from_le_bytes(family)), digest })
}
