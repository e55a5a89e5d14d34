//! Where the rules come from, and keeping them current.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use sluicegate::{Limiter, Rules, Store};

use super::watch::{LOOK_EVERY, Snapshot, Watch};

#[derive(Args)]
pub(crate) struct SourceOptions {
    /// The rules file, which is reloaded when it changes
    #[arg(long, env = "SLUICEGATE_RULES", value_name = "FILE")]
    rules: Option<PathBuf>,

    /// One limit for each client, such as 60/min, in place of a rules file
    #[arg(long, env = "SLUICEGATE_LIMIT", value_name = "RATE", conflicts_with = "rules")]
    limit: Option<String>,

    /// What --limit tells clients apart by, such as header.x-api-key [default: ip]
    #[arg(long, env = "SLUICEGATE_KEY", value_name = "ATTRIBUTE", conflicts_with = "rules")]
    #[arg(requires = "limit")]
    key: Option<String>,
}

pub(crate) enum Source {
    Limit { limit: String, key: String },
    File(PathBuf),
}

/// The first rules, and the watch that began before they were read.
pub(super) struct Loaded {
    source: Source,
    rules: Rules,
    watch: Watch,
}

/// Whether the rules in force are what their source holds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Freshness {
    stale: Arc<AtomicBool>,
}

impl SourceOptions {
    pub(crate) fn source(&self) -> Result<Source> {
        Ok(match (self.rules.clone(), self.limit.clone()) {
            (Some(file), _) => Source::File(file),
            (_, Some(limit)) => {
                Source::Limit { limit, key: self.key.clone().unwrap_or("ip".into()) }
            }
            (None, None) => bail!("there are no rules: give --rules FILE, or --limit 60/min"),
        })
    }
}

impl Source {
    fn load(&self) -> Result<Rules> {
        let rules = match self {
            Self::Limit { limit, key } => {
                return Rules::single(limit, key).context("cannot use --limit and --key");
            }
            Self::File(file) => Rules::load(file)?,
        };
        let warn = |warning: String| warning.lines().for_each(|line| tracing::warn!("{line}"));
        rules.warnings().iter().map(ToString::to_string).for_each(warn);
        Ok(rules)
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::of(match self {
            Self::Limit { .. } => Vec::new(),
            Self::File(file) => vec![file.clone()],
        })
    }

    pub(super) fn load_first(self) -> Result<Loaded> {
        let watch = Watch::new(self.snapshot());
        let rules = self.load()?;
        tracing::info!(version = %rules.version(), rules = rules.names().len(), "loaded the rules");
        Ok(Loaded { source: self, rules, watch })
    }

    fn follow(self, mut watch: Watch, limiter: &Limiter<impl Store>, freshness: &Freshness) -> ! {
        loop {
            thread::sleep(LOOK_EVERY);
            if !watch.has_settled(self.snapshot(), Instant::now()) {
                continue;
            }
            let loaded = self.load();
            if !watch.is_still(&self.snapshot()) {
                continue;
            }
            freshness.stale.store(loaded.is_err(), Relaxed);
            match loaded {
                Ok(rules) => {
                    let (version, count) = (rules.version().to_owned(), rules.names().len());
                    limiter.reload(rules);
                    tracing::info!(%version, rules = count, "reloaded the rules");
                }
                Err(error) => tracing::error!("keeping the last good rules: {error:#}"),
            }
        }
    }
}

impl Loaded {
    /// Makes the limiter. A thread of its own reloads the rules, which can take a while.
    pub(super) fn put_in_force<S: Store>(self, store: S) -> Result<(Arc<Limiter<S>>, Freshness)> {
        let Self { source, rules, watch } = self;
        let in_force = (Arc::new(Limiter::with_store(rules, store)), Freshness::default());
        if !matches!(source, Source::Limit { .. }) {
            let (limiter, freshness) = in_force.clone();
            let follow = move || source.follow(watch, &limiter, &freshness);
            thread::Builder::new().name("rules".to_owned()).spawn(follow)?;
        }
        Ok(in_force)
    }
}

impl Freshness {
    pub(crate) fn is_stale(&self) -> bool {
        self.stale.load(Relaxed)
    }
}
