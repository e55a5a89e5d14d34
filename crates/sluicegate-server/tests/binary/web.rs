//! A web server for rules, which counts its answers of 304.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

pub(crate) struct Site {
    pub(crate) port: u16,
    content: Arc<Mutex<Content>>,
}

#[derive(Default)]
struct Content {
    /// Each with the number of the change that wrote it, which is its ETag.
    files: HashMap<String, (usize, String)>,
    changes: usize,
    unmodified: usize,
}

impl Site {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), content: Arc::default() };
        let content = site.content.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let _ = stream.write_all(content.lock().unwrap().answer(&head).as_bytes());
            }
        });
        site
    }

    pub(crate) fn put(&self, path: &str, text: &str) {
        let content = &mut *self.content.lock().unwrap();
        content.changes += 1;
        content.files.insert(path.to_owned(), (content.changes, text.to_owned()));
    }

    pub(crate) fn unmodified(&self) -> usize {
        self.content.lock().unwrap().unmodified
    }
}

impl Content {
    fn answer(&mut self, head: &[String]) -> String {
        let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
        let (status, tag, body) = match self.files.get(path) {
            None => (404, 0, ""),
            Some((tag, _)) if head.contains(&format!("if-none-match: \"{tag}\"")) => {
                (304, *tag, "")
            }
            Some((tag, text)) => (200, *tag, &**text),
        };
        self.unmodified += usize::from(status == 304);
        let headers =
            format!("etag: \"{tag}\"\r\nconnection: close\r\ncontent-length: {}", body.len());
        format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}")
    }
}
