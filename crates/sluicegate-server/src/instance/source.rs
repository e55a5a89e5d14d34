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
use sluicegate::{EnvoyConfig, Limiter, Rules, RulesError, Store};

use super::{
    jwks,
    watch::{LOOK_EVERY, Snapshot, Watch},
};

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

    /// This region's name, which picks its share of each rule whose `scope` is percentages
    #[arg(long, env = "SLUICEGATE_REGION", value_name = "NAME")]
    pub(super) region: Option<String>,
}

#[derive(Args)]
pub(crate) struct EnvoyOptions {
    /// A configuration of envoyproxy/ratelimit, as a file or a folder, in place of a rules file
    #[arg(long, env = "SLUICEGATE_ENVOY_CONFIG", value_name = "PATH", conflicts_with = "rules")]
    pub(crate) envoy_config: Option<PathBuf>,

    /// Let several documents of --envoy-config add to one domain
    #[arg(long, env = "SLUICEGATE_ENVOY_MERGE_DOMAINS")]
    envoy_merge_domains: bool,
}

pub(crate) enum Source {
    Limit {
        limit: String,
        key: String,
    },
    /// With the files that it named when it was last read, such as tables.
    File {
        file: PathBuf,
        companions: Vec<PathBuf>,
        region: Option<String>,
    },
    Envoy(EnvoyConfig),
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
            (Some(file), _) => {
                Source::File { file, companions: Vec::new(), region: self.region.clone() }
            }
            (_, Some(limit)) => {
                Source::Limit { limit, key: self.key.clone().unwrap_or("ip".into()) }
            }
            (None, None) => bail!("there are no rules: give --rules FILE, or --limit 60/min"),
        })
    }
}

impl EnvoyOptions {
    pub(crate) fn config(&self) -> Option<EnvoyConfig> {
        Some(EnvoyConfig::new(self.envoy_config.as_ref()?).merge_domains(self.envoy_merge_domains))
    }
}

impl Source {
    pub(crate) fn load(&mut self) -> Result<Rules> {
        Ok(match self {
            Self::Limit { limit, key } => {
                Rules::single(limit, key).context("cannot use --limit and --key")?
            }
            Self::File { file, companions, region } => {
                let loaded = Rules::load(file);
                *companions = loaded.as_ref().map_or_else(RulesError::files, Rules::files).to_vec();
                loaded?.in_region(region.as_deref())?
            }
            Self::Envoy(config) => config.load()?,
        })
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::of(match self {
            Self::Limit { .. } => Vec::new(),
            Self::File { file, companions, .. } => {
                companions.iter().chain([file]).cloned().collect()
            }
            Self::Envoy(config) => config.files().unwrap_or_default(),
        })
    }

    pub(super) fn load_first(mut self) -> Result<Loaded> {
        let watch = Watch::new(self.snapshot());
        let rules = self.load()?;
        jwks::refresh(&rules);
        if !matches!(self, Self::Limit { .. }) {
            announce("loaded", &rules);
        }
        Ok(Loaded { source: self, rules, watch })
    }

    fn follow(
        mut self,
        mut watch: Watch,
        limiter: &Limiter<impl Store>,
        freshness: &Freshness,
    ) -> ! {
        loop {
            thread::sleep(LOOK_EVERY);
            if !watch.has_settled(self.snapshot(), Instant::now()) {
                continue;
            }
            let loaded = self.load();
            // A file that changed meanwhile, or that is named for the first time, must settle too.
            if !watch.is_still(&self.snapshot()) {
                continue;
            }
            let was_stale = freshness.stale.swap(loaded.is_err(), Relaxed);
            match loaded {
                Ok(rules) if !was_stale && rules.version() == limiter.rules().version() => {}
                Ok(rules) => {
                    jwks::prepare(&rules, &limiter.rules());
                    limiter.reload(rules);
                    announce("reloaded", &limiter.rules());
                }
                Err(error) => tracing::error!("keeping the last good rules: {error:#}"),
            }
        }
    }
}

fn announce(event: &str, rules: &Rules) {
    rules.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    tracing::info!(version = %rules.version(), rules = rules.names().len(), "{event} the rules");
}

impl Loaded {
    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Makes the limiter. A thread of its own reloads the rules, which can take a while.
    pub(super) fn put_in_force<S: Store>(self, store: S) -> Result<(Arc<Limiter<S>>, Freshness)> {
        let Self { source, rules, watch } = self;
        let in_force = (Arc::new(Limiter::with_store(rules, store)), Freshness::default());
        if !matches!(source, Source::Limit { .. }) {
            let (limiter, freshness) = in_force.clone();
            let follow = move || source.follow(watch, &limiter, &freshness);
            thread::Builder::new().name("rules".to_owned()).spawn(follow)?;
            let limiter = in_force.0.clone();
            thread::Builder::new().name("jwks".to_owned()).spawn(move || jwks::follow(&limiter))?;
        }
        Ok(in_force)
    }
}

impl Freshness {
    pub(crate) fn is_stale(&self) -> bool {
        self.stale.load(Relaxed)
    }
}
