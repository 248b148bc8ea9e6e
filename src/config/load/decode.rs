//! Reads a tree as its schema says, noting every misfit and going on without it.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{legacy, overlay, scalar, suggest};
use crate::config::decoded::Decoded;
use crate::config::problems::{Report, is_full};
use crate::config::yaml::{Content, Limits, Node};
use crate::config::{Addon, Kind, UnknownField, path, schema};

/// Which unknown fields of a file are errors. The others are warnings.
#[derive(Clone, Copy, PartialEq)]
pub enum RefusedFields {
    All,
    /// Those that look like a real field, misspelt or misplaced.
    NearMisses,
    None,
}

pub fn decode(
    kind: Kind,
    tree: Node,
    stored: bool,
    refused_fields: RefusedFields,
    report: &mut Report,
) -> Decoded {
    let decoded = Decoded::new(&tree, stored);
    let mut decoder = Decoder { kind, refused_fields, report, decoded, items_seen: 0 };
    let fields = decoder.mapping(&tree, schema::of(kind), "").unwrap_or_default();
    decoder.decoded.fields = fields;
    decoder.decoded
}

struct Decoder<'a> {
    kind: Kind,
    refused_fields: RefusedFields,
    report: &'a mut Report,
    decoded: Decoded,
    /// Text split at commas makes items that the parser did not count.
    items_seen: usize,
}

impl Decoder<'_> {
    fn refuse<T>(&mut self, node: &Node, field: &str, message: impl Display) -> Option<T> {
        let problems = if self.passes_misfits_on() {
            &mut self.report.warnings
        } else {
            &mut self.report.errors
        };
        problems.push(node.place.problem(field, message));
        self.decoded.refused.push(field.to_owned());
        None
    }

    /// The command that would correct a component's stored document must be able to read it.
    fn passes_misfits_on(&self) -> bool {
        self.kind.is_component() && self.decoded.stored.is_some()
    }

    fn value(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Value> {
        // An optional field's type is a list that ends in "null".
        let expected = schema["type"].as_str().or(schema["type"][0].as_str());
        let is_curly = |text: &str| text.starts_with(['“', '‘']) && text.ends_with(['”', '’']);
        if node.text().is_some_and(is_curly) && !is_full(&self.report.warnings) {
            let message = "these curly quotes are part of the value; YAML's quotes are \" and '";
            self.report.warnings.push(node.place.problem(field, message));
        }
        if schema["format"] == "endpoint"
            && node.text().is_some_and(|text| text.contains(char::is_uppercase))
        {
            self.report.warnings.push(node.place.problem(field, "this is put in lower case"));
        }
        match (schema["format"].as_str(), expected) {
            (Some("addon"), _) => self.addon(node, schema, field),
            (Some("extra-args"), _) => self.extra_args(node, schema, field),
            (_, Some("object")) => self.mapping(node, schema, field).map(Value::from),
            (_, Some("array")) => self.list(node, schema, field),
            (_, Some(expected)) => {
                let read =
                    if self.kind.is_component() { scalar::read_strictly } else { scalar::read };
                read(node, expected, schema)
                    .map_or_else(|fault| self.refuse(node, field, fault), Some)
            }
            (_, None) => Some(node.to_json()),
        }
    }

    fn mapping(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Map<String, Value>> {
        let Some(entries) = node.entries() else {
            let message = format!("expected `key: value` fields, found {}", node.shape());
            return self.refuse(node, field, message);
        };
        let (named, others) = (&schema["properties"], schema.get("additionalProperties"));
        if named.is_null() && others.is_none() {
            return node.to_json().as_object().cloned();
        }
        let mut fields = Map::new();
        for (name, child) in entries {
            // A label counts with an empty value too.
            let is_label = self.kind == Kind::Inventory && field.ends_with(".labels");
            let value = match named.get(&**name).or(others) {
                Some(_) if is_label && child.is_unset() => Some("".into()),
                Some(described) if self.counts_as_absent(child, described) => None,
                Some(described) => self
                    .value(child, described, &path::join(field, name))
                    .or_else(|| self.passes_misfits_on().then(|| child.to_json())),
                None => self.unknown_field(child, schema, field, name),
            };
            fields.extend(value.map(|value| (name.to_string(), value)));
        }
        let mut complete = true;
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            complete &= fields.contains_key(name);
            if node.get(name).is_none_or(Node::is_unset) && !fields.contains_key(name) {
                self.refuse::<()>(node, &path::join(field, name), "is required");
            }
        }
        if schema["maxProperties"] == 1 && fields.len() > 1 {
            let names: Vec<_> = fields.keys().map(|name| format!("`{name}`")).collect();
            return self.refuse(node, field, format!("give only one of {}", names.join(" and ")));
        }
        // A choice of one with nothing chosen takes its default.
        (complete && (schema["maxProperties"] != 1 || fields.len() == 1)).then_some(fields)
    }

    /// Go writes an unset field as its zero value. To the kubelet, though, `resolvConf: ""` has a meaning.
    fn counts_as_absent(&self, node: &Node, schema: &Value) -> bool {
        let zero = match node.text() {
            Some("") => schema["type"] != "array" && schema["type"][0] != "array",
            Some("0") => schema["minimum"] == 1,
            _ => false,
        };
        node.is_null() || (zero && !self.kind.is_component())
    }

    fn unknown_field(
        &mut self,
        node: &Node,
        section: &Value,
        parent: &str,
        name: &str,
    ) -> Option<Value> {
        let field = path::join(parent, name);
        let worth_advice = !is_full(&self.report.errors) && !is_full(&self.report.warnings);
        let advice = if name.contains('\u{A0}') {
            Some("it has a no-break space, which YAML does not take for a space".to_owned())
        } else if worth_advice {
            suggest::advice(self.kind, parent, section, name, node)
        } else {
            None
        };
        let problem = |fate: &str| {
            let advice = advice.as_ref().map(|advice| format!("; {advice}")).unwrap_or_default();
            node.place.problem(&field, format!("unknown field{fate}{advice}"))
        };
        if self.kind.is_component() {
            self.report.warnings.push(problem(", passed on as it is"));
            return Some(node.to_json());
        }
        if self.decoded.stored.is_some() {
            self.report.warnings.push(problem(", kept as it is"));
            let parent = format!("/{parent}").replace(['.', '['], "/").replace(']', "");
            let parent = parent.trim_end_matches('/').to_owned();
            self.decoded.unknown_fields.push(UnknownField {
                parent,
                name: name.to_owned(),
                value: node.to_json(),
            });
            return None;
        }
        let is_refused = match self.refused_fields {
            _ if legacy::is_harmless(self.kind, &field, node) => false,
            RefusedFields::All => true,
            RefusedFields::NearMisses => advice.is_some() || !worth_advice,
            RefusedFields::None => false,
        };
        if is_refused {
            self.report.errors.push(problem(""));
        } else {
            self.report.warnings.push(problem(", ignored"));
        }
        None
    }

    fn list(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Value> {
        if self.kind.is_component() && node.text().is_some() {
            let message = "expected a list, found a single value; put it in `[ ]`";
            return self.refuse(node, field, message);
        }
        let Some(items) = overlay::as_list(node) else {
            let message = "expected a list, found a mapping; start each entry with `- `";
            return self.refuse(node, field, message);
        };
        self.items_seen += items.len();
        let limit = Limits::CONFIGURATION.nodes;
        if self.items_seen > limit {
            let message = format!("the document holds more than the limit of {limit} values");
            return self.refuse(node, field, message);
        }
        let (mut kept, mut values) = (Vec::new(), Vec::new());
        for (index, item) in items.iter().enumerate() {
            if !item.is_null()
                && let Some(value) =
                    self.value(item, &schema["items"], &format!("{field}[{index}]"))
            {
                kept.push(index);
                values.push(value);
            }
        }
        if kept.len() < items.len() {
            self.decoded.kept_items.insert(field.to_owned(), kept);
        }
        Some(values.into())
    }

    fn extra_args(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Value> {
        let Some(args) = overlay::as_args(node) else {
            return self.refuse(node, field, "expected a list of `name` and `value` entries");
        };
        if let Some([(name, _), ..]) = node.entries() {
            let message = format!(
                "this mapping is v1beta3's form, which kubeadm refuses here; write a list such as `- name: {name}` with `value: \"...\"` below it"
            );
            self.report.warnings.push(node.place.problem(field, message));
        }
        let mut args = self.list(&node.with(Content::List(Arc::new(args))), schema, field)?;
        for arg in args.as_array_mut().into_iter().flatten() {
            let written = arg["name"].as_str().unwrap_or_default();
            let name = written.trim_start_matches('-');
            if name != written && !is_full(&self.report.warnings) {
                let message =
                    format!("`{written}` is read as `{name}`; a name has no leading dashes");
                self.report.warnings.push(node.place.problem(field, message));
            }
            arg["name"] = name.to_owned().into();
        }
        Some(args)
    }

    fn addon(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Value> {
        let written = match node.text() {
            Some(name) => name.into(),
            None => Value::from(self.mapping(node, schema, field)?),
        };
        match serde_json::from_value::<Addon>(written.clone()) {
            Ok(_) => Some(written),
            Err(error) => self.refuse(node, field, error),
        }
    }
}
