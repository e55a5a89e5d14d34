//! Replaying the log of a real proxy gives the decisions that the service behind it made.

use std::fs;

use testkit::{Proxy, Sluicegate, eventually, request};

use crate::{
    app::Mirror,
    support::{example, run, serve},
};

/// Nothing refills within the test, so the log's resolution cannot matter.
const RULES: &str = r#"
rules:
  - { name: login, match: { method: POST, path: /login }, limit: 3/day, algorithm: sliding-log }
  - { name: agents, match: { path: /api/** }, key: header.user-agent, limit: 4/day }
  - { name: overall, limit: 25/day }
"#;

const JSON_FORMAT: &str = r#"log_format lines escape=json '{"msec":"$msec","status":$status,'
    '"remote_addr":"$remote_addr","request":"$request","http_user_agent":"$http_user_agent"}';"#;

fn agrees(proxy: &Proxy, service: &Sluicegate, logs: &[&str]) {
    let send = |step: usize| {
        let (method, path) =
            [("POST", "/login"), ("GET", "/api/x?y=1"), ("POST", "/%6cogin/"), ("GET", "/")]
                [step % 4];
        let agent = ["one", r#"t"w\o"#, "three"][step % 3];
        request(proxy.port(), method, path, &[("user-agent", agent)], "").status == 200
    };
    let live: Vec<_> = (0..60).map(send).collect();
    assert_eq!(live.iter().filter(|&&allowed| allowed).count(), 25);

    for log in logs {
        let read = || fs::read_to_string(proxy.folder().join(log)).unwrap_or_default();
        eventually("every request is logged", || read().matches('\n').count() == live.len());
        let files = [("r", RULES), ("log", &read())];
        let ran = run(&files, &["replay", "--rules=r", "log", "--decisions"]);
        let replayed: Vec<_> =
            ran.out.lines().map(|line| line.starts_with(r#"{"allowed":true"#)).collect();
        assert_eq!((replayed, ran.err.as_str()), (live.clone(), ""), "{log}");

        let ran = run(&files, &["replay", "--rules=r", "log", "--json"]);
        let report: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
        for rule in report["rules"].as_array().unwrap() {
            assert_eq!(
                rule["refused"],
                service.decisions(rule["name"].as_str().unwrap(), "denied")
            );
        }
    }
}

#[test]
fn nginx_logs_agree_with_the_service() {
    let (service, app) = (serve(RULES, &[]), Mirror::start());
    let nginx = Proxy::nginx(|port| {
        let ports = [(8000, port), (8080, service.port()), (3000, app.port)];
        let logging = "server { access_log combined.log; access_log json.log lines;";
        JSON_FORMAT.to_owned() + &example("proxies/nginx.conf", &ports).replace("server {", logging)
    });
    agrees(&nginx, &service, &["combined.log", "json.log"]);
}
