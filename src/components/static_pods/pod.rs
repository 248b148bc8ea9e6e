//! What the four Pods have in common.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{EnvVar, Pod};
use serde_json::{Value, json};

use super::Component;
use super::probes::Probes;
use super::volumes::Mount;
use crate::components::component_config::merge_args;
use crate::config::release::Version;
use crate::config::{Arg, Duration, ExtraArgs};
use crate::io::kube::SYSTEM;

/// The value of the priority class `system-node-critical`, which a kubelet cannot look up.
const NODE_CRITICAL_PRIORITY: i32 = 2_000_001_000;

/// What tells one component's Pod from another's.
pub struct Blueprint<'a> {
    pub image: String,
    pub default_args: Vec<Arg>,
    pub extra_args: &'a ExtraArgs,
    pub proxy_variables: &'a [(String, String)],
    pub extra_envs: &'a [EnvVar],
    pub mounts: Vec<Mount>,
    pub probes: Probes,
    pub requests: &'static [(&'static str, &'static str)],
    pub annotation: Option<(&'static str, String)>,
}

impl Blueprint<'_> {
    /// Reading it as a `Pod` drops the nulls, which stand for fields that are left out.
    pub fn pod(
        &self,
        component: Component,
        version: &Version,
        time_to_start: Duration,
    ) -> serde_json::Result<Pod> {
        let mut volumes: Vec<_> = self.mounts.iter().map(Mount::volume).collect();
        volumes.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        serde_json::from_value(json!({
            "metadata": {
                "name": component,
                "namespace": SYSTEM,
                "labels": {"component": component, "tier": "control-plane"},
                "annotations": self.annotation.as_ref().map(|(key, value)| json!({*key: value})),
            },
            "spec": {
                "containers": [self.container(component, version, time_to_start)],
                "hostNetwork": true,
                "priority": NODE_CRITICAL_PRIORITY,
                "priorityClassName": "system-node-critical",
                "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
                "volumes": volumes,
            },
            "status": {},
        }))
    }

    fn container(&self, component: Component, version: &Version, time_to_start: Duration) -> Value {
        let args = merge_args(self.default_args.clone(), self.extra_args, version);
        let command = std::iter::once(component.to_string()).chain(args.iter().map(Arg::to_string));
        let mut container = json!({
            "name": component,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": command.collect::<Vec<_>>(),
            "env": Some(self.environment()).filter(|variables| !variables.is_empty()),
            "resources": {"requests": Value::from_iter(self.requests.iter().copied())},
            "volumeMounts": self.mounts.iter().map(Mount::volume_mount).collect::<Vec<_>>(),
        });
        self.probes.add_to(&mut container, version.release(), time_to_start);
        container
    }

    /// In name order; the configuration wins over what was inherited.
    fn environment(&self) -> Vec<EnvVar> {
        let inherited = self.proxy_variables.iter().map(|(name, value)| EnvVar {
            name: name.clone(),
            value: Some(value.clone()),
            value_from: None,
        });
        let configured = self.extra_envs.iter().map(|variable| EnvVar {
            value: variable.value.clone().filter(|value| !value.is_empty()),
            ..variable.clone()
        });
        let by_name: BTreeMap<_, _> =
            inherited.chain(configured).map(|variable| (variable.name.clone(), variable)).collect();
        by_name.into_values().collect()
    }
}
