use futures_util::future::join_all;
use sluicegate::{Limiter, Store};
use testkit::Redis;

use crate::support::{Setting, another_instance, get, on_redis, rule, rules, seconds};

on_each_store!(
    a_refused_request_uses_up_nothing_anywhere,
    refusals_never_starve_a_client,
    a_shadow_rule_counts_and_never_shows,
    requests_and_tokens_are_taken_together_or_not_at_all,
    a_reload_refills_nothing,
    simultaneous_requests_get_exactly_the_limit,
);

async fn a_refused_request_uses_up_nothing_anywhere(setting: Setting<impl Store>) {
    let app = setting.app(rules(
        "rules: [{ name: user, key: header.user, limit: 2/min }, { name: all, key: [], limit: 5/min }]",
    ));
    for (user, sent, passing) in [("a", 6, 2), ("b", 2, 2), ("c", 2, 1)] {
        assert_eq!(app.passing(sent, get("/").header("user", user)).await, passing);
    }
    let counts: Vec<_> =
        app.limiter.counts().iter().map(|c| (c.rule, c.allowed, c.denied)).collect();
    assert_eq!(counts, [("user", 5, 4), ("all", 5, 1)]);
}

async fn refusals_never_starve_a_client(setting: Setting<impl Store>) {
    let app = setting.app(rules("rules: []"));
    for algorithm in sluicegate::Algorithm::ALL {
        app.limiter.reload(rule(&format!("algorithm: {algorithm}, key: [], limit: 10/min")));
        for minute in 0..3 {
            let mut passed = 0;
            for _ in 0..15 {
                passed +=
                    u32::from(app.limiter.check_async([("", ""); 0], 1).unwrap().await.allowed());
                app.clock.advance(seconds(4));
            }
            assert!(passed >= 9, "{algorithm} passed {passed} in minute {minute}");
        }
    }
}

async fn a_shadow_rule_counts_and_never_shows(setting: Setting<impl Store>) {
    let app = setting.app(rule("key: header.k, limit: 2/min, mode: shadow"));
    assert_eq!(app.passing(10, get("/")).await, 10);
    let counts = app.limiter.counts()[0];
    assert_eq!((counts.allowed, counts.denied, counts.shadow_denied), (2, 0, 8));

    let ambiguous = app.send(get("/").header("k", "a").header("k", "b")).await;
    assert_eq!(ambiguous.status(), 200);
    assert!(!ambiguous.headers().contains_key("ratelimit"));
    assert_eq!(app.limiter.counts()[0].shadow_denied, 9);
}

async fn requests_and_tokens_are_taken_together_or_not_at_all(setting: Setting<impl Store>) {
    let app = setting.app(rules(
        "rules: [{ name: requests, key: user, limit: 50/min },
                 { name: tokens, key: user, limit: 40000/min, cost: tokens }]",
    ));
    let check = async |tokens, cost| {
        app.limiter.check_async([("user", 1), ("tokens", tokens)], cost).unwrap().await
    };
    assert_eq!(check(2_000, 1).await.remaining(), Some(49));
    let refused = check(38_001, 1).await;
    assert_eq!((refused.allowed(), refused.rule()), (false, Some("tokens")));
    assert_eq!(check(1, 0).await.remaining(), Some(49));
    assert_eq!(check(18_995, 2).await.remaining(), Some(10));
}

async fn a_reload_refills_nothing(setting: Setting<impl Store>) {
    let app = setting.app(rule("limit: 3/h"));
    assert_eq!(app.passing(9, get("/")).await, 3);
    app.limiter.reload(rule("limit: 5/h"));
    assert_eq!(app.passing(3, get("/")).await, 2);
    app.limiter.reload(rule("limit: 1/h"));
    let refusal = app.send(get("/")).await;
    assert_eq!(refusal.status(), 429);
    assert_eq!(refusal.headers()["x-ratelimit-remaining"], "0");
    assert_eq!(app.limiter.counts()[0].allowed, 5);
}

async fn passing_at_once(limiters: &[&Limiter<impl Store>]) -> usize {
    let start = |limiter: &&Limiter<_>| limiter.check_async([("ip", "192.0.2.1")], 1).unwrap();
    let decisions = join_all(limiters.iter().cycle().take(100).map(start)).await;
    decisions.iter().filter(|decision| decision.allowed()).count()
}

async fn simultaneous_requests_get_exactly_the_limit(setting: Setting<impl Store>) {
    assert_eq!(passing_at_once(&[&setting.app(rule("limit: 10/min")).limiter]).await, 10);
}

#[tokio::test]
async fn two_instances_admit_what_one_would() {
    let redis = Redis::start();
    let one = on_redis(&redis).await.app(rule("limit: 10/min"));
    let other = another_instance(&redis, one.clock.clone()).await.app(rule("limit: 10/min"));
    assert_eq!(passing_at_once(&[&one.limiter, &other.limiter]).await, 10);
}
