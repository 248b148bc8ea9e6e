//! YAML as Kubernetes' Go programs read it.

use serde::Serialize;
use serde_json::Value;

use super::Problems;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: usize,
}

impl Limits {
    pub const CONFIGURATION: Self = Self { bytes: 4 << 20 };
    pub const MANIFESTS: Self = Self { bytes: 64 << 20 };
}

pub fn documents(_name: &str, _bytes: &[u8], _limits: Limits) -> Result<Vec<Value>, Problems> {
    todo!()
}

pub fn to_string(_value: &impl Serialize) -> serde_json::Result<String> {
    todo!()
}
