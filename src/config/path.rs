//! Field paths such as `apiServer.extraArgs[0].name`.

use std::sync::Arc;

use crate::config::yaml::{Content, Node};

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

pub fn steps(path: &str) -> impl Iterator<Item = Step<'_>> {
    path.split(['.', '[']).filter(|piece| !piece.is_empty()).map(|piece| {
        let index = piece.strip_suffix(']').and_then(|digits| digits.parse().ok());
        index.map_or(Step::Key(piece), Step::Index)
    })
}

pub fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

/// Whether `path` is `ancestor` or lies under it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

pub fn child<'a>(node: &'a Node, step: Step<'_>) -> Option<&'a Node> {
    match step {
        Step::Key(key) => node.get(key),
        Step::Index(index) => node.items()?.get(index),
    }
}

pub fn find<'a>(root: &'a Node, path: &str) -> Option<&'a Node> {
    steps(path).try_fold(root, child)
}

/// The node at `path`; whatever is missing on the way is made as a copy of `blank`. `None` if
/// something of another shape is in the way, which decoding reports.
pub fn make<'a>(root: &'a mut Node, path: &str, blank: &Node) -> Option<&'a mut Node> {
    steps(path).try_fold(root, |node, step| {
        if node.is_unset() {
            *node = blank.with(match step {
                Step::Key(_) => Content::Mapping(Arc::default()),
                Step::Index(_) => Content::List(Arc::default()),
            });
        }
        match (&mut node.content, step) {
            (Content::Mapping(entries), Step::Key(key)) => {
                let entries = Arc::make_mut(entries);
                let index =
                    entries.iter().position(|(name, _)| **name == *key).unwrap_or_else(|| {
                        entries.push((key.into(), blank.clone()));
                        entries.len() - 1
                    });
                Some(&mut entries[index].1)
            }
            (Content::List(items), Step::Index(index)) => {
                let items = Arc::make_mut(items);
                items.resize(items.len().max(index + 1), blank.clone());
                Some(&mut items[index])
            }
            _ => None,
        }
    })
}

pub fn remove(root: &mut Node, path: &str) -> Option<Node> {
    let removed = find(root, path)?.clone();
    let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
    if let Content::Mapping(entries) = &mut make(root, parent, &removed)?.content {
        Arc::make_mut(entries).retain(|(name, _)| **name != *key);
    }
    Some(removed)
}
