//! The PROXY protocol, versions 1 and 2, in which a load balancer names the client before it passes
//! on the connection's own bytes.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use proxy_header::{Error, ParseConfig, ProxyHeader};
use sluicegate::http::TrustedProxies;
use tokio::{io::AsyncReadExt, net::TcpStream, time::timeout};

use crate::log::at_most_once_a_second;

/// The specification asks for 3 s at least, to cover a retransmission.
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEADER_BYTES: usize = 8 * 1024;

/// The socket and its client, or `None` for a connection that must be closed. It is never guessed
/// whether there is a header: a listener that takes one takes nothing else.
pub(super) async fn unwrap(
    socket: std::net::TcpStream,
    peer: SocketAddr,
    senders: &TrustedProxies,
) -> Option<(std::net::TcpStream, SocketAddr)> {
    let reading = async {
        ensure!(senders.trusts(peer.ip()), "it is not among the --trusted-proxies");
        let mut socket = TcpStream::from_std(socket)?;
        let client = timeout(HEADER_TIMEOUT, read(&mut socket))
            .await
            .context("it sent no PROXY header")??;
        Ok((socket.into_std()?, client.unwrap_or(peer)))
    };
    let complain = |error: &anyhow::Error| {
        at_most_once_a_second!(tracing::warn!("closed a connection from {peer}: {error}"));
    };
    reading.await.inspect_err(complain).ok()
}

/// Takes the header and not a byte more. It names no client for the balancer's own health checks.
async fn read(socket: &mut TcpStream) -> Result<Option<SocketAddr>> {
    let config = ParseConfig { include_tlvs: false, ..ParseConfig::default() };
    let (mut bytes, mut taken) = (vec![0; MAX_HEADER_BYTES], 0);
    while taken < bytes.len() {
        let seen = taken + socket.peek(&mut bytes[taken..]).await?;
        let (client, length) = match ProxyHeader::parse(&bytes[..seen], config) {
            // A check that only connects is no fault. It will read as the end of the stream.
            _ if seen == 0 => return Ok(None),
            Ok((header, length)) => (Some(header.proxied_address().map(|it| it.source)), length),
            Err(Error::BufferTooShort) if seen > taken => (None, seen),
            Err(_) => bail!("it did not start with a PROXY header"),
        };
        taken += socket.read_exact(bytes.get_mut(taken..length).unwrap_or_default()).await?;
        if let Some(client) = client {
            return Ok(client);
        }
    }
    bail!("its PROXY header is longer than {MAX_HEADER_BYTES} bytes")
}
