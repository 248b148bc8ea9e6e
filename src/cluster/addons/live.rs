//! Editing a running workload without disturbing what its operator changed.

use std::marker::PhantomData;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{Metadata, Resource};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What identifies an item in the lists of a Pod.
const ITEM_KEYS: [&str; 2] = ["mountPath", "name"];

/// A `K` as a tree. Changing an image rewrites the whole list of containers, which would lose any
/// field that is newer than our Kubernetes types.
#[derive(Serialize, Deserialize)]
pub struct Live<K> {
    metadata: ObjectMeta,
    #[serde(flatten)]
    rest: Value,
    #[serde(skip)]
    kind: PhantomData<K>,
}

impl<K: Resource> Resource for Live<K> {
    const API_VERSION: &'static str = K::API_VERSION;
    const GROUP: &'static str = K::GROUP;
    const KIND: &'static str = K::KIND;
    const VERSION: &'static str = K::VERSION;
    const URL_PATH_SEGMENT: &'static str = K::URL_PATH_SEGMENT;
    type Scope = K::Scope;
}

impl<K: Resource> Metadata for Live<K> {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Where the image of the container called `name`, or of the only container, is in a workload.
pub fn image_pointer(workload: &Value, name: &str) -> Option<String> {
    let containers = workload["spec"]["template"]["spec"]["containers"].as_array()?;
    let named = containers.iter().position(|container| container["name"] == name);
    let index = named.or((containers.len() == 1).then_some(0))?;
    Some(format!("/spec/template/spec/containers/{index}/image"))
}

pub fn image<'a>(workload: &'a Value, name: &str) -> Option<&'a str> {
    workload.pointer(&image_pointer(workload, name)?)?.as_str()
}

/// Changes `live` as patches changed `stock` into `patched`. Applying the patches themselves would
/// not do: one that appends to a list would append again on every upgrade.
pub fn carry(stock: &Value, patched: &Value, live: &mut Value) {
    match (patched, &mut *live) {
        _ if stock == patched => {}
        (Value::Object(fields), Value::Object(live)) => {
            live.retain(|name, _| fields.contains_key(name) || stock.get(name).is_none());
            for (name, field) in fields.iter().filter(|(name, field)| stock[name] != **field) {
                carry(&stock[name], field, live.entry(name).or_insert(Value::Null));
            }
        }
        (Value::Array(items), Value::Array(live))
            if stock.is_array() || items.iter().all(|item| key_of(item).is_some()) =>
        {
            carry_items(stock.as_array().map_or(&[], Vec::as_slice), items, live);
        }
        _ => *live = patched.clone(),
    }
}

fn carry_items(stock: &[Value], patched: &[Value], live: &mut Vec<Value>) {
    if live == stock {
        return patched.clone_into(live);
    }
    live.retain(|item| position(patched, item).is_some() || position(stock, item).is_none());
    for item in patched {
        let before = position(stock, item).map_or(&Value::Null, |index| &stock[index]);
        match position(live, item) {
            Some(index) => carry(before, item, &mut live[index]),
            None if before.is_null() => live.push(item.clone()),
            None => {}
        }
    }
}

fn key_of(item: &Value) -> Option<&Value> {
    ITEM_KEYS.iter().find_map(|key| item.get(key))
}

fn position(items: &[Value], item: &Value) -> Option<usize> {
    items.iter().position(|it| key_of(it).unwrap_or(it) == key_of(item).unwrap_or(item))
}
