use std::{net::Ipv4Addr, sync::LazyLock, time::Duration};

use ureq::{
    Agent,
    http::{HeaderMap, Request},
};

/// An HTTP response, read whole.
#[derive(Clone, Debug)]
pub struct Answer {
    /// Its status code.
    pub status: u16,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: String,
}

impl Answer {
    /// The first line of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("an ASCII header"))
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// The wait that `Retry-After` asks for.
    #[track_caller]
    pub fn retry_after(&self) -> Duration {
        let seconds = self.header("retry-after").and_then(|value| value.parse().ok());
        Duration::from_secs(seconds.unwrap_or_else(|| panic!("no Retry-After: {self:?}")))
    }
}

/// Sends one request to a loopback port, on a connection of its own.
#[track_caller]
pub fn request(
    port: u16,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Answer {
    static AGENT: LazyLock<Agent> = LazyLock::new(|| {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let config = config.max_idle_connections(0).max_redirects(0);
        config.timeout_global(Some(Duration::from_secs(60))).build().into()
    });
    let url = format!("http://{}:{port}{path}", Ipv4Addr::LOCALHOST);
    let head = Request::builder().method(method).uri(url);
    let head = headers.iter().fold(head, |head, &(name, value)| head.header(name, value));
    let sent = match method {
        "GET" | "HEAD" => AGENT.run(head.body(()).expect("a valid request")),
        _ => AGENT.run(head.body(body).expect("a valid request")),
    };
    let (head, mut body) = sent.unwrap_or_else(|e| panic!("{method} {path}: {e}")).into_parts();
    let body = body.read_to_string().expect("the response's body");
    Answer { status: head.status.as_u16(), headers: head.headers, body }
}

/// Sends a GET with no headers.
#[track_caller]
pub fn get(port: u16, path: &str) -> Answer {
    request(port, "GET", path, &[], "")
}
