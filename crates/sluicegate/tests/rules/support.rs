#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{HeaderName, Request, Response};
use http_body_util::{BodyExt, Full};
use sluicegate::{
    Limiter, ManualClock, MemoryStore, RedisStore, Rules, Store,
    http::{RateLimitLayer, RequestBody},
};
use testkit::Redis;
use tower::{Layer, ServiceExt, service_fn};

/// 12:05:00 on Saturday 2 January 2027.
pub(crate) const START: u64 = 1_798_891_500;

pub(crate) struct Setting<S> {
    pub(crate) store: S,
    pub(crate) clock: ManualClock,
}

pub(crate) fn clock() -> ManualClock {
    ManualClock::new(SystemTime::UNIX_EPOCH + seconds(START))
}

pub(crate) fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn in_memory() -> Setting<MemoryStore> {
    let clock = clock();
    Setting { store: MemoryStore::options().clock(clock.clone()).build(), clock }
}

pub(crate) async fn on_redis(redis: &Redis) -> Setting<RedisStore> {
    another_instance(redis, clock()).await
}

pub(crate) async fn another_instance(redis: &Redis, clock: ManualClock) -> Setting<RedisStore> {
    let options = RedisStore::options().timeout(seconds(20)).clock(clock.clone());
    Setting { store: options.connect(&redis.url()).await.unwrap(), clock }
}

pub(crate) fn rules(text: &str) -> Rules {
    Rules::parse(text).unwrap()
}

/// A file of one rule named `r`, from the rule's other fields.
pub(crate) fn rule(fields: &str) -> Rules {
    rules(&format!("rules: [{{ name: r, {fields} }}]"))
}

/// Polls, since what it waits for happens in the background.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + seconds(30);
    while !holds().await {
        assert!(tokio::time::Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// An application behind the layer. It echoes the body, with the path in `x-path`. A request's
/// `reply-status` sets the status, and any other `reply-NAME` the header NAME.
pub(crate) struct App<S = MemoryStore> {
    pub(crate) limiter: Arc<Limiter<S>>,
    pub(crate) layer: RateLimitLayer<S>,
    pub(crate) clock: ManualClock,
}

impl<S: Store> Setting<S> {
    pub(crate) fn app(self, rules: Rules) -> App<S> {
        let limiter = Arc::new(Limiter::with_store(rules, self.store));
        App { layer: RateLimitLayer::new(limiter.clone()), limiter, clock: self.clock }
    }
}

impl<S: Store> App<S> {
    pub(crate) fn with(self, set: impl FnOnce(RateLimitLayer<S>) -> RateLimitLayer<S>) -> Self {
        Self { layer: set(self.layer), ..self }
    }

    pub(crate) async fn send(&self, call: Call) -> Response<Bytes> {
        self.send_request(call.0.map(Full::new)).await
    }

    pub(crate) async fn send_request<B>(&self, request: Request<B>) -> Response<Bytes>
    where
        B: http_body::Body<Data = Bytes, Error = Infallible> + Unpin,
    {
        let response = self.layer.layer(service_fn(echo)).oneshot(request).await.unwrap();
        let (head, body) = response.into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    }

    pub(crate) async fn status(&self, call: Call) -> u16 {
        self.send(call).await.status().as_u16()
    }

    pub(crate) async fn statuses(&self, calls: impl IntoIterator<Item = Call>) -> Vec<u16> {
        let mut statuses = Vec::new();
        for call in calls {
            statuses.push(self.status(call).await);
        }
        statuses
    }

    /// How many of these pass, sent one after the other.
    pub(crate) async fn passing(&self, times: usize, call: Call) -> usize {
        self.statuses(vec![call; times]).await.iter().filter(|&&status| status == 200).count()
    }
}

async fn echo<B>(request: Request<RequestBody<B>>) -> Result<Response<Full<Bytes>>, Infallible>
where
    B: http_body::Body<Data = Bytes, Error = Infallible> + Unpin,
{
    let mut response = Response::builder().header("x-path", request.uri().to_string());
    for (name, value) in request.headers() {
        response = match name.as_str().strip_prefix("reply-") {
            Some("status") => response.status(value.as_bytes()),
            Some(name) => response.header(name, value),
            None => response,
        };
    }
    let body = request.into_body().collect().await?;
    for (name, value) in body.trailers().into_iter().flatten() {
        response = response.header(format!("trailer-{name}"), value);
    }
    Ok(response.body(Full::new(body.to_bytes())).unwrap())
}

#[derive(Clone)]
pub(crate) struct Call(pub(crate) Request<Bytes>);

pub(crate) fn call(method: &str, target: &str) -> Call {
    Call(Request::builder().method(method).uri(target).body(Bytes::new()).unwrap()).by("192.0.2.1")
}

pub(crate) fn get(target: &str) -> Call {
    call("GET", target)
}

pub(crate) fn post(target: &str, kind: &str, body: impl AsRef<[u8]>) -> Call {
    let call = call("POST", target).header("content-type", kind);
    Call(call.0.map(|_| Bytes::copy_from_slice(body.as_ref())))
}

pub(crate) fn json(target: &str, body: impl AsRef<[u8]>) -> Call {
    post(target, "application/json", body)
}

impl Call {
    pub(crate) fn by(mut self, peer: &str) -> Self {
        self.0.extensions_mut().insert(SocketAddr::new(peer.parse().unwrap(), 4000));
        self
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().unwrap();
        self.0.headers_mut().append(name, value.parse().unwrap());
        self
    }
}
