//! From the text of a rules file to [`Rules`], or to an error that points at the mistake.

mod aftermath;
mod condition;
mod rule;
mod terms;
mod yaml;

use std::{
    collections::HashMap,
    fs::File,
    hash::Hasher,
    io::{self, Read},
    path::Path,
};

use siphasher::sip::SipHasher24;

use self::yaml::{Content, Node};
use super::{
    Rules, RulesError,
    catalog::Catalog,
    error::{Place, Remark},
    matching::{Condition, Index},
    rule::Rule,
};

const MAX_FILE_BYTES: u64 = 16 << 20;
const FIELDS: &[&str] = &["rules", "unless", "ipv6_prefix", "max_body"];

/// What is gathered on the way through a file.
struct Reader {
    catalog: Catalog,
    warnings: Vec<Remark>,
    digest: SipHasher24,
}

pub(super) fn file(path: &Path) -> Result<Rules, RulesError> {
    let source = read_to_string(path, MAX_FILE_BYTES).map_err(|error| {
        let remark = Place::default().remark(format_args!("cannot read the rules: {error}"));
        remark.into_error(Some(path), "")
    })?;
    text(&source, Some(path))
}

pub(super) fn text(text: &str, file: Option<&Path>) -> Result<Rules, RulesError> {
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(Place::default().remark(too_large(MAX_FILE_BYTES)).into_error(file, ""));
    }
    let text = text.trim_start_matches('\u{feff}');
    let root = yaml::parse(text).map_err(|remark| remark.into_error(file, text))?;
    compile(&root, text, file)
}

pub(super) fn single(limit: &str, key: &str) -> Result<Rules, RulesError> {
    let map = |entries: Vec<(&str, Node)>| {
        Node::from(Content::Map(entries.into_iter().map(|(k, v)| (k.into(), v)).collect()))
    };
    let parts = Content::List(key.split(',').map(|name| name.trim().into()).collect());
    let rule =
        map(vec![("name", "default".into()), ("limit", limit.into()), ("key", parts.into())]);
    let root = map(vec![("rules", Content::List(vec![rule]).into())]);
    compile(&root, &format!("{limit} {key}"), None)
}

fn compile(root: &Node, text: &str, file: Option<&Path>) -> Result<Rules, RulesError> {
    let mut reader =
        Reader { catalog: Catalog::new(), warnings: Vec::new(), digest: SipHasher24::new() };
    reader.digest.write(text.as_bytes());
    let (mut rules, mut warnings) = reader.rules(root).map_err(|e| e.into_error(file, text))?;
    let lines: Vec<&str> = text.lines().collect();
    warnings.sort_by_key(|warning| warning.at);
    warnings.dedup();
    rules.warnings = warnings.into_iter().map(|remark| remark.into_warning(file, &lines)).collect();
    Ok(rules)
}

impl Reader {
    fn rules(mut self, root: &Node) -> Result<(Rules, Vec<Remark>), Remark> {
        if root.is_nothing() {
            let empty = Place { line: 1, column: 1 }.remark("the rules file is empty");
            return Err(empty.help("to limit nothing, write `rules: []`"));
        }
        let fields = root.fields("a rules file", FIELDS)?;
        let ipv6_prefix = fields.read("ipv6_prefix", |node| match node.number()? {
            bits @ 1..=128 => Ok(bits as u8),
            _ => Err(node.at.remark("an IPv6 prefix has 1 to 128 bits")),
        })?;
        let unless = fields.read("unless", |node| self.exemption(node))?;
        let rules = self.list(fields.require("rules", "[{ name: per-ip, limit: 60/min }]")?)?;
        let rules = Rules {
            index: Index::new(rules.iter().map(|rule| &rule.matches), &self.catalog),
            positions: rules.iter().map(|rule| rule.name).zip(0..).collect(),
            rules,
            unless: unless.unwrap_or_else(Condition::never),
            catalog: self.catalog,
            ipv6_prefix: ipv6_prefix.unwrap_or(64),
            max_body: fields.read("max_body", size)?.unwrap_or(1 << 20),
            version: format!("{:012x}", self.digest.finish() >> 16),
            warnings: Vec::new(),
        };
        Ok((rules, self.warnings))
    }

    fn list(&mut self, node: &Node) -> Result<Vec<Rule>, Remark> {
        let Content::List(items) = &node.content else {
            return Err(node.expected("a list of rules").help("start each rule with `- name:`"));
        };
        let mut lines = HashMap::new();
        let read = |item: &Node| {
            let rule = self.rule(item)?;
            match lines.insert(rule.name, item.at.line) {
                None => Ok(rule),
                Some(line) => Err(item
                    .at
                    .remark(format_args!("two rules are named `{}`", rule.name))
                    .help(format_args!("the other is on line {line}: rename one of them"))),
            }
        };
        items.iter().map(read).collect()
    }
}

fn size(node: &Node) -> Result<usize, Remark> {
    let text = node.text()?.trim().to_ascii_lowercase();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let factor = match unit.trim() {
        "" | "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        _ => None,
    };
    let number = text[..text.len() - unit.len()].parse::<usize>().ok();
    let bytes = number.zip(factor).and_then(|(number, factor)| number.checked_mul(factor));
    bytes.filter(|bytes| (1..=128 << 20).contains(bytes)).ok_or_else(|| {
        node.at.remark("expected a size of up to 128MiB").help("for example 64KiB or 4MiB")
    })
}

fn read_to_string(path: &Path, most: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(too_large(most)));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8: save the file as UTF-8"))
    })
}

fn too_large(most: u64) -> String {
    format!("the file is larger than {} MiB", most >> 20)
}
