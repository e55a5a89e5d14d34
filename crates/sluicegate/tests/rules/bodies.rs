use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;

use crate::support::{App, call, in_memory, json, post, rule, rules, seconds};

const FORM: &str = "application/x-www-form-urlencoded";

fn login(settings: &str) -> App {
    in_memory().app(rules(&format!(
        "{{ rules: [{{ name: login, match: {{ path: /login }}, key: body.email, limit: 1/min {settings} }}], max_body: 1KiB }}"
    )))
}

fn frames(pieces: &[&str]) -> Vec<Result<Frame<Bytes>, Infallible>> {
    pieces.iter().map(|piece| Ok(Frame::data(Bytes::copy_from_slice(piece.as_bytes())))).collect()
}

#[tokio::test]
async fn an_address_is_one_account_however_it_is_spelt_or_encoded() {
    let app = login("");
    assert_eq!(app.status(json("/login", r#"{"email":"kass@x.org"}"#)).await, 200);
    let multipart =
        "--b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\nKass@x.org\r\n--b--\r\n";
    let spellings = [
        ("application/json", r#" {"a": {"email": 1}, "email" : " KASS@X.org\n"}"#),
        ("application/json; charset=UTF-8", r#"{"\u0065mail":"k\u0061ss@x.org"}"#),
        ("application/vnd.api+json", "\u{feff}{\"Email\":\"\u{212a}aß@ｘ.org\u{a0}\"} trailing"),
        ("application/json", r#"{"email":["kass@x.org"],"note":"&email=other"}"#),
        ("application/json", r#"[{"email":"kass@x.org"}]"#),
        ("text/plain", r#"{"email":"kass@x.org"}"#),
        (FORM, r#"{"email":"kass@x.org"}"#),
        (FORM, "a=1&%65mail=+KASS%40x.org%00"),
        (FORM, "email[]=kass@x.org"),
        ("Multipart/Form-Data; boundary=\"b\"", multipart),
    ];
    for (n, (kind, body)) in spellings.into_iter().enumerate() {
        let call = post("/login", kind, body).by(&format!("203.0.113.{n}"));
        assert_eq!(app.status(call).await, 429, "{kind} {body}");
    }
    assert_eq!(app.limiter.counts()[0].missing_key, 0);
}

#[tokio::test]
async fn a_body_that_an_application_might_read_otherwise_is_refused_and_not_charged() {
    let utf16: Vec<u8> = r#"{"email":"a"}"#.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let app = login("");
    for (call, status) in [
        (json("/login", r#"{"email":"a","EMAIL":"b"}"#), 400),
        (json("/login", r#"{"email":["a","b"]}"#), 400),
        (json("/login", r#"{"x":NaN,"email":"a"}"#), 400),
        (json("/login", format!("{{\"email\":{}", "[".repeat(900))), 400),
        (post("/login", FORM, "email=a&email=b"), 400),
        (post("/login", FORM, r#"{"email":"a"}&email=b"#), 400),
        (post("/login", "multipart/form-data; boundary=b", "--b\r\nbroken"), 400),
        (json("/login", "x").header("content-encoding", "gzip"), 415),
        (json("/login", utf16), 415),
        (post("/login", "application/json; charset=utf-7", "+AHs-"), 415),
        (json("/login", format!(r#"{{"pad":"{}","email":"a"}}"#, "x".repeat(1024))), 413),
    ] {
        let body = call.0.body().clone();
        assert_eq!(app.status(call).await, status, "{body:?}");
    }
    assert_eq!(
        app.statuses([
            json("/login", r#"{"email":"a"}"#),
            call("POST", "/login"),
            json("/login", "{}")
        ])
        .await,
        [200, 200, 429]
    );
}

#[tokio::test]
async fn nested_fields_and_numbers_read_alike_in_json_and_forms() {
    let app = in_memory().app(rule("key: body.user.id, limit: 1/min"));
    let calls = [
        json("/", r#"{"user":{"id":7}}"#),
        json("/", r#"{"user":{"id":7.0}}"#),
        post("/", FORM, "user[id]=7"),
    ];
    assert_eq!(app.statuses(calls).await, [200, 429, 429]);
}

#[tokio::test]
async fn a_body_that_was_read_is_forwarded_whole_with_its_trailers() {
    let mut pieces = frames(&["{\"em", "ail\":", "", "\"A\"}"]);
    pieces.push(Ok(Frame::trailers(HeaderMap::from_iter([("sum".parse().unwrap(), 7.into())]))));
    let response = login("")
        .send_request(json("/login", "").0.map(|_| StreamBody::new(stream::iter(pieces))))
        .await;
    assert_eq!(response.body(), r#"{"email":"A"}"#);
    assert_eq!(response.headers()["trailer-sum"], "7");
}

#[tokio::test]
async fn a_streamed_body_is_cut_off_at_the_cap_unless_the_rule_is_a_shadow() {
    let piece = "x".repeat(600);
    let request = || {
        json("/login", "").0.map(|_| StreamBody::new(stream::iter(frames(&[piece.as_str(); 4]))))
    };
    assert_eq!(login("").send_request(request()).await.status(), 413);
    assert_eq!(login(", mode: shadow").send_request(request()).await.body().len(), 2400);
}

#[tokio::test(start_paused = true)]
async fn only_the_routes_of_a_body_rule_wait_for_a_body() {
    let app = in_memory().app(rules(
        "rules: [{ name: closed, match: { path: /closed }, limit: 0/s },
                 { name: a, match: { path: /login, body.kind: a }, limit: 1/s },
                 { name: b, match: { path: /login, body.kind: b }, limit: 1/s }]",
    ));
    let stalled = |path| {
        json(path, "")
            .0
            .map(|_| StreamBody::new(stream::iter(frames(&["{"])).chain(stream::pending())))
    };
    assert_eq!(app.send_request(stalled("/closed")).await.status(), 429);
    assert_eq!(app.send_request(stalled("/login")).await.status(), 408);
    let late =
        stream::once(tokio::time::sleep(seconds(40))).flat_map(|()| stream::iter(frames(&["a"])));
    let request = json("/login", "").0.map(|_| StreamBody::new(Box::pin(late)));
    assert_eq!(login(", mode: shadow").send_request(request).await.body(), "a");
    assert_eq!(app.status(json("/login/other", vec![b'{'; 2 << 20])).await, 200);
}
