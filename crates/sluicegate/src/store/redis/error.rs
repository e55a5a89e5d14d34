use std::{io, path::PathBuf, time::Duration};

use redis::{ErrorKind, RedisError};

/// Why a [`RedisStore`](super::RedisStore) cannot be used as it was set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The URL is malformed. It is not repeated, since it may hold a password.
    #[error("bad store URL: {0}")]
    Url(String),
    /// The key prefix would change which Cluster slot a key belongs to.
    #[error("the key prefix may not contain braces")]
    Prefix,
    /// The certificates to trust could not be read.
    #[error("cannot read the store's CA certificates from {}: {cause}", path.display())]
    Certificates {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Another region is given wrongly.
    #[error("cannot use the region {name:?}: {cause}")]
    Peer {
        /// Its name.
        name: String,
        /// What is wrong.
        cause: String,
    },
    /// The server is there, but will not serve with these settings.
    #[error("{0}")]
    Rejected(String),
    /// The server failed, or refused a command.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

/// Why a server gave no usable answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("no answer within {0:?}")]
    Silent(Duration),
    #[error("the connection was closed")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}", describe(.0))]
    Redis(#[from] RedisError),
    /// Waiting will not mend this.
    #[error("{0}")]
    Setup(String),
    #[error("an unexpected reply")]
    Garbled,
}

impl Fault {
    /// Whether the settings are at fault, rather than the server's health.
    pub(super) fn is_misconfiguration(&self) -> bool {
        match self {
            Self::Silent(_) | Self::Closed => false,
            Self::Setup(_) | Self::Garbled => true,
            // A certificate that is not trusted, or a server that does not speak TLS.
            Self::Io(error) => error.kind() == io::ErrorKind::InvalidData,
            Self::Redis(error) => {
                matches!(error.kind(), ErrorKind::AuthenticationFailed | ErrorKind::Parse)
                    || matches!(
                        error.code(),
                        Some("NOAUTH" | "WRONGPASS" | "NOPERM" | "CROSSSLOT" | "FORMAT")
                    )
                    || error.code() == Some("ERR") && !error.to_string().contains("max number")
            }
        }
    }

    /// Whether only the connection is lost, so that a new one may work at once.
    pub(super) fn is_disconnection(&self) -> bool {
        match self {
            Self::Closed | Self::Io(_) => true,
            Self::Redis(error) => error.is_io_error(),
            _ => false,
        }
    }
}

fn describe(error: &RedisError) -> String {
    let advice = match error.code() {
        Some("OOM") => " (Redis is at maxmemory)",
        Some("NOAUTH") => " (put the password in the URL: redis://:PASSWORD@HOST)",
        Some("CROSSSLOT" | "MOVED") => " (for a Cluster, use redis+cluster://)",
        _ if error.detail().is_some_and(|detail| detail.contains("near '#'")) => {
            " (Redis 7.0 or later is needed)"
        }
        _ => "",
    };
    match (error.code(), error.detail()) {
        (Some(code), Some(detail)) => format!("{code} {detail}{advice}"),
        _ => error.to_string(),
    }
}
