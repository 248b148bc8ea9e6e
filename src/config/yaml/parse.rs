//! Builds trees from the parser's events, within limits.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, Tag};

use super::{Content, Limits, Node, resolve};
use crate::config::problems::{Place, Problem, Problems, is_full};

pub(in crate::config) struct Parsed {
    /// Those that are not empty.
    pub documents: Vec<Node>,
    pub warnings: Vec<Problem>,
}

pub(in crate::config) fn parse(
    name: &str,
    bytes: &[u8],
    limits: Limits,
) -> Result<Parsed, Problems> {
    let file = Place::whole(name);
    if bytes.len() > limits.bytes {
        return Err(file
            .problem("", format!("is larger than the limit of {} bytes", limits.bytes))
            .into());
    }
    let text = text_of(bytes, &file)?;
    let options =
        granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let mut builder = Builder::default();
    for event in Parser::new_from_str_with_options(&text, options) {
        let step = match event {
            Ok((event, span)) => builder.take(event, file.on_line(span.start.line()), limits),
            Err(error) => {
                let line = error.marker().line();
                let hint = pasting_hint(&text, line).unwrap_or_default();
                Err(file
                    .on_line(line)
                    .problem("", format!("is not valid YAML: {}{hint}", error.info())))
            }
        };
        if let Err(problem) = step {
            builder.problems.push(problem);
            break;
        }
    }
    if builder.problems.is_empty() {
        Ok(Parsed { documents: builder.documents, warnings: builder.warnings })
    } else {
        Err(Problems(builder.problems))
    }
}

fn text_of(bytes: &[u8], file: &Place) -> Result<String, Problem> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // The parser would take a NUL for the end of the file, and drop the rest in silence.
    let is_foreign = |c: char| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER;
    if let Some(index) = text.lines().position(|line| line.contains(is_foreign)) {
        let message = "is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8";
        return Err(file.on_line(index + 1).problem("", message));
    }
    // Joining files leaves each one's byte-order mark at the start of a line.
    Ok(text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{FEFF}')).collect())
}

/// Text copied from a web page can hold its code fence, or spaces that no editor shows as different.
fn pasting_hint(text: &str, last_line: usize) -> Option<String> {
    if let Some(index) = text.lines().take(last_line).position(|line| line.starts_with("```")) {
        return Some(format!("; remove the Markdown code fence on line {}", index + 1));
    }
    let failing_line = text.lines().nth(last_line.saturating_sub(1));
    if failing_line.is_some_and(|line| line.contains(" [") && line.contains("]:")) {
        return Some("; put an IPv6 address with a port in quotes".to_owned());
    }
    let index = text.lines().take(last_line).position(|line| line.contains('\u{A0}'))?;
    Some(format!("; line {} has a no-break space, which YAML does not take for a space", index + 1))
}

/// How much a tree holds once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

/// A finished value.
#[derive(Clone)]
struct Built {
    node: Node,
    size: Size,
    height: usize,
}

/// A list or mapping whose end has not been seen. A mapping's children alternate key and value.
struct Open {
    place: Place,
    is_mapping: bool,
    anchor: usize,
    children: Vec<Node>,
    total_before: Size,
    height: usize,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    total: Size,
    documents: Vec<Node>,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, place: Place, limits: Limits) -> Result<(), Problem> {
        let mut height = 0;
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let size = Size { nodes: 1, bytes: text.len() };
                let content = self.scalar(&text, style, tag.as_deref(), &place)?;
                self.count(size);
                self.attach(
                    Built { node: Node { place: place.clone(), content }, size, height },
                    anchor,
                );
            }
            Event::Alias(anchor) => {
                let found = self.anchors.get(&anchor).cloned();
                let built = found.ok_or_else(|| {
                    place.problem("", "an alias refers to a value that contains it")
                })?;
                height = built.height;
                self.count(built.size);
                self.attach(built, 0);
            }
            Event::SequenceStart(_, anchor, _) => self.start(&place, false, anchor),
            Event::MappingStart(_, anchor, _) => self.start(&place, true, anchor),
            Event::SequenceEnd | Event::MappingEnd => self.end(),
            Event::DocumentEnd => self.anchors.clear(),
            _ => {}
        }
        let excess = if self.open.len() + height > limits.depth {
            format!("is nested deeper than the limit of {} levels", limits.depth)
        } else if self.total.nodes > limits.nodes {
            format!(
                "holds more than the limit of {} values, counting what aliases repeat",
                limits.nodes
            )
        } else if self.total.bytes > limits.bytes {
            format!(
                "is larger than the limit of {} bytes, counting what aliases repeat",
                limits.bytes
            )
        } else {
            return Ok(());
        };
        Err(place.problem("", excess))
    }

    fn scalar(
        &self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        place: &Place,
    ) -> Result<Content, Problem> {
        let plain = match tag.map(Tag::core_suffix) {
            None => style == ScalarStyle::Plain,
            Some(Some("str")) => false,
            Some(Some("int" | "float" | "bool" | "null")) => true,
            Some(_) => {
                return Err(place.problem(
                    "",
                    "this YAML tag is not supported; quote a value that starts with `!`",
                ));
            }
        };
        let is_key =
            self.open.last().is_some_and(|open| open.is_mapping && open.children.len() % 2 == 0);
        Ok(if !plain {
            Content::Quoted(text.into())
        } else if !is_key && resolve(text).is_some_and(|value| value.is_null()) {
            Content::Null
        } else {
            Content::Plain(text.into())
        })
    }

    fn count(&mut self, size: Size) {
        self.total.nodes += size.nodes;
        self.total.bytes += size.bytes;
    }

    fn start(&mut self, place: &Place, is_mapping: bool, anchor: usize) {
        self.open.push(Open {
            place: place.clone(),
            is_mapping,
            anchor,
            children: Vec::new(),
            total_before: self.total,
            height: 1,
        });
        self.total.nodes += 1;
    }

    fn end(&mut self) {
        let Some(mut open) = self.open.pop() else {
            return;
        };
        let content = if open.is_mapping {
            self.mapping(&open.children)
        } else {
            open.children.shrink_to_fit();
            Content::List(Arc::new(open.children))
        };
        let size = Size {
            nodes: self.total.nodes - open.total_before.nodes,
            bytes: self.total.bytes - open.total_before.bytes,
        };
        self.attach(
            Built { node: Node { place: open.place, content }, size, height: open.height },
            open.anchor,
        );
    }

    fn attach(&mut self, built: Built, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.height = parent.height.max(built.height + 1);
                parent.children.push(built.node);
            }
            None if built.node.is_null() => {}
            None => self.documents.push(built.node),
        }
    }

    fn mapping(&mut self, children: &[Node]) -> Content {
        let mut entries = Vec::with_capacity(children.len() / 2);
        let mut seen = HashMap::new();
        let mut merged = Vec::new();
        for [key, value] in children.as_chunks().0 {
            match &key.content {
                Content::Plain(name) if &**name == "<<" => {
                    merged.extend(value.items().unwrap_or(std::slice::from_ref(value)))
                }
                Content::Plain(name) | Content::Quoted(name) => {
                    let entry = key.with(value.content.clone());
                    match seen.entry(name) {
                        Entry::Vacant(unseen) => {
                            unseen.insert(entries.len());
                            entries.push((name.clone(), entry));
                        }
                        Entry::Occupied(first) => {
                            self.repeated_key(name, &entries[*first.get()].1, &entry)
                        }
                    }
                }
                _ => self.problems.push(key.place.problem(
                    "",
                    "a key must be text; is this a `{{ template }}` that was not filled in?",
                )),
            }
        }
        // A mapping's own keys win over merged ones, and earlier merged mappings over later ones.
        for source in merged {
            match source.entries() {
                Some(inherited) => {
                    for (name, value) in inherited {
                        if seen.insert(name, entries.len()).is_none() {
                            entries.push((name.clone(), value.clone()));
                        }
                    }
                }
                None => {
                    self.problems.push(source.place.problem("<<", "only mappings can be merged"))
                }
            }
        }
        Content::Mapping(Arc::new(entries))
    }

    fn repeated_key(&mut self, name: &str, first: &Node, again: &Node) {
        let twice =
            format!("this key is given twice, first on line {}", first.place.line.unwrap_or(1));
        if first.means_the_same_as(again) {
            if !is_full(&self.warnings) {
                self.warnings
                    .push(again.place.problem(name, format!("{twice}, with the same value")));
            }
            return;
        }
        let advice = match name {
            "apiVersion" | "kind" => "is a `---` line missing between two documents?",
            _ => "make one of the two",
        };
        self.problems
            .push(again.place.problem(name, format!("{twice}, with another value; {advice}")));
    }
}
