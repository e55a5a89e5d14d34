use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use crate::{Process, free_port};

/// A real web server or proxy with one worker, in a folder of its own.
///
/// Each kind takes its configuration from a function of the port to listen on.
#[derive(Debug)]
pub struct Proxy {
    process: Process,
    port: u16,
    folder: TempDir,
}

impl Proxy {
    /// nginx, with these lines in its `http` block.
    pub fn nginx(http: impl FnOnce(u16) -> String) -> Self {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        // Without a master, the process that we can measure and stop is the one that serves.
        let config = |port| {
            format!(
                "daemon off; master_process off; pid nginx.pid; error_log stderr;
                 events {{ worker_connections 4096; }}
                 http {{ access_log off; {temporary}\n{}\n}}",
                http(port)
            )
        };
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-p", ".", "-c", "nginx.conf"]);
        Self::start(command, "nginx.conf", config)
    }

    /// nginx as an application that answers everything with 200 and the URI that it was asked for.
    pub fn nginx_app() -> Self {
        Self::nginx(|port| {
            format!(
                "keepalive_requests 1000000000;
                 server {{ listen 127.0.0.1:{port} backlog=4096; return 200 $request_uri; }}"
            )
        })
    }

    fn start(mut command: Command, file: &str, config: impl FnOnce(u16) -> String) -> Self {
        let (port, folder) = (free_port(), TempDir::new().expect("a folder for the proxy"));
        fs::write(folder.path().join(file), config(port)).expect("the proxy's configuration");
        let process = Process::listening(command.current_dir(&folder), port);
        Self { process, port, folder }
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its `http://` URL.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Its process.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Its working folder, from which relative paths in its configuration start.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}
