//! What approximate mode and global limits give up, and what they save.

use std::{
    thread,
    time::{Duration, Instant},
};

use testkit::{Redis, Relay, Sluicegate, eventually};

use super::service::{calls_per_hundred, checks, latency, serve, serve_with};
use crate::report::{self, Target, alternate};

const LIMIT: u32 = 1_000;
const SECONDS: u32 = 3;

#[derive(Clone, Copy, Debug)]
enum Spread {
    Even,
    /// Nine in ten go to one instance.
    Skewed,
    /// All in the first third of each second.
    Bursty,
}

pub(super) fn approximate() {
    let redis = Redis::start();
    let hot = |consistency| {
        let limit = "limit: 100000000/h";
        serve(
            &redis.url(),
            &format!(
                "rules: [{{ name: {consistency}, key: user, {limit}, consistency: {consistency} }}]"
            ),
        )
    };
    let (credit, exact) = (hot("approximate"), hot("exact"));
    let (load, exact_load) = (checks(&credit, 1), checks(&exact, 1));
    let calls = [&load, &exact_load].map(|load| calls_per_hundred(&redis, load));
    let work = "Store calls for 100 requests on a hot key, approximate";
    report::row(work, "calls", calls[0], Some(("exact", calls[1])), Target::AtMost(1.0));
    latency("Hot key, approximate", &load, "exact", &exact_load);
    drop((credit, exact));

    for algorithm in ["token-bucket", "fixed-window", "sliding-log", "sliding-counter"] {
        let rule = |mode| {
            format!(
                "{{ name: {mode}, key: {mode}, algorithm: {algorithm}, limit: {LIMIT}/s, consistency: {mode} }}"
            )
        };
        let rules = format!("rules: [{}, {}]", rule("approximate"), rule("exact"));
        let fleet = [(); 4].map(|()| serve(&redis.url(), &rules));
        let counted = |each: &Sluicegate| each.metric("sluicegate_instances") == Some(4);
        eventually("they have counted each other", || fleet.iter().all(counted));
        let errors = [Spread::Even, Spread::Skewed, Spread::Bursty].map(|spread| {
            let (mut approximate, mut exact) = (0.0, 0.0);
            offer(2 * LIMIT, spread, |number| {
                let skewed = matches!(spread, Spread::Skewed) && number % 10 > 0;
                let instance = &fleet[if skewed { 0 } else { fastrand::usize(..4) }];
                let passes =
                    |mode| instance.check(&format!(r#"{{"{mode}":"{spread:?}"}}"#)).status == 200;
                approximate += f64::from(passes("approximate"));
                exact += f64::from(passes("exact"));
            });
            (approximate / exact - 1.0).abs() * 100.0
        });
        let work = format!("Worst difference from exact mode, 4 instances, {algorithm}");
        report::row(&work, "%", errors.into_iter().fold(0.0, f64::max), None, Target::AtMost(5.0));
    }
}

/// Calls `send` so many times a second, with the number of the call.
fn offer(rate: u32, spread: Spread, mut send: impl FnMut(u32)) {
    let start = Instant::now();
    let span = Duration::from_secs(1) / if matches!(spread, Spread::Bursty) { 3 } else { 1 };
    for number in 0..rate * SECONDS {
        let due =
            start + Duration::from_secs((number / rate).into()) + span * (number % rate) / rate;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        send(number);
    }
}

pub(super) fn regions() {
    let rules = format!(
        "rules:
          - {{ name: slow, key: user, limit: 1000000/year, scope: global }}
          - {{ name: bucket, key: bucket, limit: {LIMIT}/s, scope: global }}
          - {{ name: window, key: window, limit: {LIMIT}/day, algorithm: fixed-window, scope: global }}"
    );
    let stores = [(); 3].map(|()| Redis::start());
    let links = [1, 0].map(|to| Relay::far_from(stores[to].port(), Duration::from_millis(100)));
    let [eu, us] = [(0, "eu", "us"), (1, "us", "eu")].map(|(index, name, other)| {
        let peer = format!("{other}=redis://127.0.0.1:{}", links[index].port());
        serve_with(&["--store", &stores[index].url(), "--region", name, "--peer", &peer], &rules)
    });

    let mut user = 0;
    let [lag] = alternate([&mut || {
        user += 1;
        thread::sleep(Duration::from_millis(fastrand::u64(300..500)));
        eu.check(&format!(r#"{{"user":{user}}}"#));
        let peek = format!(r#"{{"attributes":{{"user":{user}}},"cost":0}}"#);
        let arrived = || us.post("/v1/check", &peek).body.contains(r#""remaining":999999"#);
        eventually("the usage arrives", arrived).as_secs_f64() * 1e3
    }]);
    report::row("Until usage counts in a region 100 ms away", "ms", lag, None, Target::AtMost(2e3));

    for (key, exactly) in [("bucket", LIMIT * (SECONDS + 1)), ("window", LIMIT)] {
        let mut passed = 0.0;
        offer(2 * LIMIT, Spread::Even, |number| {
            let region = if number % 2 == 0 { &eu } else { &us };
            passed += f64::from(region.check(&format!(r#"{{"{key}":"a"}}"#)).status == 200);
        });
        let work = format!("Admitted under a global {key} limit, 2 regions");
        report::row(&work, "requests", passed, Some(("one region", exactly.into())), Target::None);
    }

    let alone = serve(&stores[2].url(), &rules.replace("global", "region"));
    let (load, load_alone) = (checks(&eu, 1_000), checks(&alone, 1_000));
    latency("Global rule, peer 100 ms away", &load, "one region", &load_alone);
    stores[1].process().signal("STOP");
    latency("Global rule, peer frozen", &load, "one region", &load_alone);
}
