//! The changes a dry run would have made, shown once and remembered for later phases.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::place::Place;
use crate::config::yaml;
use crate::report::events::Events;
use crate::report::redaction::Redaction;

/// By API path; `None` is a deletion.
#[derive(Default)]
pub(super) struct Planned(RefCell<BTreeMap<String, Option<Value>>>);

impl Planned {
    pub fn get(&self, path: &str) -> Option<Option<Value>> {
        self.0.borrow().get(path).cloned()
    }

    pub fn put(&self, events: &Events, verb: &str, place: &Place, object: Value) -> Result<Value> {
        let shown = yaml::to_string(&for_display(object.clone()))?;
        events.output(format!("---\n# would {verb} {}\n{shown}", place.label));
        self.remember(place, object.clone());
        Ok(object)
    }

    pub fn remember(&self, place: &Place, object: Value) {
        self.0.borrow_mut().insert(place.path(), Some(object));
    }

    pub fn remove(&self, events: &Events, place: &Place) {
        events.output(format!("---\n# would delete {}", place.label));
        self.0.borrow_mut().insert(place.path(), None);
    }
}

fn for_display(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.shift_remove("managedFields");
    }
    Redaction::default().apply(&mut object);
    object
}
