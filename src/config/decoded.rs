//! What decoding hands to validation.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::api::UnknownField;
use super::path::{self, Step};
use super::problems::{Place, Problem};
use super::yaml::Node;

/// The fields of a document that fit their types, and the way back to where each was written.
pub struct Decoded {
    pub fields: Map<String, Value>,
    pub unknown_fields: Vec<UnknownField>,
    tree: Node,
    /// The origin of the document, if it is a stored one.
    pub stored: Option<Arc<str>>,
    /// Fields left out because of an error.
    pub refused: Vec<String>,
    /// For a list that lost items, where the remaining ones were written.
    pub kept_items: HashMap<String, Vec<usize>>,
}

impl Decoded {
    pub fn new(tree: &Node, is_stored: bool) -> Self {
        Self {
            fields: Map::new(),
            unknown_fields: Vec::new(),
            tree: tree.clone(),
            stored: is_stored.then(|| tree.place.origin.clone()),
            refused: Vec::new(),
            kept_items: HashMap::new(),
        }
    }

    /// The path under which `field` was written, and its place or that of its nearest ancestor.
    pub fn locate(&self, field: &str) -> (String, &Place) {
        let mut written = String::new();
        let mut node = Some(&self.tree);
        let mut place = &self.tree.place;
        for mut step in path::steps(field) {
            written = match &mut step {
                Step::Key(key) => path::join(&written, key),
                Step::Index(index) => {
                    let kept = self.kept_items.get(&written);
                    if let Some(original) = kept.and_then(|kept| kept.get(*index)) {
                        *index = *original;
                    }
                    format!("{written}[{index}]")
                }
            };
            node = node.and_then(|node| path::child(node, step));
            place = node.map_or(place, |node| &node.place);
        }
        (written, place)
    }

    pub fn problem(&self, field: &str, message: impl Display) -> Problem {
        let (field, place) = self.locate(field);
        place.problem(&field, message)
    }

    pub fn is_stored(&self, field: &str) -> bool {
        self.stored.as_ref() == Some(&self.locate(field).1.origin)
    }

    /// Whether an error was already reported at or under `field`.
    pub fn refused(&self, field: &str) -> bool {
        self.refused.iter().any(|refused| path::is_within(refused, field))
    }

    /// Whether the key is there with nothing after it.
    pub fn is_bare(&self, field: &str) -> bool {
        path::find(&self.tree, field).is_some_and(Node::is_null)
    }
}
