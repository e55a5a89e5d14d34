use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU16, Ordering::SeqCst},
    },
    thread,
};

/// Passes loopback connections on to a server, as a load balancer would, and breaks them on demand.
#[derive(Debug)]
pub struct Relay {
    port: u16,
    controls: Arc<Controls>,
}

#[derive(Debug, Default)]
struct Controls {
    target: AtomicU16,
    cut_after: Mutex<Option<&'static [u8]>>,
    stopped: AtomicBool,
}

impl Relay {
    /// Starts relaying to the port `target`.
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port for the relay");
        let port = listener.local_addr().expect("the relay's address").port();
        let controls = Arc::new(Controls { target: target.into(), ..Controls::default() });
        let shared = controls.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst))
            {
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, shared.target.load(SeqCst)));
                if let Ok(server) = server {
                    relay(client, server, shared.clone());
                }
            }
        });
        Self { port, controls }
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Sends new connections to another port. Open ones stay where they are.
    pub fn retarget(&self, target: u16) {
        self.controls.target.store(target, SeqCst);
    }

    /// Delivers the next request that contains `marker`, and hangs up in place of its reply.
    pub fn cut_before_reply_to(&self, marker: &'static [u8]) {
        *self.controls.cut_after.lock().expect("the controls") = Some(marker);
    }
}

fn relay(client: TcpStream, server: TcpStream, controls: Arc<Controls>) {
    let (client, server) = (Arc::new(client), Arc::new(server));
    let doomed = Arc::new(AtomicBool::new(false));
    let doom = doomed.clone();
    copy(client.clone(), server.clone(), move |request| {
        let mut marker = controls.cut_after.lock().expect("the controls");
        if marker.take_if(|marker| request.windows(marker.len()).any(|w| w == *marker)).is_some() {
            doom.store(true, SeqCst);
        }
        true
    });
    copy(server, client, move |_| !doomed.load(SeqCst));
}

fn copy(from: Arc<TcpStream>, to: Arc<TcpStream>, pass: impl Fn(&[u8]) -> bool + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = [0; 65_536];
        let _ = to.set_nodelay(true);
        while let Ok(read @ 1..) = (&*from).read(&mut buffer) {
            if !pass(&buffer[..read]) || (&*to).write_all(&buffer[..read]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.controls.stopped.store(true, SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}
