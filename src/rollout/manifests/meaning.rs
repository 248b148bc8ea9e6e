//! A manifest in a form where spelling and order make no difference: every list whose items have
//! an identity is a mapping, and so is the component's command line.

use serde_json::{Map, Value};

use super::{flags, probe_port, quantity};
use crate::components::static_pods::{Component, HANDOVER_ANNOTATION};

const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];
pub const ITEM_LISTS: [&str; 4] = ["volumes", "env", "volumeMounts", "ports"];

pub struct Meaning {
    pub component: Component,
    pub tree: Value,
}

impl Meaning {
    pub fn of(component: Component, manifest: &Value) -> Self {
        let mut tree = without_bookkeeping(manifest);
        if let Some(container) = own_container(&mut tree, component) {
            probe_port::resolve(container);
            flags::split(container, component.name());
        }
        if let Some(spec) = tree.get_mut("spec") {
            key_lists(spec);
        }
        Self { component, tree }
    }

    /// The manifest again, spelt as `model` is.
    pub fn into_manifest(self, model: &Value) -> Value {
        let Self { component, mut tree } = self;
        if let Some(spec) = tree.get_mut("spec") {
            unkey_lists(spec);
        }
        if let Some(container) = own_container(&mut tree, component) {
            flags::join(container);
            probe_port::name_as_in(model, container);
        }
        if let (Some(fields), Some(status)) = (tree.as_object_mut(), model.get("status")) {
            fields.insert("status".into(), status.clone());
        }
        tree
    }

    pub fn equals(&self, other: &Self) -> bool {
        same(&[], &self.tree, &other.tree)
    }

    /// The component's own container.
    pub fn container(&self) -> &Value {
        &self.tree["spec"]["containers"][self.component.name()]
    }

    /// The value that the component obeys.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.container()[flags::FLAGS][name].as_array()?.last()?.as_str()
    }

    pub fn flags_mut(&mut self) -> Option<&mut Map<String, Value>> {
        let pointer = format!("/spec/containers/{}/{}", self.component, flags::FLAGS);
        self.tree.pointer_mut(&pointer)?.as_object_mut()
    }
}

/// Whether two values at `path` of a [`Meaning`] say the same.
pub fn same(path: &[&str], a: &Value, b: &Value) -> bool {
    if a == b || (says_nothing(path, a) && says_nothing(path, b)) {
        return true;
    }
    if let [.., "requests" | "limits", _] = path {
        return quantity::equal(a, b);
    }
    let is_section = |value: &Value| value.is_object() || value.is_null();
    let mut names = [a, b].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    is_section(a)
        && is_section(b)
        && names.all(|name| same(&[path, &[name]].concat(), &a[name], &b[name]))
}

fn says_nothing(path: &[&str], value: &Value) -> bool {
    match (path, value) {
        (_, Value::Null) => true,
        (_, Value::Array(items)) => items.is_empty(),
        (_, Value::Object(fields)) => fields.is_empty(),
        ([.., "hostPath", "type"] | [.., "env", _, "value"], _) => value == "",
        ([.., "volumeMounts", _, "readOnly"], _) => value == false,
        ([.., "ports", _, "protocol"], _) => value == "TCP",
        _ => false,
    }
}

/// The manifest without the fields that do not describe the Pod.
pub fn without_bookkeeping(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    for (section, field) in [
        ("", "status"),
        ("/metadata", "creationTimestamp"),
        ("/metadata/annotations", HANDOVER_ANNOTATION),
    ] {
        if let Some(Value::Object(fields)) = manifest.pointer_mut(section) {
            fields.shift_remove(field);
        }
    }
    manifest
}

fn own_container(manifest: &mut Value, component: Component) -> Option<&mut Map<String, Value>> {
    let mut containers = manifest.pointer_mut("/spec/containers")?.as_array_mut()?.iter_mut();
    containers.find(|container| container["name"] == component.name())?.as_object_mut()
}

fn key_lists(section: &mut Value) {
    for (field, list) in lists_in(section) {
        let Value::Array(items) = list else { continue };
        if CONTAINER_LISTS.contains(&field) {
            items.iter_mut().for_each(key_lists);
        }
        let keyed = items.drain(..).map(|item| (identity(field, &item), item));
        *list = keyed.collect::<Map<_, _>>().into();
    }
}

fn unkey_lists(section: &mut Value) {
    for (field, list) in lists_in(section) {
        let Value::Object(items) = list else { continue };
        if CONTAINER_LISTS.contains(&field) {
            items.values_mut().for_each(unkey_lists);
        }
        *list = std::mem::take(items).into_values().collect();
    }
}

fn lists_in(section: &mut Value) -> impl Iterator<Item = (&str, &mut Value)> {
    let fields = section.as_object_mut().into_iter().flatten();
    let fields = fields.map(|(name, value)| (name.as_str(), value));
    fields.filter(|(name, _)| CONTAINER_LISTS.contains(name) || ITEM_LISTS.contains(name))
}

fn identity(list: &str, item: &Value) -> String {
    let text = |field: &str| item[field].as_str().map_or_else(|| item.to_string(), String::from);
    match list {
        "volumeMounts" => text("mountPath"),
        "ports" => {
            format!("{}/{}", item["containerPort"], item["protocol"].as_str().unwrap_or("TCP"))
        }
        _ => text("name"),
    }
}
