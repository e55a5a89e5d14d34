//! Upstreams for the gateway's tests.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use serde_json::{Value, json};

/// Answers HTTP/1.1 and HTTP/2 with a description of the request. `/sleep/N` first waits N ms.
pub(crate) struct Mirror {
    pub(crate) port: u16,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let mirror = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let seen = mirror.seen.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, peer)) = listener.accept().await {
                let seen = seen.clone();
                let service = service_fn(move |request: Request<Incoming>| {
                    seen.lock().unwrap().push(request.uri().path().to_owned());
                    describe(request, peer.port())
                });
                let builder = Builder::new(TokioExecutor::new());
                tokio::spawn(builder.serve_connection(TokioIo::new(stream), service).into_owned());
            }
        };
        thread::spawn(move || runtime.block_on(serve));
        mirror
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The path of each request that has begun to arrive.
    pub(crate) fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

async fn describe(
    request: Request<Incoming>,
    port: u16,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    if let Some(millis) = head.uri.path().strip_prefix("/sleep/") {
        tokio::time::sleep(Duration::from_millis(millis.parse().unwrap())).await;
    }
    let lines = |name| head.headers.get_all(name).iter().map(|line| line.to_str().unwrap());
    let headers =
        head.headers.keys().map(|name| (name.as_str(), lines(name).collect::<Vec<_>>().join("\n")));
    let description = json!({
        "method": head.method.as_str(),
        "uri": head.uri.to_string(),
        "version": format!("{:?}", head.version),
        "headers": headers.collect::<Value>(),
        "body": String::from_utf8_lossy(&body),
        "connection": port,
    });
    Ok(Response::new(description.to_string().into()))
}

/// An upstream whose side of each connection the test plays itself.
pub(crate) struct Scripted(TcpListener);

impl Scripted {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        // This bounds the wait in `accept`, and connections inherit it.
        socket2::SockRef::from(&listener).set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(listener)
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    pub(crate) fn accept(&self) -> TcpStream {
        self.0.accept().unwrap().0
    }
}
