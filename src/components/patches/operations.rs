//! JSON patches, within limits: a few dozen `copy` operations would otherwise fill the memory.

use anyhow::{Context, Result, ensure};
use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use crate::config::yaml::Limits;

const LIMITS: Limits = Limits::CONFIGURATION;

/// What operations have put into one target so far.
#[derive(Default)]
pub struct Budget {
    nodes: usize,
    bytes: usize,
}

impl Budget {
    fn spend(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.nodes += 1;
        self.bytes += value.as_str().map_or(0, str::len);
        let Limits { bytes, depth: levels, nodes } = LIMITS;
        ensure!(depth <= levels, "the result is nested deeper than the limit of {levels} levels");
        ensure!(
            self.nodes <= nodes && self.bytes <= bytes,
            "the patches add more than the limit of {nodes} values or {bytes} bytes"
        );
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.spend(item, depth + 1)),
            Value::Object(fields) => fields.iter().try_for_each(|(name, field)| {
                self.nodes += 1;
                self.bytes += name.len();
                self.spend(field, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}

pub fn apply(document: &mut Value, operations: &Value, budget: &mut Budget) -> Result<()> {
    for (index, written) in operations.as_array().into_iter().flatten().enumerate() {
        let operation = PatchOperation::deserialize(written)?;
        let placed = match &operation {
            PatchOperation::Add(_) | PatchOperation::Replace(_) => written.get("value"),
            PatchOperation::Copy(_) | PatchOperation::Move(_) => {
                written["from"].as_str().and_then(|from| document.pointer(from))
            }
            _ => None,
        };
        let path = written["path"].as_str().unwrap_or_default();
        let which = || format!("operation {} at {path:?}", index + 1);
        if let Some(value) = placed {
            budget.spend(value, path.matches('/').count()).with_context(which)?;
        }
        json_patch::patch(document, &[operation])
            .map_err(|error| error.kind)
            .with_context(which)?;
    }
    Ok(())
}
