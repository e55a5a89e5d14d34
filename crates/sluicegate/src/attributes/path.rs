//! A request's path, as sent and as the servers behind us may resolve it.

use percent_encoding::percent_decode;

use super::{Buffer, Bytes, SpanKind, form::fold_case};

/// Adds the resolved path: decoded, in lower case, with no query, dot segment, `;parameter`, or
/// repeated or trailing slash.
///
/// Servers disagree on whether `%2F` ends a segment, so a path with one is added both ways.
pub(super) fn resolve(target: &[u8], buffer: &mut Buffer) {
    if is_resolved(target) {
        return buffer.add_text(target);
    }
    let path = without_query(target);
    buffer.add(SpanKind::Text, |out| {
        let decoded: Bytes = percent_decode(path).collect();
        join(decoded.split(|byte| matches!(byte, b'/' | b'\\')), out);
    });
    let hides_a_slash = |segment| percent_decode(segment).any(|byte| matches!(byte, b'/' | b'\\'));
    let segments = || path.split(|&byte| byte == b'/');
    if path.iter().any(|byte| matches!(byte, b'%' | b'\\')) && segments().any(hides_a_slash) {
        let decode = |segment| {
            percent_decode(segment).map(|byte| if byte == b'/' { b'\\' } else { byte }).collect()
        };
        buffer.add(SpanKind::SecondReading, |out| join::<Vec<u8>>(segments().map(decode), out));
    }
}

/// Appends the path without its query. Only what a client has no choice but to encode is decoded.
pub(crate) fn as_sent(target: &[u8], out: &mut Bytes) {
    let mut rest = without_query(target);
    while let [first, after @ ..] = rest {
        let escape = rest.get(..3).and_then(|escape| percent_decode(escape).next());
        let (byte, after) = match escape {
            Some(byte @ (b' ' | 0x80..)) if *first == b'%' => (byte, &rest[3..]),
            _ => (*first, after),
        };
        out.push(byte);
        rest = after;
    }
}

pub(super) fn query(target: &[u8]) -> &[u8] {
    let target = target.split(|&byte| byte == b'#').next().unwrap_or_default();
    target.splitn(2, |&byte| byte == b'?').nth(1).unwrap_or_default()
}

/// Nearly every path is its own resolution.
#[inline]
fn is_resolved(target: &[u8]) -> bool {
    let plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'-'..=b'9' | b'_');
    let clean = |ok, (&before, &byte): (&u8, &u8)| {
        ok & plain(byte) & !((before == b'/') & matches!(byte, b'/' | b'.'))
    };
    match target {
        [b'/'] => true,
        [b'/', .., last] if *last != b'/' => target.iter().zip(&target[1..]).fold(true, clean),
        _ => false,
    }
}

/// Also without the scheme and host of a whole URL.
fn without_query(target: &[u8]) -> &[u8] {
    let path = target.split(|byte| matches!(byte, b'?' | b'#')).next().unwrap_or_default();
    let mut parts = path.splitn(4, |&byte| byte == b'/');
    match (parts.next(), parts.next(), parts.next()) {
        (Some(scheme @ [.., b':']), Some([]), Some(host)) => &path[scheme.len() + 2 + host.len()..],
        _ => path,
    }
}

fn join<S: AsRef<[u8]>>(segments: impl Iterator<Item = S>, out: &mut Bytes) {
    let root = out.len();
    for segment in segments {
        match segment.as_ref().split(|&byte| byte == b';').next().unwrap_or_default() {
            b"" | b"." => {}
            b".." => {
                let parent = out[root..].iter().rposition(|&byte| byte == b'/');
                out.truncate(root + parent.unwrap_or(0));
            }
            name => {
                out.push(b'/');
                lower_case(name, out);
            }
        }
    }
    if out.len() == root {
        out.push(b'/');
    }
}

/// Appends one segment in lower case.
pub(crate) fn lower_case(segment: &[u8], out: &mut Bytes) {
    match str::from_utf8(segment) {
        // Folding turns a full-width slash into a real one, which must not start a segment.
        Ok(text) if !text.is_ascii() => out.extend(fold_case(text).replace('/', "\\").bytes()),
        _ => out.extend(segment.iter().map(u8::to_ascii_lowercase)),
    }
}
