//! What an outage costs, with the default settings.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use testkit::{Redis, Sentinels, Sluicegate, eventually};

use super::service::serve;
use crate::report::{self, Target};

const LIMIT: u32 = 1_000_000_000;
const RULES: &str =
    "rules: [{ name: api, key: user, algorithm: fixed-window, limit: 1000000000/year }]";

pub(super) fn all() {
    pause();
    let servers = Sentinels::start();
    failover("an ordered failover", &servers.url(), || servers.fail_over());
    let mut servers = Sentinels::start();
    failover("the primary's death", &servers.url(), || servers.primary.kill());
}

fn is_exact(service: &Sluicegate) -> bool {
    service.check(r#"{"user":"a"}"#).body.contains(r#""degraded":false"#)
}

fn pause() {
    let redis = Redis::start();
    let service = serve(&redis.url(), RULES);
    redis.process().signal("STOP");
    let start = Instant::now();
    assert!((0..200).all(|_| !is_exact(&service)));
    let millis = start.elapsed().as_secs_f64() * 1e3;
    report::row("200 checks in a row with Redis paused", "ms", millis, None, Target::AtMost(1e3));

    thread::sleep(Duration::from_secs(2));
    redis.process().signal("CONT");
    let millis = eventually("Redis decides", || is_exact(&service)).as_secs_f64() * 1e3;
    report::row(
        "Until it is exact again after its return",
        "ms",
        millis,
        None,
        Target::AtMost(2e3),
    );
}

/// Charges a counter a thousand times a second throughout, then compares it with what was confirmed.
fn failover(what: &str, url: &str, fault: impl FnOnce() + Send) {
    let (service, over) = (serve(url, RULES), AtomicBool::new(false));
    let (mut confirmed, mut degraded) = (0, 0);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_secs(1));
            fault();
            thread::sleep(Duration::from_secs(5));
            over.store(true, Relaxed);
        });
        let start = Instant::now();
        for number in (0..60_000).take_while(|_| !over.load(Relaxed)) {
            let due = start + Duration::from_millis(number);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            *(if is_exact(&service) { &mut confirmed } else { &mut degraded }) += 1;
        }
    });
    let peek = service.post("/v1/check", r#"{"attributes":{"user":"a"},"cost":0}"#);
    let remaining = peek.header("x-ratelimit-remaining").and_then(|left| left.parse::<u32>().ok());
    let forgotten = f64::from(confirmed) - f64::from(LIMIT - remaining.expect("a figure"));
    let row = |kind, count| {
        report::row(&format!("{kind} in {what}, at 1k/s"), "checks", count, None, Target::None);
    };
    row("Forgotten", forgotten.max(0.0));
    row("Degraded", degraded.into());
}
