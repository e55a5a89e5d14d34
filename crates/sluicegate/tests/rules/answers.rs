//! Headers, refusals and held requests.

use std::time::Duration;

use futures_util::future::join_all;
use http::Response;
use serde_json::Value;
use testkit::Redis;
use tokio::time::Instant;

use crate::support::{get, in_memory, on_redis, rule, seconds};

fn header<'a, B>(response: &'a Response<B>, name: &str) -> &'a str {
    assert!(response.headers().get_all(name).iter().count() <= 1, "{name} has several lines");
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

#[tokio::test]
async fn every_answer_says_where_the_client_stands() {
    let app = in_memory().app(rule("match: { path: /api }, limit: 2/min"));
    let allowed = app.send(get("/api")).await;
    let names = [
        "ratelimit",
        "ratelimit-policy",
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "x-ratelimit-reset",
        "retry-after",
    ];
    assert_eq!(
        names.map(|name| header(&allowed, name)),
        [r#""r";r=1;t=30"#, r#""r";q=2;w=60"#, "2", "1", "30", ""]
    );
    assert_eq!(app.status(get("/api")).await, 200);

    let refused = app.send(get("/api")).await;
    assert_eq!(
        names.map(|name| header(&refused, name)),
        [r#""r";r=0;t=30"#, r#""r";q=2;w=60"#, "2", "0", "60", "30"]
    );
    assert_eq!(header(&refused, "content-type"), "application/problem+json");
    let problem: Value = serde_json::from_slice(refused.body()).unwrap();
    assert_eq!(problem["type"], "https://iana.org/assignments/http-problem-types#quota-exceeded");
    assert_eq!((&problem["status"], &problem["violated-policies"][0]), (&429.into(), &"r".into()));
    assert_eq!(header(&app.send(get("/other")).await, "ratelimit"), "");
}

#[tokio::test]
async fn retry_after_is_never_zero_and_waiting_it_out_is_enough() {
    let app = in_memory().app(rule("limit: 4/s, burst: 1"));
    assert_eq!(app.status(get("/")).await, 200);
    assert_eq!(header(&app.send(get("/")).await, "retry-after"), "1");
    app.clock.advance(seconds(1));
    assert_eq!(app.status(get("/")).await, 200);
}

#[tokio::test]
async fn what_can_never_pass_gets_a_reason_and_no_retry_after() {
    for (fields, reason) in
        [("limit: 0/min", "the limit is 0"), ("limit: 5/min, cost: 6", "a cost of 6")]
    {
        let refused = in_memory().app(rule(fields)).send(get("/")).await;
        assert_eq!((refused.status().as_u16(), header(&refused, "retry-after")), (429, ""));
        let problem: Value = serde_json::from_slice(refused.body()).unwrap();
        assert!(problem["detail"].as_str().unwrap().contains(reason));
    }
}

#[tokio::test]
async fn an_upstreams_figures_are_tightened_but_never_loosened() {
    let app = in_memory().app(rule("limit: 10/100ms"));
    let upstream = |remaining| {
        let call = get("/")
            .header("reply-x-ratelimit-remaining", remaining)
            .header("reply-x-ratelimit-limit", "500");
        call.header("reply-ratelimit", "\"a\";r=3").header("reply-ratelimit", "\"b\";r=4")
    };
    for (theirs, expected) in [("3", ["500", "3"]), ("400", ["10", "8"])] {
        let response = app.send(upstream(theirs)).await;
        assert_eq!(
            ["x-ratelimit-limit", "x-ratelimit-remaining"].map(|name| header(&response, name)),
            expected
        );
        let list: sfv::List = sfv::Parser::new(header(&response, "ratelimit")).parse().unwrap();
        assert_eq!(list.len(), 3);
        assert_eq!(header(&response, "ratelimit-policy"), r#""r";q=100;w=1"#);
    }
}

#[tokio::test]
async fn the_set_of_headers_is_a_setting() {
    let sent = async |set: &str| {
        in_memory()
            .app(rule("limit: 1/min"))
            .with(|layer| layer.headers(set.parse().unwrap()))
            .send(get("/"))
            .await
    };
    assert_eq!(sent("none").await.headers().len(), 1);
    assert_eq!(header(&sent("ietf").await, "x-ratelimit-limit"), "");
    let epoch = sent("x-ratelimit-epoch").await;
    assert_eq!(header(&epoch, "ratelimit"), "");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!((now..=now + 61).contains(&header(&epoch, "x-ratelimit-reset").parse().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_leaky_bucket_releases_evenly() {
    let (app, start) =
        (in_memory().app(rule("algorithm: leaky-bucket, limit: 10/s, queue: 3")), Instant::now());
    let timed = async |()| (app.status(get("/")).await, start.elapsed().as_millis());
    assert_eq!(
        join_all([(); 5].map(timed)).await,
        [(200, 0), (200, 100), (200, 200), (200, 300), (429, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn only_so_many_requests_wait_and_only_so_long() {
    let leaky = || in_memory().app(rule("algorithm: leaky-bucket, limit: 10/s, queue: 9"));
    let app = leaky().with(|layer| layer.max_waiting(2));
    let calls = [get("/"), get("/"), get("/"), get("/"), get("/").by("192.0.2.2")];
    assert_eq!(join_all(calls.map(|call| app.status(call))).await, [200, 200, 200, 429, 200]);
    assert_eq!(header(&app.send(get("/")).await, "x-ratelimit-remaining"), "6");

    let app = leaky().with(|layer| layer.max_delay(Duration::from_millis(150)));
    assert_eq!(join_all([(); 3].map(|()| app.status(get("/")))).await, [200, 200, 429]);
}

#[tokio::test]
async fn each_rule_has_its_own_failure_policy() {
    let mut redis = Redis::start();
    let app = on_redis(&redis).await.app(rule("limit: 1/min, on_failure: deny"));
    redis.kill();
    let refused = app.send(get("/")).await;
    assert_eq!((refused.status().as_u16(), header(&refused, "retry-after")), (503, "1"));
    assert_eq!(serde_json::from_slice::<Value>(refused.body()).unwrap()["status"], 503);
    app.limiter.reload(rule("limit: 1/min, on_failure: allow"));
    assert_eq!(app.passing(3, get("/")).await, 3);
    app.limiter.reload(rule("limit: 1/min"));
    assert_eq!(app.passing(3, get("/")).await, 1);
}
