//! Pieces that the built-in addons share.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec, ServiceAccount, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::components::patches::{Patches, Target};
use crate::io::kube::{SYSTEM, meta};

pub const APP_LABEL: &str = "k8s-app";

pub fn text_map<const N: usize>(pairs: [(&str, &str); N]) -> Option<BTreeMap<String, String>> {
    Some(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into())
}

pub fn labelled(name: &str, app: &str) -> ObjectMeta {
    ObjectMeta { labels: text_map([(APP_LABEL, app)]), ..meta(SYSTEM, name) }
}

pub fn selector(app: &str) -> LabelSelector {
    LabelSelector { match_labels: text_map([(APP_LABEL, app)]), match_expressions: None }
}

pub fn template(app: &str, spec: PodSpec) -> PodTemplateSpec {
    PodTemplateSpec {
        metadata: Some(ObjectMeta { labels: text_map([(APP_LABEL, app)]), ..Default::default() }),
        spec: Some(PodSpec { node_selector: text_map([("kubernetes.io/os", "linux")]), ..spec }),
    }
}

pub fn service_account(name: &str) -> ServiceAccount {
    ServiceAccount { metadata: meta(SYSTEM, name), ..Default::default() }
}

pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..Default::default() }
}

pub fn read_only(mount: VolumeMount) -> VolumeMount {
    VolumeMount { read_only: Some(true), ..mount }
}

pub fn patched<K: Serialize + DeserializeOwned>(
    workload: K,
    target: Target,
    patches: &Patches,
) -> Result<K> {
    let mut tree = serde_json::to_value(workload)?;
    patches.apply(target, &mut tree)?;
    Ok(serde_json::from_value(tree)?)
}
