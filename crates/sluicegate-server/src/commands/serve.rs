use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use sluicegate::{Limiter, Store, http::QuotaHeaders};

use crate::{
    api::Api,
    instance::{self, Doors, Options, is_loopback},
    net::{Access, Listener, Ranges, Token, Workers},
};

#[derive(Args)]
pub(crate) struct Serve {
    /// The bearer token that callers must send
    #[arg(long, env = "SLUICEGATE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    #[arg(help_heading = "Callers")]
    token: Option<String>,

    /// The only addresses and CIDR ranges that may call
    #[arg(long, env = "SLUICEGATE_ALLOW_FROM", value_name = "CIDR,...", help_heading = "Callers")]
    allow_from: Option<Ranges>,

    #[command(flatten)]
    options: Options,
}

struct Service {
    http: Listener,
    access: Access,
    headers: QuotaHeaders,
}

impl Serve {
    pub(super) fn run(self) -> Result<()> {
        let (options, access) = (&self.options, self.access()?);
        instance::run(options, options.source.source()?, || {
            let tls = options.tls.acceptor()?;
            let http = instance::bind("--listen", options.listen)?.with_tls(tls);
            Ok(Service { http, access, headers: options.headers.unwrap_or_default() })
        })
    }

    fn access(&self) -> Result<Access> {
        let token = self.token.as_deref().map(|token| Token::new("--token", token)).transpose()?;
        let guarded = token.is_some()
            || self.allow_from.is_some()
            || self.options.tls.tls_client_ca.is_some();
        ensure!(
            guarded || is_loopback(self.options.listen),
            "off loopback, the decision service needs --token, --tls-client-ca or --allow-from: \
             its callers can spend and refund anyone's quota"
        );
        Ok(Access { token, allow_from: self.allow_from.clone() })
    }
}

impl Doors for Service {
    async fn open<S: Store>(self, limiter: Arc<Limiter<S>>, workers: &Workers) -> Result<()> {
        tracing::info!("deciding on {}", self.http.url());
        let (Self { http, access, headers }, drain) = (self, workers.drain().clone());
        workers.serve(http, move || Api { limiter, access, headers, drain }.door());
        Ok(())
    }
}
