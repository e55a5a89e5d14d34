use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    thread,
};

use testkit::{eventually, get};

use crate::{
    app::Mirror,
    support::{GENEROUS, at_once, connect, proxy, read_until},
};

#[test]
fn sigterm_under_load_drops_no_request() {
    let app = Mirror::start();
    let mut gateway = proxy(&app.url(), GENEROUS, &[]);
    // Each client sends one request after another until it is told that the connection is closing.
    let client = |index: usize| {
        let mut stream = connect(gateway.port());
        let request = format!("GET /sleep/{} HTTP/1.1\r\nhost: x\r\n\r\n", index % 4 * 100);
        let closing = |_: &u64| {
            stream.write_all(request.as_bytes()).unwrap();
            let head = read_until(&mut stream, "\r\n\r\n");
            assert!(head.starts_with("HTTP/1.1 200"), "{head}");
            let (_, length) = head.split_once("content-length: ").unwrap();
            stream
                .read_exact(&mut vec![0; length.lines().next().unwrap().parse().unwrap()])
                .unwrap();
            head.contains("connection: close")
        };
        (1..1_000_000).find(closing).unwrap()
    };
    let answered: u64 = thread::scope(|scope| {
        let load = scope.spawn(|| at_once(32, client));
        let slowest = || app.seen().iter().filter(|path| *path == "/sleep/300").count();
        eventually("every client is busy", || slowest() > 24);
        gateway.process().signal("TERM");
        load.join().unwrap().iter().sum()
    });
    assert!(gateway.wait_for_exit());
    assert_eq!(answered, app.seen().len() as u64);
}

#[test]
fn while_draining_it_is_unhealthy_takes_no_connection_and_releases_what_it_holds() {
    let app = Mirror::start();
    let rules = "rules: [{ name: slow, algorithm: leaky-bucket, limit: 1/4s, queue: 5 }]";
    let mut gateway = proxy(&app.url(), rules, &[]);
    let _idle = connect(gateway.port());
    gateway.get("/");
    thread::scope(|scope| {
        let held = scope.spawn(|| gateway.get("/held").status);
        eventually("it is held", || gateway.decisions("slow", "allowed") == 2);
        gateway.process().signal("TERM");
        eventually("it is unhealthy", || get(gateway.admin_port(), "/healthz").status == 503);
        eventually("it is closed", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, gateway.port())).is_err()
        });
        assert_eq!(held.join().unwrap(), 200);
    });
    assert!(gateway.wait_for_exit());
    assert!(!gateway.process().output().contains("connections open"));
}

#[test]
fn the_drain_has_an_end() {
    let app = Mirror::start();
    let mut gateway = proxy(&app.url(), GENEROUS, &["--drain-timeout=100ms"]);
    let mut client = connect(gateway.port());
    client.write_all(b"GET /sleep/600000 HTTP/1.1\r\nhost: x\r\n\r\n").unwrap();
    eventually("it is in flight", || app.seen().len() == 1);
    gateway.process().signal("TERM");
    assert!(gateway.wait_for_exit());
    assert!(gateway.process().output().contains("connections open"));
}
