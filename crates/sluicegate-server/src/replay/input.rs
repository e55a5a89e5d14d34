//! One file, or standard input, as a sequence of requests.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::request::Recorded;

const MAX_LINE_BYTES: u64 = 1024 * 1024;
/// Unreadable lines beyond these are only counted.
const LINES_SHOWN: u64 = 10;

pub(super) struct Input {
    name: String,
    /// Its place on the command line.
    pub(super) rank: usize,
    reader: BufReader<Box<dyn Read>>,
    buffer: Vec<u8>,
    /// The number of the line read last.
    pub(super) line: u64,
    requests: u64,
    pub(super) skipped: u64,
}

impl Input {
    pub(super) fn open(path: &Path, rank: usize) -> Result<Self> {
        let name = path.display().to_string();
        let bytes: Box<dyn Read> = match name.as_str() {
            "-" => Box::new(io::stdin()),
            _ => Box::new(File::open(path).with_context(|| format!("cannot open {name}"))?),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let reader = BufReader::with_capacity(64 * 1024, Box::new(text) as Box<dyn Read>);
        Ok(Self { name, rank, reader, buffer: Vec::new(), line: 0, requests: 0, skipped: 0 })
    }

    pub(super) fn next(&mut self) -> Result<Option<Recorded>> {
        while let Some(whole) =
            self.read_line().with_context(|| format!("cannot read {}", self.name))?
        {
            let line = self.buffer.trim_ascii();
            match whole.then(|| Recorded::from_event(line)) {
                Some(Ok(request)) => {
                    self.requests += 1;
                    return Ok(Some(request));
                }
                Some(Err(_)) if line.is_empty() => {}
                Some(Err(why)) => self.skip(&why),
                None => self.skip(&format!("it is longer than {MAX_LINE_BYTES} bytes")),
            }
        }
        let unreadable = self.requests == 0 && self.skipped > 0;
        ensure!(
            !unreadable,
            "{} holds no readable event: it takes one JSON object a line",
            self.name
        );
        Ok(None)
    }

    /// Whether the line fitted the buffer, or `None` at the end.
    fn read_line(&mut self) -> io::Result<Option<bool>> {
        self.buffer.clear();
        let mut bounded = self.reader.by_ref().take(MAX_LINE_BYTES + 1);
        if bounded.read_until(b'\n', &mut self.buffer)? == 0 {
            return Ok(None);
        }
        self.line += 1;
        let whole = bounded.limit() > 0 || self.buffer.ends_with(b"\n");
        if !whole {
            self.reader.skip_until(b'\n')?;
        }
        Ok(Some(whole))
    }

    fn skip(&mut self, why: &str) {
        self.skipped += 1;
        if self.skipped <= LINES_SHOWN {
            eprintln!("warning: {}:{}: skipped: {why}", self.name, self.line);
        }
    }
}
