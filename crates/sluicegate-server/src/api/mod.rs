//! The decision service's HTTP door.

mod check;

use std::{convert::Infallible, net::IpAddr, rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use sluicegate::{Limiter, Store, http::QuotaHeaders};

use crate::net::{Access, Connection, Drain, HttpServer, Reply, problem, wrong_method};

/// Longer than any proxy keeps an idle connection. They send a check again, and so have it charged
/// twice, if we close the connection under it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Api<S> {
    pub(crate) limiter: Arc<Limiter<S>>,
    pub(crate) access: Access,
    pub(crate) headers: QuotaHeaders,
    pub(crate) drain: Drain,
}

/// An answer, or the answer to a request that was at fault.
type Outcome = Result<Reply, Box<Reply>>;

impl<S: Store> Api<S> {
    pub(crate) fn door(self) -> impl AsyncFn(Connection) {
        let (http, api) = (HttpServer::new(IDLE_TIMEOUT, self.drain.clone()), Rc::new(self));
        async move |Connection { stream, peer }| {
            http.serve(stream, |request| api.clone().answer(request, peer.address.ip())).await;
        }
    }

    async fn answer(
        self: Rc<Self>,
        request: Request<Incoming>,
        caller: IpAddr,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let path = request.uri().path();
        if path == "/healthz" {
            return Ok(self.drain.health().map(Full::new));
        }
        if let Err(denial) = self.access.check(caller, request.headers()) {
            return Ok(denial.reply().map(Full::new));
        }
        let outcome = match (path, request.method()) {
            ("/v1/check", &Method::POST) => self.check(request).await,
            ("/v1/check/batch", &Method::POST) => Box::pin(self.check_batch(request)).await,
            ("/v1/check" | "/v1/check/batch", _) => Ok(wrong_method("POST")),
            _ => Ok(problem(StatusCode::NOT_FOUND, "no such path: checks go to POST /v1/check")),
        };
        Ok(outcome.unwrap_or_else(|fault| *fault).map(Full::new))
    }
}

fn bad_request(why: impl std::fmt::Display) -> Box<Reply> {
    Box::new(problem(StatusCode::BAD_REQUEST, why))
}
