//! HTTP/1.1 requests, each drawn at random from a list.

use std::{cell::Cell, rc::Rc};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime::Runtime,
};

use super::{Caller, IN_FLIGHT, Load};
use crate::machine;

/// Requests for one server, and the statuses that an answer may have.
#[derive(Clone)]
pub(crate) struct Requests {
    port: u16,
    statuses: &'static [u16],
    decisions_each: usize,
    texts: Rc<[Vec<u8>]>,
    /// Answers with a status of 400 or more, less the others.
    pub(crate) surplus_refusals: Rc<Cell<i64>>,
}

struct Connection {
    requests: Requests,
    stream: TcpStream,
    answer: Vec<u8>,
}

impl Requests {
    /// A POST of each JSON body.
    pub(crate) fn posts(port: u16, path: &str, bodies: impl Iterator<Item = String>) -> Self {
        let request = |body: String| {
            format!(
                "POST {path} HTTP/1.1\r\nhost: bench\r\ncontent-type: application/json\r\n\
                 content-length: {}\r\n\r\n{body}",
                body.len()
            )
        };
        Self::new(port, bodies.map(request))
    }

    /// A GET for each path and its header lines.
    pub(crate) fn gets<'a>(port: u16, gets: impl Iterator<Item = (&'a str, String)>) -> Self {
        let request =
            |(path, headers)| format!("GET {path} HTTP/1.1\r\nhost: bench\r\n{headers}\r\n\r\n");
        Self::new(port, gets.map(request))
    }

    fn new(port: u16, texts: impl Iterator<Item = String>) -> Self {
        let texts = texts.map(String::into_bytes).collect();
        Self { port, statuses: &[200], decisions_each: 1, texts, surplus_refusals: Rc::default() }
    }

    pub(crate) fn expecting(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }

    pub(crate) fn in_batches_of(self, decisions_each: usize) -> Self {
        Self { decisions_each, ..self }
    }

    fn is_whole_answer(&self, bytes: &[u8]) -> bool {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut answer = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = answer.parse(bytes).expect("HTTP") else {
            return false;
        };
        let status = answer.code.expect("a status");
        assert!(self.statuses.contains(&status), "{}", String::from_utf8_lossy(bytes));
        let length = answer.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
        let is_whole = bytes.len() >= head + length.unwrap_or(0);
        if is_whole {
            self.surplus_refusals.update(|surplus| surplus + if status < 400 { -1 } else { 1 });
        }
        is_whole
    }
}

impl Load for Requests {
    fn connect(&self) -> (Rc<Runtime>, Vec<impl Caller>) {
        let runtime = machine::runtime();
        let connect = |_| Connection {
            requests: self.clone(),
            stream: runtime
                .block_on(TcpStream::connect(("127.0.0.1", self.port)))
                .expect("a server"),
            answer: Vec::with_capacity(4_096),
        };
        let connections = (0..IN_FLIGHT).map(connect).collect();
        (runtime.into(), connections)
    }
}

impl Caller for Connection {
    async fn call(&mut self) -> usize {
        let Self { requests, stream, answer } = self;
        let text = &requests.texts[fastrand::usize(..requests.texts.len())];
        stream.write_all(text).await.expect("an open connection");
        answer.clear();
        while !requests.is_whole_answer(answer) {
            assert_ne!(stream.read_buf(answer).await.expect("an answer"), 0, "closed");
        }
        requests.decisions_each
    }
}
