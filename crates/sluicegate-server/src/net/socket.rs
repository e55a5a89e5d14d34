//! An accepted connection, and who is at its other end.

use std::{io, net::SocketAddr, time::Duration};

use socket2::{Socket, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::{either::Either, task::task_tracker::TaskTrackerToken};

use super::Pumped;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Connection {
    pub(crate) stream: Either<Pumped, Box<TlsStream<Pumped>>>,
    pub(crate) peer: Peer,
}

/// The process does not finish draining while one of these is alive.
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    pub(crate) encrypted: bool,
    socket: Pumped,
    _counted: TaskTrackerToken,
}

impl Connection {
    /// `None` if the peer left or failed the TLS handshake.
    pub(crate) async fn open(
        socket: std::net::TcpStream,
        mut address: SocketAddr,
        tls: Option<TlsAcceptor>,
        counted: TaskTrackerToken,
    ) -> Option<Self> {
        address.set_ip(address.ip().to_canonical());
        let tcp = Pumped::new(TcpStream::from_std(socket).ok()?);
        let peer =
            Peer { address, encrypted: tls.is_some(), socket: tcp.clone(), _counted: counted };
        let Some(tls) = tls else { return Some(Self { stream: Either::Left(tcp), peer }) };
        match Box::pin(tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(tcp))).await.ok()? {
            Ok(stream) => Some(Self { stream: Either::Right(Box::new(stream)), peer }),
            Err(error) => {
                tracing::debug!("TLS handshake with {address} failed: {error}");
                None
            }
        }
    }
}

impl Peer {
    /// Whether it has hung up. Unlike a read, this sees past a request body that is still unread.
    pub(crate) fn has_left(&self) -> bool {
        self.socket.is_closed_by_peer()
    }
}

/// Sends small writes at once, and ends a connection whose peer has died or stopped reading.
pub(crate) fn tune(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(5 * PROBE_AFTER))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))
}
