//! `/v1/check`, beside throttlecrab-server.

use std::process::Command;

use testkit::{Process, Redis, Sluicegate, free_port};

use crate::{
    load::{Load, http::Requests},
    machine::{self, Core},
    report::{self, Target, alternate},
};

pub(super) const CLIENTS: u32 = 100_000;
pub(super) const RULES: &str = "rules: [{ name: api, key: user, limit: 1000/h }]";

pub(super) fn serve(store: &str, rules: &str) -> Sluicegate {
    serve_with(&["--store", store], rules)
}

pub(super) fn serve_with(flags: &[&str], rules: &str) -> Sluicegate {
    let mut command = machine::sluicegate("serve");
    command.args(flags);
    let service = Sluicegate::start(command, rules);
    machine::pin(service.process(), Core::Measured);
    service
}

pub(super) fn checks(service: &Sluicegate, clients: u32) -> Requests {
    let body = |client| format!(r#"{{"attributes":{{"user":"user-{client}"}},"cost":1}}"#);
    Requests::posts(service.port(), "/v1/check", (0..clients).map(body))
}

/// Prints the row that compares the latency of two services.
pub(super) fn latency(work: &str, ours: &Requests, peer: &str, theirs: &Requests) {
    let [ours, theirs] = alternate([&mut || ours.latency()[1], &mut || theirs.latency()[1]]);
    report::row(&format!("{work}, p99"), "µs", ours, Some((peer, theirs)), Target::None);
}

pub(super) fn in_memory() {
    let (service, port) = (serve("memory", RULES), free_port());
    let mut command = Command::new("throttlecrab-server");
    command.args(["--http", "--http-host=127.0.0.1", &format!("--http-port={port}")]);
    command.args(["--store-capacity=200000", "--max-denied-keys=0", "--log-level=error"]);
    let peer = Process::listening(command.env("TOKIO_WORKER_THREADS", "1"), port);
    machine::pin(&peer, Core::Measured);

    let load = checks(&service, CLIENTS);
    let (floor, floor_port) = machine::floor("http");
    let body = |client| {
        format!(
            r#"{{"key":"user-{client}","max_burst":1000,"count_per_period":1000,"period":3600}}"#
        )
    };
    let [peers_load, floor_load] =
        [port, floor_port].map(|port| Requests::posts(port, "/throttle", (0..CLIENTS).map(body)));
    let [ours, theirs, floor] = alternate([
        &mut || load.time(&[service.process()]),
        &mut || peers_load.time(&[&peer]),
        &mut || floor_load.time(&[&floor]),
    ]);
    let work = "`/v1/check`";
    report::row(work, "µs", ours, Some(("throttlecrab-server", theirs)), Target::Faster(1.5));
    report::row(work, "µs", ours, Some(("bare hyper", floor)), Target::None);
}

pub(super) fn on_redis() {
    let redis = Redis::start();
    let (shared, alone) = (serve(&redis.url(), RULES), serve("memory", RULES));
    let (load, load_alone) = (checks(&shared, CLIENTS), checks(&alone, CLIENTS));
    let [ours, floor] =
        alternate([&mut || load.time(&[shared.process(), redis.process()]), &mut || {
            load_alone.time(&[alone.process()])
        }]);
    let work = "`/v1/check` on Redis, Redis included";
    report::row(work, "µs", ours, Some(("in memory", floor)), Target::Within(2.0));

    let service = serve(&redis.url(), "rules: [{ name: api, key: user, limit: 1/day }]");
    assert_eq!(service.check(r#"{"user":"user-0"}"#).status, 200);
    drop(shared);
    let flood = checks(&service, 1).expecting(&[429]);
    let calls = 10.0 * calls_per_hundred(&redis, &flood);
    let work = "Store calls for 1,000 requests of one client far over its limit";
    report::row(work, "calls", calls, None, Target::AtMost(1.0));
}

/// The scripts that Redis runs, heartbeats included, for each hundred requests of a flood.
pub(super) fn calls_per_hundred(redis: &Redis, load: &Requests) -> f64 {
    let [calls] = alternate([&mut || {
        let before = redis.script_calls();
        let requests = load.flood();
        (redis.script_calls() - before) as f64 * 100.0 / requests as f64
    }]);
    calls
}
