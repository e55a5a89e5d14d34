//! `--envoy-config`, against the behaviour of envoyproxy/ratelimit.

use std::fs;

use serde_json::json;
use tempfile::TempDir;
use testkit::{Proxy, Sluicegate, free_port, get};

use crate::{
    app::Mirror,
    descriptors::{ask, descriptor, plain},
    support::{example, run, sluicegate},
};

const CONFIG: &str = "
domain: shop
descriptors:
  - key: path
    rate_limit: { unit: year, requests_per_unit: 10 }
    descriptors: [{ key: user, rate_limit: { unit: YEAR, requests_per_unit: 20 } }]
  - { key: path, value: /a*z, rate_limit: { unit: year, requests_per_unit: 30 } }
  - { key: path, value: /a*, rate_limit: { unit: year, requests_per_unit: 40 } }
  - { key: path, value: /abc, rate_limit: { unit: year, requests_per_unit: 50 } }
  - key: path
    value: /files/*
    share_threshold: true
    descriptors: [{ key: user, rate_limit: { unit: year, requests_per_unit: 60 } }]
  - { key: id, value: 007, rate_limit: { unit: year, requests_per_unit: 70 }, detailed_metric: yes }
  - { key: a_b, value: c, rate_limit: { unit: year, requests_per_unit: 1 } }
  - { key: a, value: b_c, rate_limit: { unit: year, requests_per_unit: 1 } }
  - { key: banned, rate_limit: { unit: second } }
  - { key: staff, rate_limit: { unlimited: true, replaces: [{ name: usual }] } }
  - { key: user, rate_limit: { name: usual, unit: year, requests_per_unit: 2 } }
  - { key: trial, shadow_mode: true, rate_limit: { unit: year, requests_per_unit: 1 } }
  - { key: model, quota_mode: true, rate_limit: { unit: year, requests_per_unit: 1 }, metadata: { x: 0.5 } }
  - { key: x-api-key, value: sk-live-1, rate_limit: { unit: week, requests_per_unit: 5 } }
---
domain: other
";

fn start(files: &[(&str, &str)], flags: &[&str]) -> (Sluicegate, TempDir) {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let arguments = ["serve", "--envoy-config", folder.path().to_str().unwrap()];
    (Sluicegate::start_as_is(sluicegate(&[&arguments, flags].concat())), folder)
}

#[track_caller]
fn assert_answers(calls: &[(&str, &str)]) {
    let (service, _folder) = start(&[("shop.yaml", CONFIG)], &[]);
    for (descriptors, expected) in calls {
        let call: Vec<_> = descriptors.split(' ').map(plain).collect();
        assert_eq!(ask(&service, "shop", &call), *expected, "{descriptors}");
    }
}

#[test]
fn the_exact_value_comes_first_then_wildcards_in_order_then_any() {
    assert_answers(&[
        ("path=/abc path=/az path=/ab path=/b path=", "200 OK:49 OK:29 OK:39 OK:9 OK:9"),
        ("path=/ab path=/ac id=007 id=7", "200 OK:38 OK:39 OK:69 OK"),
    ]);
}

#[test]
fn only_the_last_entry_has_a_limit_and_nothing_backtracks() {
    assert_answers(&[
        (
            "path=/b,user=ann path=/abc,user=ann path=/b,other=1 path=/b,user=ann,x=1",
            "200 OK:19 OK OK OK",
        ),
        ("path=/files/1 unknown=1", "200 OK OK"),
    ]);
}

#[test]
fn a_shared_threshold_pools_its_wildcard_and_other_descriptors_never_collide() {
    assert_answers(&[
        ("path=/files/1,user=ann", "200 OK:59"),
        ("path=/files/2,user=ann path=/files/2,user=bob", "200 OK:58 OK:59"),
        ("a_b=c a=b_c", "200 OK:0 OK:0"),
    ]);
}

#[test]
fn a_descriptor_given_twice_is_charged_twice_and_a_refusal_charges_nothing() {
    assert_answers(&[
        ("path=/b path=/b", "200 OK:8 OK:8"),
        ("path=/b banned=1", "429 OK:8 OVER_LIMIT:0"),
    ]);
}

#[test]
fn shadow_mode_never_refuses_and_a_replaced_limit_is_not_charged() {
    assert_answers(&[
        ("trial=1", "200 OK:0"),
        ("trial=1", "200 OK:0"),
        ("user=ann staff=1", "200 OK OK"),
        ("user=ann", "200 OK:1"),
    ]);
}

#[test]
fn quota_mode_refuses_only_when_every_quota_is_used_up() {
    assert_answers(&[
        ("model=a", "200 OK:0"),
        ("model=a model=b path=/b", "200 OVER_LIMIT:0 OK:0 OK:9"),
        ("model=a model=b path=/b", "429 OVER_LIMIT:0 OVER_LIMIT:0 OK:9"),
        ("path=/b", "200 OK:8"),
    ]);
}

#[test]
fn a_supplied_limit_needs_only_a_known_domain_and_ends_shadow_mode() {
    let (service, _folder) = start(&[("shop.yaml", CONFIG)], &[]);
    let twice = |domain, entries| {
        let call =
            [descriptor(entries, json!({"limit": {"requests_per_unit": 1, "unit": "YEAR"}}))];
        [(); 2].map(|()| ask(&service, domain, &call))
    };
    for entries in ["new=1", "new=2", "trial=1", "staff=1"] {
        assert_eq!(twice("shop", entries), ["200 OK:0", "429 OVER_LIMIT:0"], "{entries}");
    }
    assert_eq!(twice("unknown", "new=1"), ["200 OK", "200 OK"]);
}

#[test]
fn json_and_healthcheck_answer_in_its_words() {
    let (service, _folder) = start(&[("shop.yaml", CONFIG)], &[]);
    let call = json!({"domain": "shop", "descriptors": (["user=ann", "staff=1", "x-api-key=sk-live-1"].map(plain))});
    let mut answer = service.post("/json", &call.to_string()).json();
    let reset = answer["statuses"][2]["durationUntilReset"].take();
    let limit = json!({"requestsPerUnit": 5, "unit": "WEEK"});
    let expected = json!({"overallCode": "OK", "statuses": [
        {"code": "OK"},
        {"code": "OK", "limitRemaining": u32::MAX},
        {"code": "OK", "currentLimit": limit, "limitRemaining": 4, "durationUntilReset": null},
    ]});
    assert_eq!(answer, expected);
    // Its weeks are counted from the epoch, which was a Thursday.
    let seconds: u64 = reset.as_str().unwrap().trim_end_matches('s').parse().unwrap();
    assert!((std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds) % (7 * 86_400) < 60);

    assert_eq!(service.get("/healthcheck").body, "OK");
    assert_eq!(service.check("{}").status, 404);
    assert_eq!(service.decisions("shop.staff", "allowed"), 1);
    assert!(!get(service.admin_port(), "/metrics").body.contains("sk-live-1"));
}

#[test]
fn a_folder_reloads_and_keeps_what_was_used() {
    let config = |key, count| {
        format!(
            "domain: d\ndescriptors: [{{ key: {key}, rate_limit: {{ unit: year, requests_per_unit: {count} }} }}]"
        )
    };
    let files = [("a.yaml", &*config("a", 2)), (".a.yaml.swp", "?"), ("a.yaml~", "?")];
    let (service, folder) = start(&files, &["--envoy-merge-domains"]);
    let call = ["a=1", "b=1"].map(plain);
    assert_eq!(ask(&service, "d", &call), "200 OK:1 OK");
    fs::write(folder.path().join("0.yaml"), config("b", 5)).unwrap();
    service.wait_for_log("reloaded", 1);
    assert_eq!(ask(&service, "d", &call), "200 OK:0 OK:4");
    fs::write(folder.path().join("0.yaml"), config("a", 5)).unwrap();
    service.wait_for_log("keeping the last good rules", 1);
    assert_eq!(ask(&service, "d", &call), "429 OVER_LIMIT:0 OK:4");
}

#[test]
fn what_it_refuses_to_load_is_refused_with_a_place() {
    let validate = |text: &str| run(&[("e.yaml", text)], &["validate", "--envoy-config", "e.yaml"]);
    assert_eq!(validate(CONFIG).code, Some(0));
    assert_eq!(
        validate("domain: d\nunit: x\ndescriptors: [{ key: v, value: '1.5' }]").code,
        Some(0)
    );
    validate("").fails_with("empty");
    validate("descriptors:").fails_with("`domain`");
    validate("domain: d\n---\ndomain: d").fails_with("e.yaml:3:1: the domain `d` is given twice");
    for (descriptors, cause) in [
        ("a", "found a single value"),
        ("{ value: v }", "`key`"),
        ("{ key: k, value: 1.5 }", "fraction"),
        ("{ key: k }, { key: k }", "same key and value"),
        ("{ key: k, ratelimit: {} }", "did you mean `rate_limit`"),
        ("{ key: k, value: v, share_threshold: true }", "share_threshold"),
        ("{ key: k, rate_limit: { requests_per_unit: 1 } }", "`unit`"),
        ("{ key: k, rate_limit: { unit: fortnight } }", "fortnight"),
        ("{ key: k, rate_limit: { unit: day, requests_per_unit: -1 } }", "requests_per_unit"),
        ("{ key: k, rate_limit: { unit: day, unlimited: true } }", "`unlimited`"),
        ("{ key: k, rate_limit: { unit: day, replaces: [{ name: }] } }", "`name`"),
        ("{ key: k, rate_limit: { unit: day, name: n, replaces: [{ name: n }] } }", "itself"),
    ] {
        let ran = validate(&format!("domain: d\ndescriptors: [{descriptors}]"));
        ran.fails_with("e.yaml:2:");
        ran.fails_with(cause);
    }
}

#[test]
#[ignore = "needs Envoy: scripts/test --full"]
fn envoy_builds_its_own_headers_from_our_statuses() {
    let config = "
domain: app
descriptors:
  - key: remote_address
    descriptors:
      - key: method
        descriptors:
          - key: path
            value: /limited*
            descriptors: [{ key: host, rate_limit: { name: n, unit: year, requests_per_unit: 1 } }]";
    let (grpc, app) = (free_port(), Mirror::start());
    let _service = start(&[("app.yaml", config)], &["--grpc", &format!("127.0.0.1:{grpc}")]);
    let envoy = Proxy::envoy(|port| {
        let headers = format!("domain: app\n{:22}enable_x_ratelimit_headers: DRAFT_VERSION_03", "");
        let ports = [(8000, port), (8081, grpc), (3000, app.port)];
        example("proxies/envoy.yaml", &ports).replace("domain: app", &headers)
    });
    let [allowed, refused, free] =
        ["/limited", "/limited", "/free"].map(|path| get(envoy.port(), path));
    assert_eq!([allowed.status, refused.status, free.status], [200, 429, 200]);
    let limits: Vec<_> = refused.headers.get_all("x-ratelimit-limit").iter().collect();
    assert_eq!(limits, [r#"1, 1;w=31536000;name="n""#]);
    assert_eq!(refused.header("retry-after"), refused.header("x-ratelimit-reset"));
}
