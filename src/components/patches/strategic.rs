//! Kubernetes' strategic merge patch, for Pods and what holds a Pod template.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder/";
const DELETE_FROM_LIST: &str = "$deleteFromPrimitiveList/";

/// What makes two list items the same item.
#[derive(Clone, Copy)]
enum Identity {
    Field(&'static str),
    Whole,
}

impl Identity {
    /// `None` for a list that a patch replaces. Within our targets a field's name is enough to tell.
    fn of_list(name: &str) -> Option<Self> {
        Some(Self::Field(match name {
            "containers"
            | "initContainers"
            | "ephemeralContainers"
            | "env"
            | "volumes"
            | "imagePullSecrets"
            | "schedulingGates"
            | "resourceClaims" => "name",
            "ports" => "containerPort",
            "volumeMounts" => "mountPath",
            "volumeDevices" => "devicePath",
            "hostAliases" => "ip",
            "topologySpreadConstraints" => "topologyKey",
            "ownerReferences" => "uid",
            "finalizers" => return Some(Self::Whole),
            _ => return None,
        }))
    }

    fn of(self, item: &Value) -> &Value {
        match self {
            Self::Field(key) => &item[key],
            Self::Whole => item,
        }
    }

    /// Where each identity first occurs.
    fn positions(self, list: &[Value]) -> HashMap<Value, usize> {
        list.iter().enumerate().rev().map(|(index, item)| (self.of(item).clone(), index)).collect()
    }
}

pub fn merge(target: &mut Value, patch: &Value) -> Result<()> {
    let Value::Object(patch) = patch else {
        *target = patch.clone();
        return Ok(());
    };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    match patch.get(DIRECTIVE) {
        None => merge_fields(&mut fields, patch)?,
        Some(directive) if directive == "delete" => fields.clear(),
        Some(directive) if directive == "replace" => {
            fields.clear();
            merge_fields(&mut fields, patch)?;
        }
        Some(other) => bail!("unknown {DIRECTIVE} {other}: it can be replace or delete"),
    }
    *target = fields.into();
    Ok(())
}

fn merge_fields(fields: &mut Map<String, Value>, patch: &Map<String, Value>) -> Result<()> {
    let ordered = patch.keys().filter_map(|directive| directive.strip_prefix(SET_ORDER));
    let before: HashMap<_, _> =
        ordered.filter_map(|name| Some((name, fields.get(name)?.clone()))).collect();
    if let Some(retained) = patch.get(RETAIN_KEYS) {
        let retained: HashSet<_> =
            as_list(RETAIN_KEYS, retained)?.iter().filter_map(Value::as_str).collect();
        let is_retained = |name: &str| retained.contains(name);
        for (name, _) in plain_fields(patch).filter(|(_, value)| !value.is_null()) {
            ensure!(is_retained(name), "{name} is set but missing from {RETAIN_KEYS}");
        }
        fields.retain(|name, _| is_retained(name));
    }
    fields.retain(|name, _| !patch.get(name).is_some_and(Value::is_null));
    for (name, value) in plain_fields(patch).filter(|(_, value)| !value.is_null()) {
        merge_field(fields, name, value).with_context(|| name.clone())?;
    }
    for (directive, value) in patch.iter().filter(|(name, _)| name.starts_with('$')) {
        if let Some(name) = directive.strip_prefix(DELETE_FROM_LIST) {
            let unwanted: HashSet<_> = as_list(directive, value)?.iter().collect();
            if let Some(Value::Array(list)) = fields.get_mut(name) {
                list.retain(|item| !unwanted.contains(item));
            }
        } else if let Some(name) = directive.strip_prefix(SET_ORDER) {
            let order = as_list(directive, value)?;
            let old = before.get(name).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            if let Some(Value::Array(list)) = fields.get_mut(name) {
                reorder(list, order, old, Identity::of_list(name).unwrap_or(Identity::Whole));
            }
        } else {
            ensure!([DIRECTIVE, RETAIN_KEYS].contains(&&**directive), "unknown {directive}");
        }
    }
    Ok(())
}

fn merge_field(fields: &mut Map<String, Value>, name: &str, patch: &Value) -> Result<()> {
    let field = fields.entry(name).or_insert(Value::Null);
    let Value::Array(items) = patch else { return merge(field, patch) };
    let is_replace_marker = |item: &Value| item[DIRECTIVE] == "replace";
    let (markers, items): (Vec<_>, Vec<_>) = items.iter().cloned().partition(is_replace_marker);
    *field = match Identity::of_list(name) {
        Some(identity) if markers.is_empty() => {
            merge_list(field.as_array().map_or(&[], Vec::as_slice), &items, identity)?.into()
        }
        _ => {
            let has_directive = items.iter().any(|item| item.get(DIRECTIVE).is_some());
            ensure!(
                !has_directive,
                "this list is replaced whole, so {DIRECTIVE} cannot pick from it"
            );
            items.into()
        }
    };
    Ok(())
}

fn merge_list(old: &[Value], patch: &[Value], identity: Identity) -> Result<Vec<Value>> {
    if let Identity::Field(key) = identity {
        ensure!(patch.iter().all(|item| item.get(key).is_some()), "every item needs its `{key}`");
    }
    let (deletions, changes): (Vec<_>, Vec<_>) =
        patch.iter().cloned().partition(|item| item[DIRECTIVE] == "delete");
    let mut list = old.to_vec();
    let deleted = identity.positions(&deletions);
    list.retain(|item| !deleted.contains_key(identity.of(item)));
    let mut positions = identity.positions(&list);
    for change in &changes {
        let index = *positions.entry(identity.of(change).clone()).or_insert_with(|| {
            list.push(Value::Null);
            list.len() - 1
        });
        merge(&mut list[index], change)?;
    }
    reorder(&mut list, &changes, old, identity);
    Ok(list)
}

/// The items in `order` take that order. Any other goes ahead of the next of them only if it did
/// in `old`, so new items come first, as in Kubernetes.
fn reorder(list: &mut Vec<Value>, order: &[Value], old: &[Value], identity: Identity) {
    let (order, old) = (identity.positions(order), identity.positions(old));
    let in_order = |item: &Value| order.get(identity.of(item)).copied();
    let in_old = |item: &Value| old.get(identity.of(item)).copied();
    let (mut named, mut others): (Vec<_>, Vec<_>) =
        list.drain(..).partition(|item| in_order(item).is_some());
    named.sort_by_cached_key(in_order);
    others.sort_by_cached_key(in_old);
    let mut others = others.into_iter().peekable();
    for item in named {
        let place = in_old(&item);
        let was_ahead =
            |other: &Value| in_old(other).zip(place).is_some_and(|(other, place)| other < place);
        list.extend(std::iter::from_fn(|| others.next_if(was_ahead)));
        list.push(item);
    }
    list.extend(others);
}

fn plain_fields(patch: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    patch.iter().filter(|(name, _)| !name.starts_with('$'))
}

fn as_list<'a>(directive: &str, value: &'a Value) -> Result<&'a [Value]> {
    value.as_array().map(Vec::as_slice).with_context(|| format!("{directive} must be a list"))
}
