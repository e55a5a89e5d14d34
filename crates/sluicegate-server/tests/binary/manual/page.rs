//! The Markdown files, as far as the tests read them.

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::{files_under, root};

#[derive(Default)]
pub(super) struct Page {
    /// From the top of the repository.
    pub(super) name: String,
    pub(super) text: String,
    /// Each block of code with its language, which is empty for an indented one.
    pub(super) blocks: Vec<(String, String)>,
    /// The code within sentences and tables.
    pub(super) spans: Vec<String>,
    pub(super) links: Vec<String>,
    pub(super) anchors: Vec<String>,
}

impl Page {
    pub(super) fn all() -> Vec<Self> {
        let below =
            ["crates", "docs", "examples"].map(|folder| files_under(&root().join(folder), "md"));
        let top = ["README", "ARCHITECTURE", "CHANGELOG", "CONTRIBUTING"]
            .map(|name| root().join(format!("{name}.md")));
        let files = top.iter().chain(below.iter().flatten());
        files.map(|file| Self::read(file.strip_prefix(root()).unwrap().to_str().unwrap())).collect()
    }

    pub(super) fn read(name: &str) -> Self {
        let text = fs::read_to_string(root().join(name)).unwrap();
        let mut page = Self { name: name.to_owned(), text: text.clone(), ..Self::default() };
        let (mut language, mut words) = (String::new(), String::new());
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                    (language, words) = (fence.to_string(), String::new());
                }
                Event::Start(Tag::CodeBlock(_) | Tag::Heading { .. }) => {
                    (language, words) = Default::default();
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(text) => words += &text,
                Event::Code(span) => {
                    words += &span;
                    page.spans.push(span.to_string());
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((language.clone(), words.clone()))
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&words)),
                _ => {}
            }
        }
        page
    }

    pub(super) fn blocks_in(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |(language, _)| language == wanted).map(|(_, code)| &**code)
    }
}

/// As code hosts make them.
fn anchor(heading: &str) -> String {
    let kept = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
    heading.to_lowercase().replace(' ', "-").chars().filter(kept).collect()
}
