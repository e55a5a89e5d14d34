//! An accepted connection, and who is at its other end.

use std::{
    io,
    net::{Shutdown, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::FutureExt;
use socket2::{SockRef, Socket, TcpKeepalive};
use tokio::{
    io::{AsyncWrite, Interest, Join},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::{either::Either, task::task_tracker::TaskTrackerToken};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_AFTER: Duration = Duration::from_secs(60);

type Tcp = Join<OwnedReadHalf, SharedWriter>;

pub(crate) struct Connection {
    pub(crate) stream: Either<Tcp, Box<TlsStream<Tcp>>>,
    pub(crate) peer: Peer,
}

/// The process does not finish draining while one of these is alive.
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    pub(crate) encrypted: bool,
    socket: Arc<OwnedWriteHalf>,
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
        let (reader, writer) = TcpStream::from_std(socket).ok()?.into_split();
        let peer =
            Peer { address, encrypted: tls.is_some(), socket: Arc::new(writer), _counted: counted };
        let tcp = tokio::io::join(reader, SharedWriter(peer.socket.clone()));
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
        let readiness = self.socket.ready(Interest::READABLE).now_or_never();
        readiness.is_some_and(|readiness| readiness.map_or(true, |ready| ready.is_read_closed()))
    }
}

/// Sends small writes at once, and ends a connection whose peer has died or stopped reading.
pub(crate) fn tune(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(5 * PROBE_AFTER))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))
}

/// The writing half of a socket that a [`Peer`] also watches.
pub(crate) struct SharedWriter(Arc<OwnedWriteHalf>);

impl SharedWriter {
    fn socket(&self) -> &TcpStream {
        (*self.0).as_ref()
    }
}

impl AsyncWrite for SharedWriter {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            match self.socket().try_write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    ready!(self.socket().poll_write_ready(cx))?;
                }
                written => return Poll::Ready(written),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(self.socket()).shutdown(Shutdown::Write))
    }
}
