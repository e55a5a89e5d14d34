//! Envoy's rate limit calls on loopback, with a different client in each.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use h2::client::SendRequest;
use http::Request;
use testkit::Process;
use tokio::net::TcpStream;

use crate::machine;

const CONNECTIONS: usize = 4;
const STREAMS: usize = 16;
const RUN: Duration = Duration::from_secs(1);

/// One call for each client, in the domain `bench` and with the single entry `user`.
pub(crate) struct Calls(Vec<Bytes>);

impl Calls {
    pub(crate) fn new(clients: u32) -> Self {
        // Every field here is shorter than 128 bytes, so its length takes one.
        let field = |tag: u8, bytes: &[u8]| [&[tag << 3 | 2, bytes.len() as u8], bytes].concat();
        let call = |client| {
            let entry = [field(1, b"user"), field(2, format!("user-{client}").as_bytes())].concat();
            let message = [field(1, b"bench"), field(2, &field(1, &entry))].concat();
            [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat().into()
        };
        Self((0..clients).map(call).collect())
    }

    /// The processor microseconds that `processes` spend on each call of a flood to `port`.
    pub(crate) fn cost(&self, port: u16, processes: &[&Process]) -> f64 {
        machine::micros_each(processes, || machine::runtime().block_on(self.flood(port)))
    }

    async fn flood(&self, port: u16) -> usize {
        let (mut streams, end) = (Vec::new(), Instant::now() + RUN);
        for _ in 0..CONNECTIONS {
            let socket = TcpStream::connect(("127.0.0.1", port)).await.expect("a connection");
            socket.set_nodelay(true).expect("a socket option");
            let (sender, connection) = h2::client::handshake(socket).await.expect("HTTP/2");
            tokio::spawn(connection);
            streams.extend((0..STREAMS).map(|_| self.converse(sender.clone(), end)));
        }
        join_all(streams).await.into_iter().map(|calls| calls.expect("an answer")).sum()
    }

    async fn converse(
        &self,
        mut sender: SendRequest<Bytes>,
        end: Instant,
    ) -> Result<usize, h2::Error> {
        let head = Request::post(
            "http://bench/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
        )
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("grpc-timeout", "1S")
        .body(())
        .expect("a valid request");
        let mut calls = 0;
        while Instant::now() < end {
            sender = sender.ready().await?;
            let (answer, mut stream) = sender.send_request(head.clone(), false)?;
            stream.send_data(self.0[fastrand::usize(..self.0.len())].clone(), true)?;
            let mut body = answer.await?.into_body();
            let message = body.data().await.expect("a message")?;
            assert_eq!(message[5..7], [0x08, 1], "the overall code is OK");
            while body.data().await.transpose()?.is_some() {}
            calls += 1;
        }
        Ok(calls)
    }
}
