//! What the four Pods have in common.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Container, EnvVar, Pod, PodSecurityContext, PodSpec, PodStatus, ResourceRequirements,
    SeccompProfile,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Component;
use super::probes::Probes;
use super::volumes::Mount;
use crate::components::component_config::merge_args;
use crate::config::release::Version;
use crate::config::{Arg, Duration, ExtraArgs};
use crate::io::kube::{SYSTEM, meta};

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
    pub fn into_pod(self, component: Component, version: &Version, time_to_start: Duration) -> Pod {
        let container = self.container(component, version, time_to_start);
        let mut volumes: Vec<_> = self.mounts.iter().map(Mount::volume).collect();
        volumes.sort_by(|a, b| a.name.cmp(&b.name));
        let labels = [("component", component.name()), ("tier", "control-plane")];
        let seccomp = SeccompProfile { type_: "RuntimeDefault".into(), ..Default::default() };
        Pod {
            metadata: ObjectMeta {
                labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
                annotations: self.annotation.map(|(key, value)| [(key.into(), value)].into()),
                ..meta(SYSTEM, component.name())
            },
            spec: Some(PodSpec {
                containers: vec![container],
                host_network: Some(true),
                priority: Some(NODE_CRITICAL_PRIORITY),
                priority_class_name: Some("system-node-critical".into()),
                security_context: Some(PodSecurityContext {
                    seccomp_profile: Some(seccomp),
                    ..Default::default()
                }),
                volumes: Some(volumes),
                ..Default::default()
            }),
            status: Some(PodStatus::default()),
        }
    }

    fn container(
        &self,
        component: Component,
        version: &Version,
        time_to_start: Duration,
    ) -> Container {
        let args = merge_args(self.default_args.clone(), self.extra_args, version);
        let command = std::iter::once(component.to_string()).chain(args.iter().map(Arg::to_string));
        let requests = self.requests.iter();
        let requests = requests.map(|&(name, amount)| (name.into(), Quantity(amount.into())));
        Container {
            name: component.to_string(),
            image: Some(self.image.clone()),
            image_pull_policy: Some("IfNotPresent".into()),
            command: Some(command.collect()),
            env: Some(self.environment()).filter(|variables| !variables.is_empty()),
            resources: Some(ResourceRequirements {
                requests: Some(requests.collect()),
                ..Default::default()
            }),
            volume_mounts: Some(self.mounts.iter().map(Mount::volume_mount).collect()),
            ..self.probes.container(version.release(), time_to_start)
        }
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
