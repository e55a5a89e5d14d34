//! The layer under real servers, on loopback.

use std::{convert::Infallible, net::SocketAddr};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use sluicegate::{Limiter, http::RateLimitLayer};
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::{Endpoint, Server, server::TcpIncoming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Layer, service_fn};

use crate::support::rule;

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn layer(fields: &str) -> RateLimitLayer {
    RateLimitLayer::new(Limiter::new(rule(&format!("match: {{ ip: 127.0.0.1 }}, {fields}"))))
}

async fn post(address: SocketAddr, body: &'static str) -> (u16, Bytes) {
    let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    let response = sender
        .send_request(Request::post("/").body(Full::<Bytes>::from(body)).unwrap())
        .await
        .unwrap();
    (response.status().as_u16(), response.collect().await.unwrap().to_bytes())
}

#[tokio::test]
async fn under_axum() {
    let (listener, address) = listen().await;
    let echo = axum::routing::post(async |body: String| body);
    let app = axum::Router::new().route("/", echo).layer(layer("key: body.user, limit: 1/h"));
    tokio::spawn(
        axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
            .into_future(),
    );
    assert_eq!(post(address, "user=a").await, (200, "user=a".into()));
    assert_eq!(post(address, "user=b").await.0, 200);
    assert_eq!(post(address, "user=A").await.0, 429);
}

#[tokio::test]
async fn under_hyper() {
    let ((listener, address), layer) = (listen().await, layer("limit: 1/h"));
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let hello = service_fn(async |_| {
                Ok::<_, Infallible>(Response::new(Full::<Bytes>::from("hello")))
            });
            let service = TowerToHyperService::new(layer.peer(peer.ip()).layer(hello));
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    assert_eq!(post(address, "").await, (200, "hello".into()));
    assert_eq!(post(address, "").await.0, 429);
}

#[tokio::test]
async fn under_tonic() {
    let ((listener, address), (_, health)) =
        (listen().await, tonic_health::server::health_reporter());
    let server = Server::builder().layer(layer("limit: 1/h")).add_service(health);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    let channel =
        Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap();
    let mut client = HealthClient::new(channel);

    let allowed = client.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(allowed.metadata().get("x-ratelimit-remaining").unwrap(), "0");
    let refused = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!(
        (refused.code(), refused.message()),
        (tonic::Code::ResourceExhausted, "too many requests")
    );
    let pushback = refused.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap();
    assert!((3_000_000..=3_600_000).contains(&pushback.parse().unwrap()));
}
