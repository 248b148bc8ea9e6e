//! What a patch file's name says: `target[suffix][+type].yaml` or `.json`.

use serde::{Deserialize, Serialize};

use crate::config::nearest;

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
        let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
        let target = Target::ALL.into_iter().find(|target| stem.starts_with(target.name()));
        let (Some(target), "yaml" | "json") = (target, ending) else {
            return Self::near_miss(stem, ending, target);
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

    /// A file that was meant as a patch must not be passed over. An editor's backup or a README may.
    fn near_miss(stem: &str, ending: &str, target: Option<Target>) -> Self {
        let ending = ending.to_lowercase();
        if !["yaml", "yml", "json", ""].contains(&ending.as_str()) {
            return Self::Other("its name ends in neither .yaml nor .json".to_owned());
        }
        let ending = if ending == "json" { "json" } else { "yaml" };
        if target.is_some() {
            return Self::Malformed(format!(
                "a patch's name ends in .yaml or .json; rename it to {stem}.{ending}"
            ));
        }
        let (names, typed) =
            (Target::ALL.map(Target::name), stem.split('+').next().unwrap_or(stem).to_lowercase());
        let is_meant = |name: &&str| {
            let short = name
                .trim_start_matches("kube-")
                .trim_end_matches("configuration")
                .trim_end_matches("deployment");
            typed
                .replace(['-', '_'], "")
                .contains(&short.trim_end_matches("daemonset").replace('-', ""))
        };
        match nearest(&typed, names).or(names.into_iter().find(is_meant)) {
            Some(meant) => Self::Malformed(format!(
                "a patch's name starts with its target; did you mean {meant}.{ending}?"
            )),
            None => Self::Other(format!("its name starts with none of {}", names.join(", "))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_is_refused_with_the_right_name_and_a_stranger_is_passed_over() {
        for (name, meant) in [
            ("kube-scheduler.yml", "kube-scheduler.yaml"),
            ("etcd+json.JSON", "etcd+json.json"),
            ("kube-apiserver", "kube-apiserver.yaml"),
            ("kube-schedular.yaml", "kube-scheduler.yaml"),
            ("KubeletConfiguration.yaml", "kubeletconfiguration.yaml"),
            ("kubelet.yaml", "kubeletconfiguration.yaml"),
            ("10-apiserver+merge.yml", "kube-apiserver.yaml"),
        ] {
            assert!(
                matches!(Name::read(name), Name::Malformed(text) if text.contains(meant)),
                "{name}"
            );
        }
        for name in [
            "README",
            "README.md",
            "kustomization.yaml",
            "etcd.yaml.bak",
            "etcd.yaml~",
            ".etcd.yaml.swp",
        ] {
            assert!(matches!(Name::read(name), Name::Other(_)), "{name}");
        }
    }
}
