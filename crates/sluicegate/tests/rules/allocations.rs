//! What a known client's decision may allocate. Unlike a time, this is the same on every machine.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, future::ok};
use http::{Request, Response};
use http_body_util::Empty;
use sluicegate::{
    Algorithm, KeyedLimiter, Limiter, ManualClock, MemoryStore, Quota, Rules, http::RateLimitLayer,
};
use tower::{Layer, Service, service_fn};

const CHECKS: u64 = 1_000;

/// The allocations of so many checks, twice as fast as a limit of `count` a second lets them pass.
fn allocations(clock: &ManualClock, count: u32, mut check: impl FnMut() -> bool) -> u64 {
    let mut run = || {
        let passes = |_: &u64| {
            clock.advance(Duration::from_millis(500) / count);
            check()
        };
        (0..CHECKS).filter(passes).count() as u64
    };
    (0..3).for_each(|_| _ = run());
    let mut passed = 0;
    let allocations = allocation_counter::measure(|| passed = run()).count_total;
    assert!((1..CHECKS).contains(&passed), "some checks must pass and some must not");
    allocations
}

fn store() -> (MemoryStore, ManualClock) {
    let clock = ManualClock::new(std::time::UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    (MemoryStore::options().clock(clock.clone()).build(), clock)
}

fn limiter(algorithm: Algorithm) -> (Limiter, ManualClock) {
    let rules = format!(
        "rules:
          - {{ name: all, key: [], limit: 1000/s }}
          - {{ name: api, match: {{ path: /api/** }}, algorithm: {algorithm}, limit: 20/s }}"
    );
    let (store, clock) = store();
    (Limiter::with_store(Rules::parse(&rules).unwrap(), store), clock)
}

#[test]
fn a_keyed_check_allocates_nothing() {
    for algorithm in Algorithm::ALL {
        for count in [2, 20, 500] {
            let quota = Quota::parse(algorithm, &format!("{count}/s")).unwrap();
            let (store, clock) = store();
            let limiter =
                KeyedLimiter::with_store("a", quota.with_queue(5).unwrap_or(quota), store);
            assert_eq!(allocations(&clock, count, || limiter.check("a").allowed()), 0, "{quota}");
        }
    }
}

#[test]
fn a_check_through_rules_allocates_nothing() {
    for algorithm in Algorithm::ALL {
        let (limiter, clock) = limiter(algorithm);
        let request = [("ip", "2001:db8::1"), ("path", "/API/items?page=2")];
        let check = || limiter.check(request).unwrap().allowed();
        assert_eq!(allocations(&clock, 20, check), 0, "{algorithm}");
    }
}

#[test]
fn nor_does_one_through_overrides_and_parameters() {
    let limiter = Limiter::new(crate::support::rules(
        "
unless: { path: /healthz }
rules:
  - { name: ip, limit: 1000/min }
  - { name: all, key: [], limit: 1000/s }
  - name: api
    match: { path: '/api/{version}/**', method: GET }
    key: [header.x-api-key, param.version, query.q]
    limit: 1000/min
    overrides: [{ match: { tier: pro }, limit: 2000/min }, { match: { path: /**/export }, cost: 5 }]
",
    ));
    let request = [
        ("ip", "2001:db8::1"),
        ("method", "GET"),
        ("path", "/API/v1//export?q=x"),
        ("header.x-api-key", "k"),
        ("tier", "pro"),
    ];
    let check = || assert!(limiter.check(request).unwrap().allowed());
    check();
    assert_eq!(allocation_counter::measure(check).count_total, 0);
    assert_eq!(limiter.counts()[2].allowed, 2);
}

/// The two are the response's map of headers. Their values share a buffer with many others.
#[test]
fn the_layer_allocates_twice_for_a_request() {
    let (limiter, clock) = limiter(Algorithm::TokenBucket);
    let app = service_fn(|_| ok::<_, Infallible>(Response::new(Empty::<Bytes>::new())));
    let mut service = RateLimitLayer::new(limiter).peer([192, 0, 2, 1].into()).layer(app);
    let check = || {
        let mut request = Request::new(Empty::<Bytes>::new());
        *request.uri_mut() = http::Uri::from_static("/api/items");
        service.call(request).now_or_never().unwrap().unwrap().status() == 200
    };
    let allocations = allocations(&clock, 20, check);
    assert!(allocations <= CHECKS * 21 / 10, "{allocations}");
}
