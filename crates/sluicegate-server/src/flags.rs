//! The kinds of value that several flags take.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

pub(crate) fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// `HOST:PORT`. A name with several addresses stands for its IPv4 one.
pub(crate) fn address(text: &str) -> Result<SocketAddr> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.context("write a host and a port, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::1]:8080")
}

pub(crate) fn duration(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
    let time = humantime::parse_duration(text)?;
    ensure!(!time.is_zero() && time <= YEAR, "it must be more than 0, and at most a year");
    Ok(time)
}
