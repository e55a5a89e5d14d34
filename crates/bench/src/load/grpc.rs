//! Envoy's rate limit calls, each drawn at random from a list.

use std::{cell::Cell, rc::Rc};

use bytes::Bytes;
use h2::client::SendRequest;
use http::Request;
use tokio::{net::TcpStream, runtime::Runtime};

use super::{Caller, IN_FLIGHT, Load};
use crate::machine;

const CONNECTIONS: usize = 4;

/// Calls in the domain `bench`, with one descriptor each.
#[derive(Clone)]
pub(crate) struct Calls {
    port: u16,
    messages: Rc<[Bytes]>,
    /// Answers of OVER_LIMIT, less the others.
    pub(crate) surplus_refusals: Rc<Cell<i64>>,
}

struct Stream {
    calls: Calls,
    sender: SendRequest<Bytes>,
    head: Request<()>,
}

impl Calls {
    /// A call for each list of entries.
    pub(crate) fn new(port: u16, lists: impl Iterator<Item = Vec<(&'static str, String)>>) -> Self {
        let entry = |(key, value): (&str, String)| {
            field(1, &[field(1, key.as_bytes()), field(2, value.as_bytes())].concat())
        };
        let message = |entries: Vec<_>| {
            let descriptor: Vec<_> = entries.into_iter().flat_map(entry).collect();
            let message = [field(1, b"bench"), field(2, &descriptor)].concat();
            [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat().into()
        };
        Self { port, messages: lists.map(message).collect(), surplus_refusals: Rc::default() }
    }
}

/// A Protocol Buffers field of less than 16 KiB.
fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    let length = match bytes.len() {
        short @ ..128 => vec![short as u8],
        long => vec![long as u8 | 128, (long >> 7) as u8],
    };
    [&[tag << 3 | 2], &length[..], bytes].concat()
}

impl Load for Calls {
    fn connect(&self) -> (Rc<Runtime>, Vec<impl Caller>) {
        let runtime = machine::runtime();
        let connect = async || {
            let socket = TcpStream::connect(("127.0.0.1", self.port)).await.expect("a server");
            socket.set_nodelay(true).expect("a socket option");
            let (sender, connection) = h2::client::handshake(socket).await.expect("HTTP/2");
            tokio::spawn(connection);
            sender
        };
        let senders = [(); CONNECTIONS].map(|()| runtime.block_on(connect()));
        let head = Request::post(
            "http://bench/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
        )
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("grpc-timeout", "1S")
        .body(())
        .expect("a valid request");
        let stream = |sender| Stream { calls: self.clone(), sender, head: head.clone() };
        (runtime.into(), senders.into_iter().cycle().take(IN_FLIGHT).map(stream).collect())
    }
}

impl Stream {
    async fn ask(&mut self) -> Result<Bytes, h2::Error> {
        std::future::poll_fn(|cx| self.sender.poll_ready(cx)).await?;
        let (answer, mut stream) = self.sender.send_request(self.head.clone(), false)?;
        let messages = &self.calls.messages;
        stream.send_data(messages[fastrand::usize(..messages.len())].clone(), true)?;
        let mut body = answer.await?.into_body();
        let message = body.data().await.expect("a message")?;
        while body.data().await.transpose()?.is_some() {}
        Ok(message)
    }
}

impl Caller for Stream {
    async fn call(&mut self) -> usize {
        let change = match self.ask().await.expect("an answer")[5..7] {
            [0x08, 1] => -1,
            [0x08, 2] => 1,
            _ => panic!("the overall code is neither OK nor OVER_LIMIT"),
        };
        self.calls.surplus_refusals.update(|surplus| surplus + change);
        1
    }
}
