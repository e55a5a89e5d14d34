//! gRPC as tonic, an independent client, sees it.

use std::fs;

use tempfile::TempDir;
use testkit::{Sluicegate, free_port};
use tonic::{Code, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::support::{GENEROUS, block_on, curl, proxy, serve};

pub(crate) fn serve_grpc(rules: &str, flags: &[&str]) -> (Sluicegate, u16) {
    let port = free_port();
    (serve(rules, &[&["--grpc", &format!("127.0.0.1:{port}")], flags].concat()), port)
}

pub(crate) async fn health(port: u16) -> HealthClient<Channel> {
    let endpoint = Channel::from_shared(format!("http://127.0.0.1:{port}")).unwrap();
    HealthClient::new(endpoint.connect().await.unwrap())
}

pub(crate) fn of(service: &str) -> HealthCheckRequest {
    HealthCheckRequest { service: service.to_owned() }
}

#[test]
fn health_needs_no_token_and_ends_with_sigterm() {
    let (mut service, port) = serve_grpc(GENEROUS, &["--token=secret"]);
    block_on(async {
        let mut client = health(port).await;
        for name in ["", "ratelimit"] {
            let answer = client.check(of(name)).await.unwrap().into_inner();
            assert_eq!(answer.status(), ServingStatus::Serving);
        }
        assert_eq!(client.check(of("other")).await.unwrap_err().code(), Code::NotFound);
        let mut watch = client.watch(of("")).await.unwrap().into_inner();
        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
        service.process().signal("TERM");
        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    });
    assert!(service.wait_for_exit());
}

#[test]
fn the_gateway_carries_streams_and_trailers_and_refuses_in_grpc() {
    let (app, port) = serve_grpc(GENEROUS, &[]);
    let gateway =
        proxy(&format!("http://127.0.0.1:{port}"), "rules: [{ name: ip, limit: 3/h }]", &[]);
    block_on(async {
        let mut client = health(gateway.port()).await;
        assert_eq!(client.check(of("")).await.unwrap().metadata().get("grpc-status").unwrap(), "0");
        assert_eq!(client.check(of("other")).await.unwrap_err().message(), "no such service");
        let mut watch = client.watch(of("")).await.unwrap().into_inner();
        assert_eq!(client.check(of("")).await.unwrap_err().code(), Code::ResourceExhausted);

        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
        app.process().signal("TERM");
        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
        assert_eq!(watch.trailers().await.unwrap().unwrap().get("grpc-status").unwrap(), "0");
    });
}

#[test]
fn a_call_that_cannot_be_decided_gets_a_status_that_says_why() {
    let (service, port) =
        serve_grpc("rules: [{ name: all, key: k, limit: 9/h }]", &["--token=secret"]);
    let folder = TempDir::new().unwrap();
    let status = |method: &str, token: &str, message: &[u8]| {
        let file = folder.path().join("message");
        fs::write(&file, message).unwrap();
        let url =
            format!("http://127.0.0.1:{port}/envoy.service.ratelimit.v3.RateLimitService/{method}");
        let (token, body) =
            (format!("-Hauthorization: Bearer {token}"), format!("@{}", file.display()));
        let grpc =
            ["--http2-prior-knowledge", "-Hcontent-type: application/grpc", "-D-", "-o/dev/null"];
        let head = curl(&[&grpc[..], &[&token, "--data-binary", &body, &url]].concat()).out;
        let (_, status) = head.split_once("grpc-status: ").unwrap_or_else(|| panic!("{head}"));
        status.lines().next().unwrap().parse::<u8>().unwrap()
    };
    // Domain "d", and one descriptor whose entry "k" is not UTF-8.
    let call = b"\0\0\0\0\x0d\x0a\x01d\x12\x08\x0a\x06\x0a\x01k\x12\x01\xff";
    assert_eq!(status("ShouldRateLimit", "secret", call), 0);
    assert_eq!(status("ShouldRateLimit", "guess", call), 16);
    assert_eq!(status("Other", "secret", call), 12);
    assert_eq!(status("ShouldRateLimit", "secret", &call[..9]), 3);
    assert_eq!(status("ShouldRateLimit", "secret", b"\0\0\0\0\0"), 3);
    assert_eq!(service.decisions("all", "allowed"), 1);
}
