//! What operators do, whether from the command line or through the admin port.

mod clients;
mod diff;
mod journal;
mod registry;
mod roster;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use sluicegate::{Limiter, Mode, RedisStore, Store, internal::Switch};

pub(crate) use self::{
    clients::{ClientRequest, Verb},
    diff::difference,
    journal::Journal,
    registry::{Registry, Version},
    roster::{Refused, Report, Roster},
};
use crate::flags::duration;

/// Everything in Redis expires. This is for what should not.
const DECADE: Duration = Duration::from_secs(3_660 * 86_400);

/// The means to change a running limiter, and with Redis its whole fleet.
pub(crate) struct Desk<S> {
    pub(crate) limiter: Arc<Limiter<S>>,
    pub(crate) redis: Option<RedisStore>,
    pub(crate) journal: Journal,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModeRequest {
    pub(crate) rule: String,
    pub(crate) mode: Position,
    #[serde(rename = "for")]
    pub(crate) lasts: Option<String>,
    pub(crate) by: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Position {
    Enforce,
    Shadow,
    Off,
    /// Whatever the rules say
    Default,
}

/// What came of a request.
#[derive(Serialize, Deserialize)]
pub(crate) struct Done {
    pub(crate) message: String,
    /// The store has the change, so every instance gets it.
    pub(crate) fleet: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rules: Vec<clients::Status>,
}

/// A fault that has a status of its own. Any other is the store's, or else the request's.
#[derive(Debug)]
pub(crate) struct Rejection(pub(crate) StatusCode, pub(crate) String);

impl<S: Store> Desk<S> {
    pub(crate) fn new(limiter: Arc<Limiter<S>>, redis: Option<RedisStore>) -> Self {
        Self { limiter, journal: Journal::new(redis.as_ref()), redis }
    }

    pub(crate) async fn set_mode(&self, request: &ModeRequest, by: &str) -> Result<Done> {
        let (rule, lasts) = (&request.rule, request.lasts.as_deref().map(time_of).transpose()?);
        let mode = match request.mode {
            Position::Enforce => Some(Mode::Enforce),
            Position::Shadow => Some(Mode::Shadow),
            Position::Off => Some(Mode::Off),
            Position::Default => None,
        };
        ensure!(mode.is_some() || lasts.is_none(), "`default` ends a switch, so it takes no time");
        self.limiter.switch(rule, mode.map(|mode| Switch { mode, lasts }));
        let what = match (mode, lasts) {
            (None, _) => format!("set {rule} back to the mode in the rules"),
            (Some(mode), None) => format!("set {rule} to {mode}"),
            (Some(mode), Some(lasts)) => format!("set {rule} to {mode} for {}", in_words(lasts)),
        };
        Ok(self.announce(what, by, "the others follow when it is back").await)
    }

    /// Passes a change on to the fleet, and records it.
    async fn announce(&self, what: String, by: &str, without_store: &str) -> Done {
        let shared = match &self.redis {
            Some(redis) => Some(redis.share_notices().await.is_ok() && redis.stats().healthy),
            None => None,
        };
        let message = match shared {
            Some(false) => {
                format!("{what}, on this instance: the store is down, and {without_store}")
            }
            _ => what,
        };
        self.journal.record(by, &message).await;
        Done { message, fleet: shared == Some(true), rules: Vec::new() }
    }
}

/// A misspelt name must not look like a rule that was switched off.
pub(crate) fn require_rule<'a>(rule: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut names: Vec<_> = names.collect();
    if names.contains(&rule) {
        return Ok(());
    }
    names.sort_unstable();
    names.dedup();
    let more = if names.len() > 20 { ", ..." } else { "" };
    let some = names[..names.len().min(20)].join(", ");
    let why = format!("no rule is named {rule:?}; there are: {some}{more}");
    Err(Rejection(StatusCode::NOT_FOUND, why).into())
}

/// Milliseconds since the Unix epoch.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Somebody's own words, fit for a terminal and a log.
pub(crate) fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(200).collect()
}

fn time_of(text: &str) -> Result<Duration> {
    duration(text).with_context(|| format!("{text:?} is not a time such as 15min or 1h"))
}

fn in_words(time: Duration) -> impl fmt::Display {
    humantime::format_duration(Duration::from_secs(time.as_millis().div_ceil(1_000) as u64))
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Rejection {}
