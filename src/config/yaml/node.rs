//! A parsed document that remembers where each value stood and how it was typed.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::resolve;
use crate::config::problems::Place;

#[derive(Clone, Debug)]
pub(in crate::config) struct Node {
    /// For the value of a key, the key's line.
    pub place: Place,
    pub content: Content,
}

/// Shared, so that an alias costs nothing until it has been counted against the limits.
#[derive(Clone, Debug)]
pub(in crate::config) enum Content {
    Null,
    /// Without quotes: a boolean or number if it looks like one and the reader wants one.
    Plain(Arc<str>),
    Quoted(Arc<str>),
    List(Arc<Vec<Node>>),
    Mapping(Arc<Vec<(Arc<str>, Node)>>),
}

impl Node {
    pub fn from_json(value: &Value, place: &Place) -> Self {
        let child = |value| Self::from_json(value, place);
        let content = match value {
            Value::Null => Content::Null,
            Value::String(text) => Content::Quoted(text.as_str().into()),
            Value::Bool(_) | Value::Number(_) => Content::Plain(value.to_string().into()),
            Value::Array(items) => Content::List(Arc::new(items.iter().map(child).collect())),
            Value::Object(fields) => Content::Mapping(Arc::new(
                fields.iter().map(|(key, value)| (key.as_str().into(), child(value))).collect(),
            )),
        };
        Self { place: place.clone(), content }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Plain(text) => resolve(text).unwrap_or_else(|| (**text).into()),
            Content::Quoted(text) => (**text).into(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Mapping(entries) => {
                entries.iter().map(|(key, value)| (&**key, value.to_json())).collect()
            }
        }
    }

    pub fn with(&self, content: Content) -> Self {
        Self { place: self.place.clone(), content }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// Go cannot tell an empty string from a field left out, and files rely on that.
    pub fn is_unset(&self) -> bool {
        self.is_null() || self.text() == Some("")
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Node]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn entries(&self) -> Option<&[(Arc<str>, Node)]> {
        match &self.content {
            Content::Mapping(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()?.iter().find(|(name, _)| **name == *key).map(|(_, value)| value)
    }

    /// Quotes and the order of keys aside. It costs no more than the smaller of the two.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::List(a), Content::List(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.means_the_same_as(b))
            }
            (Content::Mapping(a), Content::Mapping(b)) if a.len() == b.len() => {
                let b: HashMap<_, _> = b.iter().map(|(name, value)| (name, value)).collect();
                a.iter().all(|(name, a)| b.get(name).is_some_and(|b| a.means_the_same_as(b)))
            }
            (Content::Null, Content::Null) => true,
            _ => self.text().is_some() && self.text() == other.text(),
        }
    }

    /// What this is, for a message that must not show the value.
    pub fn shape(&self) -> &'static str {
        match self.content {
            Content::Null => "nothing",
            Content::Plain(_) | Content::Quoted(_) => "a single value",
            Content::List(_) => "a list",
            Content::Mapping(_) => "a mapping",
        }
    }
}
