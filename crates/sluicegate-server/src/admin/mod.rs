//! The operators' port.

mod metrics;

use std::{
    convert::Infallible,
    future::{pending, ready},
    net::IpAddr,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use http::{Method, Request, StatusCode};
use http_body_util::Full;
use sluicegate::Limiter;
use tokio::task::spawn_local;
use tokio_util::task::TaskTracker;

use self::metrics::Metrics;
use crate::{
    instance::{Freshness, Measured},
    net::{Access, Connection, Drain, HttpServer, Listener, Reply, problem, wrong_method},
};

const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Admin {
    metrics: Metrics,
    access: Access,
    drain: Drain,
}

impl Admin {
    pub(crate) fn new(
        limiter: Arc<Limiter<impl Measured>>,
        freshness: Freshness,
        access: Access,
        drain: Drain,
    ) -> Self {
        Self { metrics: Metrics::new(limiter, freshness), access, drain }
    }

    /// Serves on this thread for as long as the process lives, through the drain too.
    pub(crate) fn serve(self, listener: Listener) {
        let shared = Rc::new((self, HttpServer::new(IDLE_TIMEOUT, Drain::default())));
        let unawaited = TaskTracker::new();
        spawn_local(listener.accept_until(pending(), move |socket, address| {
            let opening = Connection::open(socket, address, None, unawaited.token());
            let shared = shared.clone();
            spawn_local(async move {
                let (admin, http) = &*shared;
                let Some(Connection { stream, peer }) = opening.await else { return };
                let answer = |request| admin.answer(&request, peer.address.ip()).map(Full::new);
                http.serve(stream, |request| ready(Ok::<_, Infallible>(answer(request)))).await;
            });
        }));
    }

    fn answer<B>(&self, request: &Request<B>, caller: IpAddr) -> Reply {
        let path = request.uri().path();
        if path == "/healthz" {
            return self.drain.health();
        }
        if let Err(denial) = self.access.check(caller, request.headers()) {
            return denial.reply();
        }
        match (path, request.method()) {
            ("/metrics", &Method::GET | &Method::HEAD) => self.metrics.page(),
            ("/metrics", _) => wrong_method("GET, HEAD"),
            _ => problem(StatusCode::NOT_FOUND, "the paths here are /metrics and /healthz"),
        }
    }
}
