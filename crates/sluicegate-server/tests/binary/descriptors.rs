//! Envoy's descriptors under a rules file, on both stores, asked through `/json`.

use serde_json::{Value, json};
use testkit::{Redis, Sluicegate, eventually};

use crate::support::serve;

/// Reads `key=value,key=value`, and adds any further fields.
pub(crate) fn descriptor(entries: &str, mut more: Value) -> Value {
    let entry = |(key, value)| json!({"key": key, "value": value});
    more["entries"] =
        entries.split(',').filter_map(|pair| pair.split_once('=')).map(entry).collect();
    more
}

pub(crate) fn plain(entries: &str) -> Value {
    descriptor(entries, json!({}))
}

/// The HTTP status, and then each descriptor's code and what remains of its limit, if it has one.
pub(crate) fn ask(service: &Sluicegate, domain: &str, descriptors: &[Value]) -> String {
    let answer =
        service.post("/json", &json!({"domain": domain, "descriptors": descriptors}).to_string());
    let status = |status: &Value| {
        let (code, left) = (status["code"].as_str().unwrap(), status["limitRemaining"].as_u64());
        match status["currentLimit"].is_object() {
            true => format!(" {code}:{}", left.unwrap_or(0)),
            false => format!(" {code}"),
        }
    };
    let json = answer.json();
    let statuses = json["statuses"].as_array().unwrap_or_else(|| panic!("{answer:?}"));
    answer.status.to_string() + &statuses.iter().map(status).collect::<String>()
}

fn on_both_stores(rules: &str, test: impl Fn(&Sluicegate)) {
    test(&serve(rules, &[]));
    let redis = Redis::start();
    test(&serve(rules, &["--store", &redis.url(), "--store-timeout=30s"]));
}

#[test]
fn a_call_is_all_or_nothing_with_a_status_for_each_descriptor() {
    let rules = "
rules:
  - { name: user, match: { domain: shop, user: '*' }, key: user, limit: 1/day }
  - { name: ip, limit: 5/day }
  - { name: trial, key: user, limit: 0/day, mode: shadow }";
    on_both_stores(rules, |service| {
        let call = ["other=1", "user=ann", "remote_address=192.0.2.1"].map(plain);
        assert_eq!(ask(service, "shop", &call), "200 OK OK:0 OK:4");
        assert_eq!(ask(service, "shop", &call), "429 OK OVER_LIMIT:0 OK:4");
        assert_eq!(ask(service, "blog", &call), "200 OK OK OK:3");
        let same_client =
            ["remote_address=192.0.2.1", "remote_address=192.0.2.1,path=/"].map(plain);
        assert_eq!(ask(service, "shop", &same_client), "200 OK:2 OK:2");
    });
}

#[test]
fn a_descriptors_own_cost_is_charged_into_debt_and_can_be_refunded() {
    for algorithm in ["token-bucket", "fixed-window", "sliding-log", "sliding-counter"] {
        let rules =
            format!("rules: [{{ name: t, key: user, limit: 100/365day, algorithm: {algorithm} }}]");
        on_both_stores(&rules, |service| {
            let send = |more| ask(service, "llm", &[descriptor("user=ann", more)]);
            let refund = |hits| send(json!({"hitsAddend": hits, "isNegativeHits": true}));
            assert_eq!(refund(50), "200 OK:100", "{algorithm}: a refund creates no quota");
            assert_eq!(send(json!({"hitsAddend": 0})), "200 OK:100");
            assert_eq!(send(json!({"hits_addend": "150"})), "429 OVER_LIMIT:0");
            assert_eq!(send(json!({"hitsAddend": 0})), "429 OVER_LIMIT:0");
            assert_eq!(refund(80), "200 OK:30", "{algorithm}");
            eventually("the refund shows", || send(json!({"hitsAddend": 0})) == "200 OK:30");
        });
    }
}

#[test]
fn the_calls_cost_is_refused_without_a_charge() {
    on_both_stores("rules: [{ name: t, key: user, limit: 10/day }]", |service| {
        let send = |hits| {
            let call =
                json!({"domain": "d", "descriptors": [plain("user=ann")], "hitsAddend": hits});
            let answer = service.post("/json", &call.to_string());
            (answer.status, answer.json()["statuses"][0]["limitRemaining"].as_u64())
        };
        assert_eq!(
            [0, 6, 6, 2].map(send),
            [(200, Some(9)), (200, Some(3)), (429, Some(3)), (200, Some(1))]
        );
    });
}

#[test]
fn a_descriptors_own_limit_replaces_the_rules_and_keeps_what_was_used() {
    on_both_stores(
        "rules: [{ name: t, key: user, limit: 1/day, algorithm: sliding-log }]",
        |service| {
            let raised =
                [descriptor("user=ann", json!({"limit": {"requestsPerUnit": 3, "unit": "DAY"}}))];
            assert_eq!(ask(service, "d", &[plain("user=ann")]), "200 OK:0");
            assert_eq!(ask(service, "d", &raised), "200 OK:1");
        },
    );
}

#[test]
fn a_ban_shows_on_its_own_descriptor() {
    let rules = "rules: [{ name: t, key: user, limit: 9/day, ban: { after: 1/h, for: 1h } }]";
    on_both_stores(rules, |service| {
        let call = ["other=1", "user=ann", "user=ann,path=/"].map(plain);
        assert_eq!(ask(service, "d", &call), "200 OK OK:8 OK:8");
        assert!(ask(service, "d", &call).starts_with("429 OK OVER_LIMIT:0"));
        assert!(ask(service, "d", &call).starts_with("429 OK OVER_LIMIT:0"));
    });
}

#[test]
fn a_bad_call_is_400_with_its_cause() {
    let service = serve("rules: [{ name: t, key: user, limit: 9/day }]", &[]);
    let no_unit = descriptor("user=ann", json!({"limit": {"unit": 0}}));
    for (call, cause) in [
        (json!({"descriptors": [plain("user=ann")]}), "domain"),
        (json!({"domain": "d"}), "descriptors"),
        (json!({"domain": "d", "descriptor": []}), "`descriptor`"),
        (json!({"domain": "d", "descriptors": [plain("user=ann"), no_unit]}), "unit"),
        (
            json!({"domain": "d", "descriptors": [plain("user=ann"), plain("user=a,user=b")]}),
            "`user`",
        ),
    ] {
        let answer = service.post("/json", &call.to_string());
        assert!(answer.status == 400 && answer.body.contains(cause), "{answer:?}");
    }
    assert_eq!(ask(&service, "d", &[plain("user=ann")]), "200 OK:8");
}
