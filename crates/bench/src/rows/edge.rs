//! The doors for other proxies: Envoy's gRPC beside bare h2, and forward auth beside `/v1/check`.

use std::{fs, process::Command};

use testkit::{Process, Redis, Sluicegate, free_port};

use super::service::{CLIENTS, RULES, checks, latency, serve};
use crate::{
    grpc_load::Calls,
    http_load::Load,
    machine::{self, Core},
    report::{self, Target, alternate},
};

const ENVOY_CONFIG: &str = "
domain: bench
descriptors: [{ key: user, rate_limit: { unit: hour, requests_per_unit: 1000 } }]";

fn serve_grpc(flags: &[&str], start: impl FnOnce(Command) -> Sluicegate) -> (Sluicegate, u16) {
    let (mut command, port) = (machine::sluicegate("serve"), free_port());
    command.args(flags).arg(format!("--grpc=127.0.0.1:{port}"));
    let service = start(command);
    machine::pin(service.process(), Core::Measured);
    (service, port)
}

pub(super) fn envoy() {
    let (redis, calls, floor_port) = (Redis::start(), Calls::new(CLIENTS), free_port());
    let native = serve_grpc(&[], |command| Sluicegate::start(command, RULES));
    let shared =
        serve_grpc(&["--store", &redis.url()], |command| Sluicegate::start(command, RULES));
    let file = native.0.folder().join("envoy.yaml");
    fs::write(&file, ENVOY_CONFIG).expect("Envoy's configuration");
    let migrated =
        serve_grpc(&["--envoy-config", &file.to_string_lossy()], Sluicegate::start_as_is);
    let this = std::env::current_exe().expect("this program's path");
    let mut command = Command::new(this.with_file_name("bare-h2"));
    let floor = Process::listening(command.arg(format!("127.0.0.1:{floor_port}")), floor_port);
    machine::pin(&floor, Core::Measured);
    let http = checks(&native.0, CLIENTS);

    let [native, migrated, floor, shared, http] = alternate([
        &mut || calls.cost(native.1, &[native.0.process()]),
        &mut || calls.cost(migrated.1, &[migrated.0.process()]),
        &mut || calls.cost(floor_port, &[&floor]),
        &mut || calls.cost(shared.1, &[shared.0.process(), redis.process()]),
        &mut || http.cost(&[native.0.process()]),
    ]);
    let floor = Some(("bare h2", floor));
    report::row("Envoy gRPC, with quota headers", "µs", native, floor, Target::Within(1.5));
    report::row("Envoy gRPC, `--envoy-config`", "µs", migrated, floor, Target::Within(1.5));
    let http = Some(("`/v1/check` in memory", http));
    report::row("Envoy gRPC on Redis, Redis included", "µs", shared, http, Target::Within(2.0));
}

pub(super) fn forward_auth() {
    let by_user = serve("memory", RULES);
    let by_address =
        serve("memory", "rules: [{ name: api, match: { path: /api/** }, limit: 1000/h }]");
    let check = checks(&by_user, CLIENTS);
    let auth = Load::gets(by_address.port(), "/v1/auth", CLIENTS, |client| {
        let address = std::net::Ipv4Addr::from(10 << 24 | client);
        format!(
            "x-forwarded-for: {address}\r\nx-forwarded-method: GET\r\n\
             x-forwarded-uri: /api/items?page=2\r\nx-forwarded-host: shop.test"
        )
    });
    let [ours, beside] = alternate([&mut || auth.cost(&[by_address.process()]), &mut || {
        check.cost(&[by_user.process()])
    }]);
    report::row("Forward auth", "µs", ours, Some(("`/v1/check`", beside)), Target::None);
    latency("Forward auth", &auth, "`/v1/check`", &check);
}
