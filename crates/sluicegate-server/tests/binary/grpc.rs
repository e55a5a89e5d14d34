//! gRPC as tonic, an independent client, sees it.

use bytes::Bytes;
use h2::client::{Connection, SendRequest, handshake};
use testkit::{Sluicegate, free_port};
use tokio::net::TcpStream;
use tonic::{Code, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::support::{GENEROUS, block_on, proxy, serve};

pub(crate) fn serve_grpc(rules: &str, flags: &[&str]) -> (Sluicegate, u16) {
    let port = free_port();
    (serve(rules, &[&["--grpc", &format!("127.0.0.1:{port}")], flags].concat()), port)
}

pub(crate) async fn health(port: u16) -> HealthClient<Channel> {
    let endpoint = Channel::from_shared(format!("http://127.0.0.1:{port}")).unwrap();
    HealthClient::new(endpoint.connect().await.unwrap())
}

pub(crate) async fn http2(port: u16) -> (SendRequest<Bytes>, Connection<TcpStream>) {
    handshake(TcpStream::connect(("127.0.0.1", port)).await.unwrap()).await.unwrap()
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
    let status = |method: &str, token: &str, message: &'static [u8]| {
        let url = format!("http://x/envoy.service.ratelimit.v3.RateLimitService/{method}");
        let head = http::Request::post(url).header("authorization", format!("Bearer {token}"));
        block_on(async {
            let (mut sender, connection) = http2(port).await;
            tokio::spawn(connection);
            let (answer, mut stream) = sender.send_request(head.body(()).unwrap(), false).unwrap();
            stream.send_data(message.into(), true).unwrap();
            let (head, mut body) = answer.await.unwrap().into_parts();
            while body.data().await.is_some_and(|piece| piece.is_ok()) {}
            let end = body.trailers().await.ok().flatten().unwrap_or(head.headers);
            end["grpc-status"].to_str().unwrap().parse::<u8>().unwrap()
        })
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

#[test]
fn the_gateway_closes_an_idle_connection_but_not_a_quiet_stream() {
    let (app, port) = serve_grpc(GENEROUS, &[]);
    let gateway = proxy(&format!("http://127.0.0.1:{port}"), GENEROUS, &["--idle-timeout=1s"]);
    block_on(async {
        let mut watch = health(gateway.port()).await.watch(of("")).await.unwrap().into_inner();
        watch.message().await.unwrap();
        for _ in 0..3 {
            let (_sender, idle) = http2(gateway.port()).await;
            let _closed = idle.await;
        }
        app.process().signal("TERM");
        assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    });
}
