//! `/v1/check`, beside throttlecrab-server.

use std::process::Command;

use testkit::{Process, Redis, Sluicegate, free_port};

use crate::{
    http_load::{Load, STEADY_RATE},
    machine::{self, Core},
    report::{self, Target, alternate, short},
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

pub(super) fn checks(service: &Sluicegate, clients: u32) -> Load {
    let body = |client| format!(r#"{{"attributes":{{"user":"user-{client}"}},"cost":1}}"#);
    Load::posts(service.port(), "/v1/check", clients, body)
}

/// Prints the row that compares two servers' latency.
pub(super) fn latency(work: &str, ours: &Load, peer: &str, theirs: &Load) {
    let [ours, theirs] = alternate([&mut || ours.p99(), &mut || theirs.p99()]);
    let work = format!("{work}, p99 at {}/s", short(STEADY_RATE.into()));
    report::row(&work, "µs", ours, Some((peer, theirs)), Target::None);
}

pub(super) fn in_memory() {
    let (service, port) = (serve("memory", RULES), free_port());
    let mut command = Command::new("throttlecrab-server");
    command.args(["--http", "--http-host=127.0.0.1", &format!("--http-port={port}")]);
    let peer = Process::listening(command.env("TOKIO_WORKER_THREADS", "1"), port);
    machine::pin(&peer, Core::Measured);

    let load = checks(&service, CLIENTS);
    let peers_load = Load::posts(port, "/throttle", CLIENTS, |client| {
        format!(
            r#"{{"key":"user-{client}","max_burst":1000,"count_per_period":1000,"period":3600}}"#
        )
    });
    let [ours, theirs] =
        alternate([&mut || load.cost(&[service.process()]), &mut || peers_load.cost(&[&peer])]);
    let name = "throttlecrab-server";
    report::row("`/v1/check`", "µs", ours, Some((name, theirs)), Target::Faster(1.5));
    latency("`/v1/check`", &load, name, &peers_load);
}

pub(super) fn on_redis() {
    let redis = Redis::start();
    let (shared, alone) = (serve(&redis.url(), RULES), serve("memory", RULES));
    let (load, load_alone) = (checks(&shared, CLIENTS), checks(&alone, CLIENTS));
    let [ours, floor] =
        alternate([&mut || load.cost(&[shared.process(), redis.process()]), &mut || {
            load_alone.cost(&[alone.process()])
        }]);
    let work = "`/v1/check` on Redis";
    let with_redis = format!("{work}, Redis included");
    report::row(&with_redis, "µs", ours, Some(("in memory", floor)), Target::Within(2.0));
    latency(work, &load, "in memory", &load_alone);

    let service = serve(&redis.url(), "rules: [{ name: api, key: user, limit: 1/day }]");
    assert_eq!(service.check(r#"{"user":"user-0"}"#).status, 200);
    drop(shared);
    let flood = checks(&service, 1).expecting(429);
    let calls = 10.0 * calls_per_hundred(&redis, &flood);
    let work = "Store calls for 1,000 requests of one client far over its limit";
    report::row(work, "calls", calls, None, Target::AtMost(1.0));
}

/// The scripts that Redis runs, heartbeats included, for each hundred requests of a flood.
pub(super) fn calls_per_hundred(redis: &Redis, load: &Load) -> f64 {
    let [calls] = alternate([&mut || {
        let before = redis.script_calls();
        let requests = load.flood();
        (redis.script_calls() - before) as f64 * 100.0 / requests as f64
    }]);
    calls
}
