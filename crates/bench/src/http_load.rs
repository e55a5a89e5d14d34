//! HTTP/1.1 load on loopback, with a different client in each request.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use testkit::Process;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::LocalSet,
};

use crate::machine;

const CONNECTIONS: u32 = 64;
const RUN: Duration = Duration::from_secs(1);
/// Well within what every contender can take, so that latency is not queueing.
pub(crate) const STEADY_RATE: u32 = 10_000;

/// Requests for one server, and the status that every answer must have.
#[derive(Clone)]
pub(crate) struct Load {
    port: u16,
    status: u16,
    requests: Rc<[Vec<u8>]>,
}

impl Load {
    /// POSTs of the JSON that `body` gives for each of so many clients.
    pub(crate) fn posts(port: u16, path: &str, clients: u32, body: impl Fn(u32) -> String) -> Self {
        let request = |body: String| {
            format!(
                "POST {path} HTTP/1.1\r\nhost: bench\r\ncontent-type: application/json\r\n\
                 content-length: {}\r\n\r\n{body}",
                body.len()
            )
        };
        let requests = (0..clients).map(body).map(request).map(String::into_bytes).collect();
        Self { port, status: 200, requests }
    }

    /// GETs with the header lines that `headers` gives for each of so many clients.
    pub(crate) fn gets(
        port: u16,
        path: &str,
        clients: u32,
        headers: impl Fn(u32) -> String,
    ) -> Self {
        let request = |headers| format!("GET {path} HTTP/1.1\r\nhost: bench\r\n{headers}\r\n\r\n");
        let requests = (0..clients).map(headers).map(request).map(String::into_bytes).collect();
        Self { port, status: 200, requests }
    }

    pub(crate) fn expecting(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Sends as fast as the server answers, and returns how many requests that was.
    pub(crate) fn flood(&self) -> usize {
        self.run(None).len()
    }

    /// The processor microseconds that `processes` spend on each request of a flood.
    pub(crate) fn cost(&self, processes: &[&Process]) -> f64 {
        machine::micros_each(processes, || self.flood())
    }

    /// The 99th percentile of the latency at `STEADY_RATE`, in microseconds.
    pub(crate) fn p99(&self) -> f64 {
        let mut latencies = self.run(Some(Duration::from_secs(1) / STEADY_RATE));
        latencies.sort_unstable();
        latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e6
    }

    fn run(&self, spacing: Option<Duration>) -> Vec<Duration> {
        LocalSet::new().block_on(&machine::runtime(), async {
            let mut streams = Vec::new();
            for _ in 0..CONNECTIONS {
                streams.push(
                    TcpStream::connect(("127.0.0.1", self.port)).await.expect("a connection"),
                );
            }
            let start = Instant::now();
            let converse = |(turn, stream)| {
                let pace = spacing.map(|spacing| (start + spacing * turn, spacing * CONNECTIONS));
                tokio::task::spawn_local(self.clone().converse(stream, start + RUN, pace))
            };
            let mut latencies = Vec::new();
            for connection in (0..).zip(streams).map(converse).collect::<Vec<_>>() {
                latencies.extend(connection.await.expect("a connection's results"));
            }
            latencies
        })
    }

    /// `pace` is when the first request is due, and the time between requests.
    async fn converse(
        self,
        mut stream: TcpStream,
        end: Instant,
        mut pace: Option<(Instant, Duration)>,
    ) -> Vec<Duration> {
        let (mut latencies, mut buffer) = (Vec::new(), Vec::with_capacity(4_096));
        while Instant::now() < end {
            // A request that a slow answer has held up is timed from when it was due. The timer's
            // own lateness is not the server's doing.
            let mut overdue = Duration::ZERO;
            if let Some((due, interval)) = &mut pace {
                overdue = due.elapsed();
                tokio::time::sleep_until((*due).into()).await;
                *due += *interval;
            }
            let sent = Instant::now();
            let request = &self.requests[fastrand::usize(..self.requests.len())];
            stream.write_all(request).await.expect("an open connection");
            buffer.clear();
            while !self.is_whole_answer(&buffer) {
                assert_ne!(stream.read_buf(&mut buffer).await.expect("an answer"), 0, "closed");
            }
            latencies.push(overdue + sent.elapsed());
        }
        latencies
    }

    fn is_whole_answer(&self, bytes: &[u8]) -> bool {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut answer = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = answer.parse(bytes).expect("HTTP") else {
            return false;
        };
        assert_eq!(answer.code, Some(self.status), "{}", String::from_utf8_lossy(bytes));
        let length = answer.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
        bytes.len() >= head + length.unwrap_or(0)
    }
}
