//! Works out what an unknown field was meant to be.

use serde_json::Value;

use super::legacy;
use crate::config::spelling::letters;
use crate::config::yaml::Node;
use crate::config::{Kind, nearest, path, schema};

/// Advice on the unknown field `name`, found in the mapping at `parent` that `section` describes.
pub fn advice(
    kind: Kind,
    parent: &str,
    section: &Value,
    name: &str,
    value: &Node,
) -> Option<String> {
    by_name(kind, parent, section, name).or_else(|| by_place(parent, section, name, value))
}

/// For a name that resembles none, written where it can only have been meant to count.
fn by_place(parent: &str, section: &Value, name: &str, value: &Node) -> Option<String> {
    let siblings =
        || section["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
    // By custom, such a field only holds YAML anchors.
    if name.starts_with("x-") {
        return None;
    }
    let mut inner = value.entries().unwrap_or_default().iter().map(|(name, _)| name);
    if let Some(real) = inner.find(|name| section["properties"].get(&***name).is_some()) {
        return Some(format!("`{real}` belongs one level up"));
    }
    if let Some(args) = siblings().find(|it| it.ends_with("xtraArgs") && name.contains('-')) {
        return Some(format!("a flag goes in `{args}`"));
    }
    let first_word = |name: &str| name.split(|c: char| !c.is_lowercase()).next().map(String::from);
    let is_related =
        |sibling: &&String| parent.ends_with(']') || first_word(sibling) == first_word(name);
    let related: Vec<_> = siblings().filter(is_related).map(|it| format!("`{it}`")).collect();
    (!related.is_empty()).then(|| format!("did you mean {}?", related.join(" or ")))
}

fn by_name(kind: Kind, parent: &str, section: &Value, name: &str) -> Option<String> {
    if let Some(fate) = legacy::fate(kind, &path::join(parent, name)) {
        return Some(fate);
    }
    let siblings = section["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
    let sibling = nearest(name, siblings.map(String::as_str));
    let misspelt = sibling.map(|sibling| format!("did you mean `{sibling}`?"));
    if sibling.is_some_and(|sibling| letters(sibling) == letters(name)) {
        return misspelt;
    }
    let fields = fields_of(kind);
    if let Some(advice) = misplaced(&fields, parent, name).or(misspelt) {
        return Some(advice);
    }
    if let Some(advice) = in_another_kind(name) {
        return Some(advice);
    }
    // It may be both misspelt and misplaced.
    let meant = nearest(name, fields.iter().map(|(_, name)| *name))?;
    misplaced(&fields, parent, meant)
}

/// The same name at another level, preferring the section it was written in.
fn misplaced(fields: &[(String, &str)], parent: &str, name: &str) -> Option<String> {
    let shared = |field: &str| {
        field.split('.').zip(parent.split(['.', '['])).take_while(|(a, b)| a == b).count()
    };
    let matches: Vec<_> = named(fields, name).collect();
    let best = matches.iter().map(|field| shared(field)).max()?;
    let closest: Vec<_> = matches
        .iter()
        .filter(|field| shared(field) == best)
        .map(|field| format!("`{field}`"))
        .collect();
    Some(format!("did you mean {}? Check the indentation", closest.join(" or ")))
}

fn in_another_kind(name: &str) -> Option<String> {
    Kind::ALL.into_iter().find_map(|kind| {
        named(&fields_of(kind), name)
            .next()
            .map(|field| format!("did you mean `{field}` of {kind}?"))
    })
}

fn named<'a>(fields: &'a [(String, &str)], name: &str) -> impl Iterator<Item = &'a String> {
    let name = letters(name);
    fields.iter().filter(move |(_, last)| letters(last) == name).map(|(field, _)| field)
}

/// Every field's path and name, not descending into lists.
fn fields_of(kind: Kind) -> Vec<(String, &'static str)> {
    fn collect(schema: &'static Value, parent: &str, found: &mut Vec<(String, &'static str)>) {
        for (name, child) in schema["properties"].as_object().into_iter().flatten() {
            let field = path::join(parent, name);
            found.push((field.clone(), name));
            collect(child, &field, found);
        }
    }
    let mut found = Vec::new();
    collect(schema::of(kind), "", &mut found);
    found
}
