//! Imports follow the path of a request, and none points back along it.

use std::{collections::BTreeMap, fs, path::Path};

use crate::support::{files_under, root};

/// A crate's modules. Each may use only those in later rows.
type Layers = &'static [&'static [&'static str]];

const LIBRARY: Layers = &[
    &["internal"],
    &["http"],
    &["keyed", "limiter"],
    &["rules", "wait"],
    &["decision"],
    &["store"],
    &["attributes", "clock", "latency"],
];

const SERVER: Layers = &[
    &["commands"],
    &["api", "gateway", "replay"],
    &["envoy", "instance"],
    &["admin"],
    &["source"],
    &["operate", "store"],
    &["json", "net"],
    &["blocking", "flags", "log", "web"],
];

#[test]
fn no_import_in_the_library_points_back() {
    check(&root().join("crates/sluicegate/src"), "lib.rs", LIBRARY);
}

#[test]
fn no_import_in_the_server_points_back() {
    check(&root().join("crates/sluicegate-server/src"), "main.rs", SERVER);
}

fn check(source: &Path, top: &str, layers: Layers) {
    let row = |module: &str| layers.iter().position(|row| row.contains(&module));
    let homes = homes(&code(&source.join(top)));
    let mut imports = 0;
    for file in files_under(source, "rs") {
        let path = file.strip_prefix(source).unwrap().to_str().unwrap();
        if path == top || path.contains("tests") || path.contains("simulation") {
            continue;
        }
        let module = path.split(['/', '.']).next().unwrap();
        let own = row(module).unwrap_or_else(|| panic!("give `{module}` a row in this test"));
        for name in code(&file).split("crate::").skip(1).flat_map(first_names) {
            let used = homes.get(name).map_or(name, String::as_str);
            let is_onward = used == module || row(used).is_none_or(|row| row > own);
            assert!(is_onward, "{path} uses `{name}`, which points back to `{used}`");
            imports += 1;
        }
    }
    assert!(imports > 50, "only {imports} imports were seen");
}

/// Without comments and tests.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ")
}

/// The module behind each name that the crate's root exports.
fn homes(top: &str) -> BTreeMap<String, String> {
    let exports = top.split("pub use ").skip(1).filter_map(|export| export.split_once("::"));
    let names = |(module, rest): (&str, &str)| {
        first_names(rest).into_iter().map(|name| (name.into(), module.into())).collect::<Vec<_>>()
    };
    exports.flat_map(names).collect()
}

/// `a` of `a::b`, or `a` and `d` of `{a::{b, c}, d}`.
fn first_names(path: &str) -> Vec<&str> {
    let word_at = |at: usize| {
        path[at..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    };
    if !path.starts_with('{') {
        return vec![word_at(0)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, mark) in path.match_indices(['{', '}', ',']) {
        depth += i32::from(mark == "{") - i32::from(mark == "}");
        match depth {
            0 => break,
            1 if mark != "}" => names.push(word_at(at + 1)),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}
