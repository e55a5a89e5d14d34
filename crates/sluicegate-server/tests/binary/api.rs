use serde_json::json;
use testkit::request;

use crate::support::serve;

const PER_USER: &str = "rules: [{ name: api, key: user, limit: 2/h }]";

#[test]
fn a_check_is_allowed_until_the_limit_and_then_told_how_long_to_wait() {
    let service = serve(PER_USER, &[]);
    let first = service.check(r#"{"user": "42"}"#);
    let expected = json!({"allowed": true, "rule": "api", "limit": 2, "remaining": 1,
        "reset_ms": 1_800_000, "retry_after_ms": null, "delay_ms": 0, "degraded": false});
    assert_eq!((first.status, first.json()), (200, expected));
    assert_eq!(first.header("ratelimit-policy"), Some(r#""api";q=2;w=3600"#));
    assert_eq!(first.header("x-ratelimit-remaining"), Some("1"));

    assert_eq!(service.check(r#"{"user": "42"}"#).status, 200);
    let refused = service.check(r#"{"user": "42"}"#);
    assert_eq!((refused.status, &refused.json()["allowed"]), (429, &json!(false)));
    let wait = refused.json()["retry_after_ms"].as_u64().unwrap();
    assert_eq!(refused.retry_after().as_secs(), wait.div_ceil(1000));
    assert_eq!(service.check(r#"{"user": "43"}"#).status, 200);
    assert_eq!((service.decisions("api", "allowed"), service.decisions("api", "denied")), (3, 1));
    assert_eq!(service.metric("sluicegate_keys"), Some(2));
}

#[test]
fn where_no_rule_applies_the_figures_are_null() {
    let answer = serve(PER_USER, &[]).check(r#"{"other": true}"#);
    let expected = json!({"allowed": true, "rule": null, "limit": null, "remaining": null,
        "reset_ms": null, "retry_after_ms": null, "delay_ms": 0, "degraded": false});
    assert_eq!((answer.status, answer.json(), answer.header("ratelimit")), (200, expected, None));
}

#[test]
fn every_spelling_of_a_value_is_one_client() {
    let service = serve("rules: [{ name: api, key: user, limit: 9/h }]", &[]);
    let remaining =
        |user| service.check(&format!(r#"{{"user": {user}}}"#)).json()["remaining"].clone();
    assert_eq!(["7", r#""7""#, "7.0", r#""\u0037""#].map(remaining), [8, 7, 6, 5]);
    assert_eq!(["true", r#""true""#].map(remaining), [8, 7]);
    let beyond_a_float = ["100000000000000000000001", "100000000000000000000002"];
    assert_eq!(beyond_a_float.map(remaining), [8, 8]);
}

#[test]
fn a_cost_of_zero_reads_and_one_above_the_capacity_never_passes() {
    let service = serve(PER_USER, &[]);
    let check = |cost| {
        service.post("/v1/check", &json!({"attributes": {"user": 1}, "cost": cost}).to_string())
    };
    let never = check(3);
    assert_eq!((never.status, never.header("retry-after")), (429, None));
    assert!(never.json()["message"].as_str().unwrap().contains("can never pass"));
    assert_eq!(check(0).json()["remaining"], 2);
}

#[test]
fn bad_input_is_named_and_charges_nothing() {
    let service = serve(PER_USER, &[]);
    let long = json!({"attributes": {"user": "x".repeat(70_000)}}).to_string();
    for (body, cause) in [
        ("", "empty"),
        (r#"{"attributes": {"user": "1"}"#, "EOF"),
        (r#"{"attributes": {"user": "1"}} x"#, "trailing"),
        (r#"{"attributes": {"user": "1"}, "cots": 1}"#, "`cots`"),
        (r#"{"attributes": {"user": "1"}, "cost": 1.5}"#, "whole number"),
        (r#"{"attributes": {"user": "1"}, "cost": -1}"#, "whole number"),
        (r#"{"attributes": {"user": "1"}, "cost": "1"}"#, "whole number"),
        (r#"{"attributes": {"user": ["1"]}}"#, "`user`"),
        (r#"{"attributes": {"user": "1", "user": "2"}}"#, "more than once"),
        (r#"{"attributes": [["user", "1"]]}"#, "an object"),
        (r#"[{"user": "1"}, 1]"#, "an object"),
        (r#"{"user": "1"}"#, "`user`"),
        (&long, "longer than"),
    ] {
        let answer = service.post("/v1/check", body);
        assert_eq!(answer.status, 400, "{body}");
        assert!(answer.json()["detail"].as_str().unwrap().contains(cause), "{answer:?}");
    }
    let half_bad = r#"[{"attributes": {"user": "1"}}, {"attributes": {"user": "1"}, "cost": 0.5}]"#;
    assert_eq!(service.post("/v1/check/batch", half_bad).status, 400);
    assert_eq!(service.check(r#"{"user": "1"}"#).json()["remaining"], 1);
}

#[test]
fn a_batch_is_decided_in_order() {
    let service = serve(PER_USER, &[]);
    let batch = json!(["a", "a", "b", "a"].map(|user| json!({"attributes": {"user": user}})));
    let answer = service.post("/v1/check/batch", &batch.to_string());
    let decisions = answer.json();
    let allowed: Vec<_> = decisions.as_array().unwrap().iter().map(|d| &d["allowed"]).collect();
    assert_eq!(answer.status, 200);
    assert_eq!(allowed, [true, true, true, false]);
    assert_eq!(service.post("/v1/check/batch", "[]").json(), json!([]));
}

#[test]
fn a_batch_holds_so_many_checks() {
    let service = serve(PER_USER, &[]);
    let batch = |size| json!(vec![json!({"attributes": {}}); size]).to_string();
    assert_eq!(service.post("/v1/check/batch", &batch(10_000)).status, 200);
    assert_eq!(service.post("/v1/check/batch", &batch(10_001)).status, 413);
}

#[test]
fn other_paths_and_methods_say_what_is_wrong() {
    let service = serve(PER_USER, &[]);
    assert_eq!(service.get("/healthz").status, 200);
    assert_eq!(service.get("/v1/chek").status, 404);
    let wrong = service.get("/v1/check");
    assert_eq!((wrong.status, wrong.header("allow")), (405, Some("POST")));
}

#[test]
fn a_token_guards_everything_but_health() {
    let service = serve(PER_USER, &["--token", "s3cret\n", "--admin-token", "other"]);
    let body = r#"{"attributes": {"user": "1"}}"#;
    let check = |headers| request(service.port(), "POST", "/v1/check", headers, body);
    assert_eq!(check(&[]).status, 401);
    assert_eq!(check(&[("authorization", "Bearer other")]).status, 401);
    assert_eq!(check(&[("authorization", "bearer s3cret")]).json()["remaining"], 1);
    assert_eq!(check(&[("x-sluicegate-token", "s3cret")]).json()["remaining"], 0);
    assert_eq!(service.get("/healthz").status, 200);

    let metrics = |headers| request(service.admin_port(), "GET", "/metrics", headers, "").status;
    assert_eq!([metrics(&[]), metrics(&[("authorization", "Bearer other")])], [401, 200]);
    assert!(!service.process().output().contains("s3cret"));
}

#[test]
fn only_allowed_ranges_may_call() {
    let elsewhere = serve(PER_USER, &["--allow-from", "192.0.2.0/24"]);
    assert_eq!([elsewhere.check("{}").status, elsewhere.get("/healthz").status], [403, 200]);
    assert_eq!(
        serve(PER_USER, &["--allow-from", "192.0.2.1, 127.0.0.0/8"]).check("{}").status,
        200
    );
}
