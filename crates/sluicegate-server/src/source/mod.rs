//! Where the rules come from, and how they are kept current.

mod feed;
pub(crate) mod jwks;
mod reload;
mod state;
mod watch;
mod writers;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use sluicegate::{
    RedisStore, Rules, RulesError,
    internal::{Bundle, EnvoyConfig},
};
use url::Url;

pub(crate) use self::reload::{Freshness, Reloader};
use self::{
    feed::{Feed, without_credentials},
    watch::Snapshot,
};
use crate::{operate::Registry, store::StoreOptions};

#[derive(Args)]
pub(crate) struct SourceOptions {
    /// A rules file, an http(s) URL, or `store` for what `rules push` put there. Changes are followed
    #[arg(long, env = "SLUICEGATE_RULES", value_name = "SOURCE", hide_env_values = true)]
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
    pub(crate) region: Option<String>,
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

pub(crate) struct Source {
    place: Place,
    region: Option<String>,
    /// For a URL or the store, once it is connected.
    feed: Option<Feed>,
}

enum Place {
    Limit {
        limit: String,
        key: String,
    },
    /// With the files that it named when it was last read, such as tables.
    File {
        file: PathBuf,
        companions: Vec<PathBuf>,
    },
    Envoy(EnvoyConfig),
    Web(Url),
    Store,
}

/// Rules, and the form in which they can be saved if they have one.
pub(crate) struct Edition {
    pub(crate) rules: Rules,
    bundle: Option<Bundle>,
}

impl SourceOptions {
    pub(crate) fn is_given(&self) -> bool {
        self.rules.is_some() || self.limit.is_some()
    }

    pub(crate) fn source(&self) -> Result<Source> {
        let text = self.rules.as_ref().and_then(|rules| rules.to_str()).unwrap_or_default();
        Ok(self.at(match (self.rules.clone(), self.limit.clone()) {
            _ if text == "store" => Place::Store,
            _ if text.starts_with("http://") || text.starts_with("https://") => {
                Place::Web(text.parse().context("--rules is not a valid URL")?)
            }
            (Some(file), _) => Place::File { file, companions: Vec::new() },
            (_, Some(limit)) => {
                Place::Limit { limit, key: self.key.clone().unwrap_or("ip".into()) }
            }
            (None, None) => bail!("there are no rules: give --rules FILE, or --limit 60/min"),
        }))
    }

    /// The rules that are named, or else those in the store.
    pub(crate) fn source_or_store(&self) -> Result<Source> {
        if self.is_given() { self.source() } else { Ok(self.at(Place::Store)) }
    }

    fn at(&self, place: Place) -> Source {
        Source { place, region: self.region.clone(), feed: None }
    }
}

impl EnvoyOptions {
    pub(crate) fn config(&self) -> Option<EnvoyConfig> {
        Some(EnvoyConfig::new(self.envoy_config.as_ref()?).merge_domains(self.envoy_merge_domains))
    }
}

impl From<EnvoyConfig> for Source {
    fn from(config: EnvoyConfig) -> Self {
        Self { place: Place::Envoy(config), region: None, feed: None }
    }
}

impl Source {
    pub(crate) fn connect(&mut self, redis: Option<&RedisStore>) -> Result<()> {
        self.feed = match &self.place {
            Place::Web(url) => Some(Feed::web(url)),
            Place::Store => {
                let redis = redis.context("rules from the store need --store with a Redis URL")?;
                Some(Feed::store(Registry::new(redis)))
            }
            _ => None,
        };
        Ok(())
    }

    /// What the source holds now.
    pub(crate) fn load(&mut self) -> Result<Edition> {
        self.feed().map(Feed::has_changed).transpose()?;
        self.read()
    }

    /// As [`Self::load`], for a feed that has just been asked.
    fn read(&mut self) -> Result<Edition> {
        let (bundle, rules) = match &mut self.place {
            Place::Limit { limit, key } => {
                (None, Rules::single(limit, key).context("cannot use --limit and --key")?)
            }
            Place::Envoy(config) => (None, config.load()?),
            Place::File { file, companions } => {
                let loaded = Bundle::load(file);
                *companions = loaded
                    .as_ref()
                    .map_or_else(RulesError::files, |(_, rules)| rules.files())
                    .to_vec();
                loaded.map(|(bundle, rules)| (Some(bundle), rules))?
            }
            Place::Web(_) | Place::Store => {
                let feed = self.feed.as_mut().context("the rules' source is not connected")?;
                feed.load().map(|(bundle, rules)| (Some(bundle), rules))?
            }
        };
        Ok(Edition { rules: self.localise(rules)?, bundle })
    }

    fn localise(&self, rules: Rules) -> Result<Rules> {
        Ok(rules.in_region(self.region.as_deref())?)
    }

    fn feed(&mut self) -> Option<&mut Feed> {
        self.feed.as_mut()
    }

    /// The store's or the URL's name, unless the rules are on this machine.
    pub(crate) fn remote_name(&self, store: &StoreOptions) -> Option<String> {
        match &self.place {
            Place::Web(url) => Some(without_credentials(url)),
            Place::Store => Some(store.name()),
            _ => None,
        }
    }

    fn is_fixed(&self) -> bool {
        matches!(self.place, Place::Limit { .. })
    }

    fn name(&self) -> String {
        match &self.place {
            Place::Limit { .. } => "--limit".to_owned(),
            Place::File { file, .. } => file.display().to_string(),
            Place::Envoy(_) => "--envoy-config".to_owned(),
            Place::Web(url) => without_credentials(url),
            Place::Store => "store".to_owned(),
        }
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::of(match &self.place {
            Place::File { file, companions } => companions.iter().chain([file]).cloned().collect(),
            Place::Envoy(config) => config.files().unwrap_or_default(),
            _ => Vec::new(),
        })
    }
}
