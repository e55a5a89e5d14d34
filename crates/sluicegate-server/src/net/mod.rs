//! What every listener shares: threads, sockets, TLS, HTTP connections and the way down.

mod access;
mod drain;
mod files;
mod gather;
mod http;
mod listener;
mod patience;
mod proxy_protocol;
mod pump;
mod reply;
mod room;
mod socket;
pub(crate) mod tls;
mod workers;

pub(crate) use self::{
    access::{Access, Denial, Ranges, Token},
    drain::{Drain, StopSignals},
    files::Allowance,
    gather::{GATHER_TIMEOUT, Gathering},
    http::{HttpServer, LocalExecutor, MAX_HEADER_BYTES},
    listener::Listener,
    patience::within,
    pump::Pumped,
    reply::{JSON, Reply, problem, read_body, reply, text_reply, wrong_method},
    room::{Room, Seat, Seated},
    socket::{Connection, Peer, tune},
    workers::Workers,
};
