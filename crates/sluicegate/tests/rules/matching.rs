use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use sluicegate::Limiter;

use crate::support::{rule, rules};

fn applies(condition: &str, request: &[(&str, &str)]) -> bool {
    !Limiter::new(rule(&format!("{condition}, key: [], limit: 0/s")))
        .check(request)
        .unwrap()
        .allowed()
}

#[test]
fn values_match_as_documented() {
    let cases: &[(&str, &str, &[&str], &[&str])] = &[
        ("path", "/api/**", &["/api", "/api/", "/API/a/b"], &["/apis", "/", "/api/.."]),
        ("path", "/a/*/c", &["/a/b/c", "/a//b/c/"], &["/a/c", "/a/b/b/c"]),
        ("path", "/**/x/**/y", &["/x/y", "/a/x/x/y/b/y"], &["/y/x", "/x/y/z"]),
        ("path", "**/*.PNG", &["/a.png", "/b/.png"], &["/a.png/x"]),
        ("path", "/", &["/", "//", "/?a", "/a/..", ""], &["/a"]),
        ("path", "/Café/", &["/caf%C3%A9", "/CAFE%CC%81"], &["/cafe"]),
        ("path", "*", &["/", "/a/b"], &[]),
        ("method", "get", &["GET", "head"], &["POST"]),
        ("method", "HEAD", &["HEAD"], &["GET"]),
        (
            "host",
            "*.Example.com",
            &["A.example.com:8443", "a.b.example.com."],
            &["example.com", "a.example.com.x"],
        ),
        ("host", "[::1]", &["[::1]:80"], &["[::2]"]),
        ("ip", "10.1.2.3/8", &["10.255.0.1", "::ffff:10.0.0.1"], &["11.0.0.1", "a00::1"]),
        ("ip", "2001:db8::1", &["2001:DB8:0::1"], &["2001:db8::2"]),
        ("ip", "0.0.0.0/0", &["1.2.3.4"], &["::2"]),
        ("header.User-Agent", "*bot*/2*", &["bot/2", "a bot x/2.1"], &["/2 bot", "BOT/2"]),
        ("user", "a*a", &["aa", "aba"], &["a"]),
    ];
    for &(name, pattern, matching, others) in cases {
        let condition = format!("match: {{ {name}: '{pattern}' }}");
        assert!(!applies(&condition, &[]), "{condition} without the attribute");
        for value in matching.iter().chain(others) {
            assert_eq!(
                applies(&condition, &[(name, value)]),
                matching.contains(value),
                "{condition} on {value}"
            );
        }
    }
}

#[test]
fn numbers_and_words_stay_as_they_were_written() {
    for written in [
        "007",
        "1.10",
        "0x1F",
        "1e3",
        "no",
        "1_000",
        "12345678901234567890123456789012345678901234",
        "12e45678",
    ] {
        assert!(
            applies(&format!("unless: {{ é: 1 }}, match: {{ v: {written} }}"), &[("v", written)]),
            "{written}"
        );
    }
}

#[test]
fn an_exemption_holds_only_for_a_path_that_is_exempt_as_sent_and_as_resolved() {
    let unless = "unless: { path: [/healthz, /static/**, /é] }";
    for path in ["/healthz", "/healthz?x=1", "/static/a/", "/%C3%A9"] {
        assert!(!applies(unless, &[("path", path)]), "{path}");
    }
    for path in [
        "/admin/../healthz",
        "/static/../admin",
        "/static/%2e%2e/admin",
        "/static/..;/admin",
        "/HEALTHZ",
        "/%68ealthz",
    ] {
        assert!(applies(unless, &[("path", path)]), "{path}");
    }
    assert!(applies("unless: {}", &[]));
}

#[test]
fn a_repeated_attribute_never_favours_the_client() {
    let both = [("path", "/?f=full&f=lite")];
    assert!(applies("match: { query.f: full }", &both));
    assert!(applies("unless: { query.f: lite }", &both));
    for overrides in [
        "cost: 5, overrides: [{ match: { query.f: lite }, cost: 1 }]",
        "overrides: [{ match: { query.f: full }, cost: 5 }]",
    ] {
        let limiter = Limiter::new(rule(&format!("key: [], limit: 9/h, {overrides}")));
        assert_eq!(limiter.check(both).unwrap().remaining(), Some(4));
    }
}

#[test]
fn the_route_is_the_pattern_that_matched() {
    let limiter = Limiter::new(rule(
        "match: { path: ['/a/{id}.json', /b/**] }, key: [route, param.id], limit: 1/h",
    ));
    let allowed = |path| limiter.check([("ip", "::1"), ("path", path)]).unwrap().allowed();
    assert_eq!(
        ["/a/1.json", "/a/2.json", "/A/1.JSON", "/b/1", "/b/2/3"].map(allowed),
        [true, true, false, true, false]
    );
}

const CHOICES: [(&str, &[&str], &[&str]); 4] = [
    (
        "path",
        &["/", "/a", "/a/b", "/a/*", "/*/b", "/a/**", "/**/b", "/b/**/a", "*"],
        &["/", "/a", "/A/b", "/b/b", "/b/a", "/b/c/a", "/a/x%2fy"],
    ),
    (
        "ip",
        &["10.0.0.0/8", "10.1.0.0/16", "10.1.0.1", "::/0", "*"],
        &["10.1.0.1", "10.2.0.1", "11.0.0.1", "::1"],
    ),
    ("method", &["GET", "HEAD", "POST"], &["GET", "HEAD", "POST"]),
    ("user", &["a", "ab", "a*", "*b", "a*b", "*"], &["a", "ab", "b", "acb", ""]),
];

fn condition() -> impl Strategy<Value = String> {
    let test = |(name, patterns, _): (&'static str, &'static [&'static str], _)| {
        prop::option::of(
            vec(select(patterns), 1..4).prop_map(move |list| format!("{name}: {list:?}")),
        )
    };
    let tests = CHOICES
        .map(test)
        .prop_map(|tests| tests.into_iter().flatten().collect::<Vec<_>>().join(", "));
    vec(tests, 1..3).prop_map(|alternatives| format!("[{{ {} }}]", alternatives.join(" }, { ")))
}

fn request() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    let values = CHOICES.map(|(name, _, values)| vec((Just(name), select(values)), 0..3));
    values.prop_map(|values| values.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// A rule that is alone in its file is tested without the index.
    #[test]
    fn the_index_finds_exactly_the_rules_that_match(conditions in vec(condition(), 2..25), requests in vec(request(), 30)) {
        let line = |(n, condition)| format!("\n- {{ name: r{n}, match: {condition}, key: [], limit: unlimited }}");
        let lines: Vec<_> = conditions.iter().enumerate().map(line).collect();
        let hits = |lines: &str| {
            let limiter = Limiter::new(rules(&format!("rules:{lines}")));
            requests.iter().for_each(|request| _ = limiter.check(request).unwrap());
            limiter.counts()
        };
        prop_assert_eq!(hits(&lines.concat()), lines.iter().flat_map(|line| hits(line)).collect::<Vec<_>>());
    }
}
