//! Lays flags and fallbacks over a document.

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::json;

use crate::config::yaml::{Content, Limits, Node};
use crate::config::{ExtraArgs, path};

/// Sections that switch something on by being there.
const SWITCHES: [&str; 4] =
    ["controlPlane", "discovery.bootstrapToken", "discovery.file", "etcd.external"];

/// Linux passes no longer argument to a program.
const LONGEST_FLAG: usize = 128 << 10;

pub fn set(tree: &mut Node, path: &str, value: &Node) {
    let Some(target) = path::make(tree, path, &value.with(Content::Null)) else {
        return;
    };
    if path.ends_with("xtraArgs") {
        if let (Some(mut args), Some(given)) = (as_args(target), as_args(value)) {
            args.retain(|arg| given.iter().all(|other| name_of(other) != name_of(arg)));
            *target = value.with(Content::List(Arc::new([args, given].concat())));
        } else if as_args(target).is_some() {
            *target = value.clone();
        }
    } else if path.ends_with("ignorePreflightErrors") {
        if let (Some(listed), Some(given)) = (as_list(target), as_list(value)) {
            *target = value.with(Content::List(Arc::new([listed, given].concat())));
        }
    } else if let Some(entries) = value.entries().filter(|_| !target.is_unset()) {
        entries.iter().for_each(|(key, value)| set(target, key, value));
    } else {
        *target = value.clone();
    }
}

fn name_of(arg: &Node) -> Option<&str> {
    Some(arg.get("name")?.text()?.trim_start_matches('-'))
}

pub fn fill(tree: &mut Node, path: &str, value: &Node) {
    let absent = |path: &str| path::find(tree, path).is_none_or(Node::is_unset);
    let address =
        path::find(tree, path).and_then(Node::text).and_then(|text| text.parse::<IpAddr>().ok());
    let asks_for_detection =
        path.ends_with("advertiseAddress") && address.is_some_and(|ip| ip.is_unspecified());
    let switched_off =
        SWITCHES.iter().any(|switch| path::is_within(path, switch) && absent(switch));
    if (absent(path) || asks_for_detection) && !switched_off {
        set(tree, path, value);
    }
}

/// A list's items, or the pieces of text separated by commas.
pub fn as_list(node: &Node) -> Option<Vec<Node>> {
    match &node.content {
        Content::Null => Some(Vec::new()),
        Content::List(items) => Some(items.to_vec()),
        Content::Plain(text) | Content::Quoted(text) => {
            let pieces = text.split(',').map(str::trim).filter(|piece| !piece.is_empty());
            // One beyond the limit is enough for the list to be refused.
            let pieces = pieces.take(Limits::CONFIGURATION.nodes + 1);
            Some(pieces.map(|piece| node.with(Content::Quoted(piece.into()))).collect())
        }
        Content::Mapping(_) => None,
    }
}

/// Extra arguments as `name` and `value` entries, from a list, a mapping or `name=value` text.
pub fn as_args(node: &Node) -> Option<Vec<Node>> {
    if let Some(text) = node.text() {
        if text.len() > LONGEST_FLAG {
            return None;
        }
        let args = text.parse::<ExtraArgs>().ok()?;
        return as_list(&Node::from_json(&json!(args), &node.place));
    }
    let Some(entries) = node.entries() else {
        return as_list(node);
    };
    let entry = |(name, value): &(Arc<str>, Node)| {
        let name = value.with(Content::Quoted(name.clone()));
        value.with(Content::Mapping(Arc::new(vec![
            ("name".into(), name),
            ("value".into(), value.clone()),
        ])))
    };
    Some(entries.iter().map(entry).collect())
}
