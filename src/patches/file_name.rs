//! What a patch file's name says: `target[suffix][+type].yaml` or `.json`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    KubeletConfiguration,
    CoreDnsDeployment,
    KubeProxyDaemonSet,
}

impl Target {
    const ALL: [Self; 7] = [
        Self::Etcd,
        Self::ApiServer,
        Self::ControllerManager,
        Self::Scheduler,
        Self::KubeletConfiguration,
        Self::CoreDnsDeployment,
        Self::KubeProxyDaemonSet,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::KubeletConfiguration => "kubeletconfiguration",
            Self::CoreDnsDeployment => "corednsdeployment",
            Self::KubeProxyDaemonSet => "kubeproxydaemonset",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Strategic,
    Merge,
    Json,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Name {
    Patch(Target, Format),
    /// Not a patch, for this reason.
    Other(String),
    Malformed(String),
}

impl Name {
    pub fn read(name: &str) -> Self {
        let Some(stem) = name.strip_suffix(".yaml").or(name.strip_suffix(".json")) else {
            return Self::Other("its name ends in neither .yaml nor .json".to_owned());
        };
        let Some(target) = Target::ALL.into_iter().find(|target| stem.starts_with(target.name()))
        else {
            let targets = Target::ALL.map(Target::name).join(", ");
            return Self::Other(format!("its name starts with none of {targets}"));
        };
        let after_plus = stem.split_once('+').map(|(_, rest)| rest);
        match after_plus.and_then(|rest| rest.split('.').next()) {
            None | Some("strategic") => Self::Patch(target, Format::Strategic),
            Some("merge") => Self::Patch(target, Format::Merge),
            Some("json") => Self::Patch(target, Format::Json),
            Some(other) => Self::Malformed(format!(
                "unknown patch type {other:?}: after `+` comes strategic, merge or json"
            )),
        }
    }
}
