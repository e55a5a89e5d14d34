//! The door for Envoy: its rate limit service over gRPC, and envoyproxy/ratelimit's `/json`.

mod grpc;
pub(crate) mod json;
mod messages;
#[cfg(test)]
mod tests;
mod translate;

use std::{net::IpAddr, rc::Rc, sync::Arc, time::Duration};

use h2::RecvStream;
use http::{HeaderMap, Request, StatusCode, request::Parts};
use sluicegate::{Limiter, Store, http::QuotaHeaders, internal::Ruling};

use self::{
    grpc::{Code, Frame, Responder, Status},
    messages::{
        DescriptorStatus, Health, HealthRequest, HealthResponse, RateLimitRequest,
        RateLimitResponse,
    },
};
use crate::net::{Access, Connection, Denial, Drain, Reply, problem};

const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
const SERVICE_NAMES: [&str; 3] = ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"];

pub(crate) struct RateLimitService<S> {
    pub(crate) limiter: Arc<Limiter<S>>,
    pub(crate) access: Access,
    pub(crate) headers: QuotaHeaders,
    /// Whether a refusal brings its own body, in place of Envoy's.
    pub(crate) explains_refusals: bool,
    pub(crate) drain: Drain,
}

impl<S: Store> RateLimitService<S> {
    pub(crate) fn door(self) -> impl AsyncFn(Connection) {
        let service = Rc::new(self);
        async move |Connection { stream, peer }| {
            let answer =
                |call, responder| service.clone().answer(call, responder, peer.address.ip());
            grpc::serve(stream, &service.drain, answer).await;
        }
    }

    async fn answer(
        self: Rc<Self>,
        call: Request<RecvStream>,
        responder: Responder,
        caller: IpAddr,
    ) {
        let (Parts { uri, headers, .. }, mut body) = call.into_parts();
        match uri.path() {
            SHOULD_RATE_LIMIT => {
                responder.finish(self.rate_limit(headers, &mut body, caller).await)
            }
            path => Box::pin(self.health(path, &mut body, responder)).await,
        }
    }

    async fn rate_limit(
        &self,
        metadata: HeaderMap,
        body: &mut RecvStream,
        caller: IpAddr,
    ) -> Result<Frame, Status> {
        self.access.check(caller, &metadata).map_err(|denial| match denial {
            Denial::Address => Status(Code::PermissionDenied, denial.reason()),
            Denial::Token => Status(Code::Unauthenticated, denial.reason()),
        })?;
        let call: RateLimitRequest = grpc::receive(body).await?;
        translate::validate(&call)?;
        // An answer that misses Envoy's deadline is no answer, so the store gets only a part of it.
        let patience = || grpc::timeout(&metadata).map(|deadline: Duration| deadline / 3 * 2);
        Ok(match translate::decide(&self.limiter, &call, patience) {
            Ok(checking) => self.response(&checking.await, metadata),
            // The client may be to blame, and Envoy lets a request through when we report an error.
            Err(error) => {
                let refused =
                    |_| DescriptorStatus { code: translate::verdict(true), ..Default::default() };
                let statuses = call.descriptors.iter().map(refused).collect();
                response(true, statuses, problem(StatusCode::TOO_MANY_REQUESTS, error))
            }
        })
    }

    fn response(&self, ruling: &Ruling, mut spare: HeaderMap) -> Frame {
        let Ruling { decision, .. } = ruling;
        let refusal = self.explains_refusals.then(|| self.headers.refusal(decision)).flatten();
        let for_client = refusal.unwrap_or_else(|| {
            spare.clear();
            self.headers.write(decision, &mut spare);
            let mut reply = Reply::default();
            *reply.headers_mut() = spare;
            reply
        });
        response(
            !decision.allowed(),
            ruling.statuses().iter().map(translate::status).collect(),
            for_client,
        )
    }

    async fn health(&self, method: &str, body: &mut RecvStream, responder: Responder) {
        let watching = match method {
            "/grpc.health.v1.Health/Check" => false,
            "/grpc.health.v1.Health/Watch" => true,
            _ => {
                return responder.finish(Err(Status(Code::Unimplemented, "no such method")));
            }
        };
        let report = |health: Health| HealthResponse { status: health.into() };
        let present = if self.drain.has_begun() { Health::NotServing } else { Health::Serving };
        let asked = grpc::receive::<HealthRequest>(body).await;
        match asked.map(|asked| SERVICE_NAMES.contains(&asked.service.as_str())) {
            Ok(known) if watching => {
                let [first, last] = match known {
                    true => [present, Health::NotServing].map(report),
                    false => [Health::NoSuchService; 2].map(report),
                };
                responder.stream(first, self.drain.begun(), last).await;
            }
            Ok(true) => responder.finish(Ok(Frame::of(&report(present)))),
            Ok(false) => responder.finish(Err(Status(Code::NotFound, "no such service"))),
            Err(status) => responder.finish(Err(status)),
        }
    }
}

/// Envoy adds the headers of `for_client` to its response, and its body to a refusal.
fn response(over_limit: bool, statuses: Vec<DescriptorStatus>, for_client: Reply) -> Frame {
    let (overall_code, (head, raw_body)) =
        (translate::verdict(over_limit), for_client.into_parts());
    let mut frame = Frame::of(&RateLimitResponse { overall_code, statuses, raw_body });
    messages::append_headers(&head.headers, &mut frame.0);
    frame
}
