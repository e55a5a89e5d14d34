//! Who the client is, however it respells a request.

use std::{io, sync::Arc};

use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use sluicegate::{Attributes, Store, http::TrustedProxies};
use testkit::Redis;

use crate::support::{Call, Setting, call, get, in_memory, on_redis, rule, rules};

on_each_store!(
    a_forged_forwarding_header_gains_nothing,
    ports_do_not_make_clients,
    direct_peers_stay_apart_when_proxies_are_trusted,
    an_ipv6_network_is_one_client,
    leaving_out_the_key_lifts_no_limit,
    a_respelt_path_is_the_same_path,
    a_parameter_splits_a_counter_only_in_the_key,
    preflights_can_be_exempt_and_scripts_can_read_the_refusal,
);

fn proxies() -> TrustedProxies {
    "10.0.0.0/8".parse().unwrap()
}

fn forwarded(chain: &str) -> Call {
    get("/").by("10.0.0.1").header("x-forwarded-for", chain)
}

async fn a_forged_forwarding_header_gains_nothing(setting: Setting<impl Store>) {
    let app = setting.app(rule("limit: 2/min")).with(|layer| layer.trusted_proxies(proxies()));
    let direct = [1, 2, 3].map(|n| get("/").header("x-forwarded-for", &format!("203.0.113.{n}")));
    assert_eq!(app.statuses(direct).await, [200, 200, 429]);
    let proxied = [1, 2, 3].map(|n| forwarded(&format!("203.0.113.{n}, 198.51.100.7")));
    assert_eq!(app.statuses(proxied).await, [200, 200, 429]);
}

async fn ports_do_not_make_clients(setting: Setting<impl Store>) {
    let app = setting.app(rule("limit: 2/min")).with(|layer| layer.trusted_proxies(proxies()));
    let calls = ["192.0.2.1:1001", "192.0.2.1:1002", "192.0.2.1:1003", "192.0.2.2:1001"];
    assert_eq!(app.statuses(calls.map(forwarded)).await, [200, 200, 429, 200]);
}

async fn direct_peers_stay_apart_when_proxies_are_trusted(setting: Setting<impl Store>) {
    let app = setting.app(rule("limit: 1/min")).with(|layer| layer.trusted_proxies(proxies()));
    let peers =
        ["192.0.2.1", "192.0.2.2", "10.0.0.1", "10.0.0.2", "::ffff:192.0.2.3", "::ffff:192.0.2.1"];
    assert_eq!(
        app.statuses(peers.map(|peer| get("/").by(peer))).await,
        [200, 200, 200, 200, 200, 429]
    );
}

async fn an_ipv6_network_is_one_client(setting: Setting<impl Store>) {
    let app = setting.app(rule("limit: 2/min"));
    let calls = || {
        ["2001:db8::1", "2001:db8::2", "2001:db8::f:3", "2001:db8:0:1::1"]
            .map(|peer| get("/").by(peer))
    };
    assert_eq!(app.statuses(calls()).await, [200, 200, 429, 200]);
    app.limiter.reload(rules("{ ipv6_prefix: 48, rules: [{ name: wide, limit: 3/min }] }"));
    assert_eq!(app.statuses(calls()).await, [200, 200, 200, 429]);
}

async fn leaving_out_the_key_lifts_no_limit(setting: Setting<impl Store>) {
    let app = setting.app(rule("key: header.X-Api-Key, limit: 2/min"));
    let with_key = |key| get("/").header("x-api-key", key);
    assert_eq!(
        app.statuses([get("/"), with_key(""), get("/"), with_key(" ")]).await,
        [200, 200, 429, 429]
    );
    assert_eq!(app.statuses([with_key("192.0.2.1"), get("/").by("192.0.2.2")]).await, [200, 200]);
    assert_eq!(app.limiter.counts()[0].missing_key, 5);
}

async fn a_respelt_path_is_the_same_path(setting: Setting<impl Store>) {
    let app = setting.app(rule("match: { path: /login }, limit: 1/min"));
    assert_eq!(app.send(get("/x/../Login/?a=%41")).await.headers()["x-path"], "/x/../Login/?a=%41");
    for path in [
        "/login",
        "/login/",
        "//login",
        "/login?x=1",
        "/LOGIN",
        "/%6cogin",
        "/./login",
        "/../login",
        "/a/%2e%2E/login",
        "/a%2f..%2flogin",
        "/login;jsessionid=1",
        "/a/..;/login",
        "/%5clogin",
        "http://example.com/login",
        "/%EF%BD%8Cogin",
    ] {
        assert_eq!(app.status(get(path)).await, 429, "{path}");
    }
    assert_eq!(app.statuses(["/login2", "/login/x", "/x/login", "/"].map(get)).await, [200; 4]);
}

async fn a_parameter_splits_a_counter_only_in_the_key(setting: Setting<impl Store>) {
    let app = setting.app(rule("match: { path: '/items/{id}' }, limit: 1/min"));
    assert_eq!(
        app.statuses(["/items/7", "/items/8", "/items/a%2Fb"].map(get)).await,
        [200, 429, 429]
    );
    app.limiter.reload(rule("match: { path: '/items/{id}' }, key: [ip, param.id], limit: 1/min"));
    assert_eq!(
        app.statuses(["/items/7", "/items/8", "/items/%37/"].map(get)).await,
        [200, 200, 429]
    );
}

async fn preflights_can_be_exempt_and_scripts_can_read_the_refusal(setting: Setting<impl Store>) {
    let app = setting.app(rules("unless: { method: OPTIONS }\nrules: [{ name: r, limit: 2/min }]"));
    let from_page = |method| call(method, "/").header("origin", "https://app.example");
    let calls = ["OPTIONS", "GET", "OPTIONS", "GET", "OPTIONS"].map(from_page);
    assert_eq!(app.statuses(calls).await, [200; 5]);

    let refusal = app.send(from_page("GET")).await;
    assert_eq!(refusal.status(), 429);
    assert_eq!(refusal.headers()["access-control-allow-origin"], "https://app.example");
    assert!(
        refusal.headers()["access-control-expose-headers"]
            .to_str()
            .unwrap()
            .contains("retry-after")
    );
    assert!(!refusal.headers().contains_key("access-control-allow-credentials"));
    let same_site = app.send(from_page("GET").header("sec-fetch-site", "same-site")).await;
    assert_eq!(same_site.headers()["access-control-allow-credentials"], "true");
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_credential_is_in_no_key_answer_or_log_line_and_the_log_is_capped() {
    // Global, since which events are enabled is cached for the whole process.
    let log = Log::default();
    let writer = log.clone();
    tracing_subscriber::fmt().with_writer(move || writer.clone()).init();
    let redis = Redis::start();
    let app = on_redis(&redis)
        .await
        .app(rules("rules: [{ name: logged, key: [header.authorization, ip], limit: 1/min }]"));
    let request = get("/").header("authorization", "Bearer hunter2");
    assert_eq!(app.passing(40, request.clone()).await, 1);

    let log = String::from_utf8(log.0.lock().clone()).unwrap();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("\"logged\"")).collect();
    assert_eq!(lines.len(), 10);
    for part in
        ["ip=192.0.2.1", "header.authorization=#", "over 1/min", app.limiter.rules().version()]
    {
        assert!(lines[0].contains(part), "{part} in {}", lines[0]);
    }
    let dumps: Vec<Vec<u8>> =
        redis.keys().iter().map(|key| redis.query(&format!("DUMP {key}"))).collect();
    let stored = String::from_utf8_lossy(&dumps.concat()).into_owned();
    let explained = app
        .limiter
        .explain([("header.authorization", "Bearer hunter2"), ("ip", "::1")])
        .await
        .unwrap();
    let seen = format!(
        "{log} {:?} {stored} {:?} {explained} {:?}",
        redis.keys(),
        app.send(request).await,
        app.layer
    );
    assert!(!dumps.is_empty() && !seen.contains("hunter2"));
}

#[tokio::test]
async fn a_key_given_twice_is_refused_unless_both_agree() {
    let twice = |name, a, b| get("/").header(name, a).header(name, b);
    for (key, same, different) in [
        ("header.k", twice("k", "a", "a"), twice("k", "", "a")),
        ("query.k", get("/?k=a&%6b=%61"), get("/?k=a&k[]=b")),
        (
            "cookie.k",
            twice("cookie", "x=1; k=a", "k=\"%61\""),
            get("/").header("cookie", "k=a; k=b"),
        ),
        (
            "host",
            twice("host", "A.example:443", "a.example."),
            get("http://a.example/").header("host", "b.example"),
        ),
    ] {
        let app = in_memory().app(rule(&format!("key: {key}, limit: 1/min")));
        let refusal = app.send(different).await;
        assert_eq!(refusal.status(), 400, "{key}");
        assert!(str::from_utf8(refusal.body()).unwrap().contains(key));
        assert_eq!(app.statuses([same.clone(), same.by("192.0.2.9")]).await, [200, 429], "{key}");
    }
}

#[tokio::test]
async fn a_respelt_scheme_or_method_is_the_same_key() {
    let app = in_memory().app(rule("key: [method, header.authorization], limit: 1/min"));
    let calls =
        [("GET", "Bearer a"), ("GET", "bEARER   a"), ("HEAD", "Bearer a"), ("GET", "Bearer A")];
    let calls = calls.map(|(method, token)| call(method, "/").header("authorization", token));
    assert_eq!(app.statuses(calls).await, [200, 429, 429, 200]);
}

#[tokio::test]
async fn earlier_layers_add_attributes_and_no_peer_is_an_error() {
    let app = in_memory().app(rule("key: user, limit: 1/min"));
    let user = |id: u32| {
        let mut call = get("/");
        call.0.extensions_mut().insert(Attributes::new().with("user", id));
        call
    };
    assert_eq!(app.statuses([user(1), user(2), user(1)]).await, [200, 200, 429]);

    let mut nobody = get("/");
    nobody.0.extensions_mut().clear();
    assert_eq!(app.status(nobody.clone()).await, 500);
    assert_eq!(app.with(|layer| layer.peer([192, 0, 2, 1].into())).status(nobody).await, 200);
}

#[test]
fn the_client_is_the_nearest_address_that_is_not_trusted() {
    let client = |proxies: &TrustedProxies, name: &str, lines: &[&[u8]]| {
        let line = |line: &&[u8]| (name.parse().unwrap(), (*line).try_into().unwrap());
        let headers: HeaderMap = lines.iter().map(line).collect();
        proxies.client("::ffff:10.0.0.1".parse().unwrap(), &headers).to_string()
    };
    let cases: [(&[&[u8]], &str); 8] = [
        (&[b"1.1.1.1", b"2.2.2.2, 10.0.0.2", b"10.0.0.3"], "2.2.2.2"),
        (&[b"\xff junk, 2.2.2.2"], "2.2.2.2"),
        (&[b"1.1.1.1, unknown, 10.0.0.2"], "10.0.0.2"),
        (&[b"10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        (&[b"[2001:db8::1]:443"], "2001:db8::1"),
        (&[b"[2001:db8::1], ::ffff:10.0.0.2,"], "2001:db8::1"),
        (&[b"fe80::1%eth0"], "fe80::1"),
        (&[b""], "10.0.0.1"),
    ];
    for (lines, expected) in cases {
        assert_eq!(client(&proxies(), "x-forwarded-for", lines), expected);
    }
    let standard: &[&[u8]] =
        &[b"for=1.1.1.1, proto=https;For=\"[2001:db8::1]:80\";by=x", b"for=10.0.0.2"];
    assert_eq!(client(&proxies(), "forwarded", standard), "10.0.0.1");
    let configured = proxies().header(HeaderName::from_static("forwarded"));
    assert_eq!(client(&configured, "forwarded", standard), "2001:db8::1");
    assert_eq!(client(&configured, "forwarded", &[b"for=1.1.1.1, for=_hidden"]), "10.0.0.1");
    assert_eq!(client(&configured, "x-forwarded-for", &[b"1.1.1.1"]), "10.0.0.1");
    let two_hops = TrustedProxies::default().hops(2);
    assert_eq!(client(&two_hops, "x-forwarded-for", &[b"1.1.1.1, 2.2.2.2, 3.3.3.3"]), "2.2.2.2");
}
