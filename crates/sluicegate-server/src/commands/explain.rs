use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;
use sluicegate::Limiter;
use tokio::runtime::Builder;

use crate::{
    instance::{SourceOptions, StoreOptions, jwks},
    log,
};

#[derive(Args)]
pub(crate) struct Explain {
    #[command(flatten)]
    source: SourceOptions,

    /// The request's attributes, such as ip=192.0.2.1 path=/login header.x-api-key=KEY
    #[arg(value_name = "NAME=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,

    #[command(flatten, next_help_heading = "Store, for live usage and bans")]
    store: StoreOptions,
}

impl Explain {
    pub(super) fn run(self) -> Result<()> {
        log::start(tracing::Level::ERROR);
        let rules = self.source.source()?.load()?;
        jwks::refresh(&rules);
        let explanation = match self.store.redis() {
            None => rules.explain(&self.attributes)?,
            Some((options, url)) => {
                Builder::new_current_thread().enable_all().build()?.block_on(async {
                    let store =
                        options.uncounted().connect(&url).await.context("cannot use --store")?;
                    anyhow::Ok(Limiter::with_store(rules, store).explain(&self.attributes).await?)
                })?
            }
        };
        match write!(io::stdout(), "{explanation}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

fn attribute(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.context("write an attribute as NAME=VALUE, such as path=/login")?;
    Ok((name.to_owned(), value.to_owned()))
}
