//! For tests: what the real kubeadm made of a few configurations.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::yaml::{self, Limits};
use crate::config::{InitConfig, Sources};

pub fn directory(case: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/kubeadm").join(case)
}

pub fn config(case: &str, version: &str) -> InitConfig {
    let text = std::fs::read_to_string(directory(case).join("config.yaml")).unwrap();
    let text = text.replace("VERSION", version);
    Sources::new().file("config.yaml", text.as_bytes()).init().unwrap().value
}

pub fn output(case: &str, file: &str) -> Vec<Value> {
    let bytes = std::fs::read(directory(case).join(file)).unwrap();
    let mut documents = yaml::documents(file, &bytes, Limits::CONFIGURATION).unwrap();
    documents.iter_mut().for_each(drop_nulls);
    documents
}

/// Fails with just the differences.
#[track_caller]
pub fn assert_same(kubeadm: &Value, ours: &Value) {
    let name = &kubeadm["metadata"]["name"];
    assert!(kubeadm == ours, "{name} differs from kubeadm's: {}", json_patch::diff(kubeadm, ours));
}

/// Older releases write `creationTimestamp: null`.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
