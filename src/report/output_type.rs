//! The two fields that every document of kubeadm's output API starts with.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutputType {
    /// The document's kind in kubeadm's output API.
    kind: &'static str,
    /// Always `output.kubeadm.k8s.io/v1alpha3`.
    api_version: &'static str,
}

impl OutputType {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, api_version: "output.kubeadm.k8s.io/v1alpha3" }
    }
}
