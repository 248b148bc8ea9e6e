//! What differs between two configurations, and which of that a running cluster cannot survive.

use anyhow::Result;
use serde_json::Value;

use crate::cluster::addons::kube_proxy;
use crate::components::component_config::without_fillers;
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::{Addon, Document, InitConfig, Kind};
use crate::report::difference::{self, Difference};
use crate::report::error::{Code, Failure};
use crate::rollout::manifests::Change;

const SERVICES: &str = "every Service has an address from that range";
const DOMAIN: &str = "running Pods search that domain, and service account tokens name it";
const DATA: &str = "etcd's data would have to move";
const MEMBER: &str = "the other members know this one by it";

const FIXED_FIELDS: [(&str, &str); 10] = [
    (
        "kubernetesVersion",
        "versions move with `kubestrap upgrade`; leave the field out to keep the cluster's",
    ),
    ("networking.serviceSubnet", SERVICES),
    ("networking.podSubnet", "each Node keeps its part of that range for good"),
    ("networking.dnsDomain", DOMAIN),
    ("KubeletConfiguration.clusterDomain", DOMAIN),
    (
        "controlPlaneEndpoint",
        "every node's kubeconfig names it, so `kubestrap endpoint change` does that in stages",
    ),
    ("certificatesDir", "the CAs are in that directory on every control-plane node"),
    ("etcd.local.dataDir", DATA),
    ("featureGates", "they decided how each node was set up"),
    ("KubeletConfiguration.staticPodPath", "the control plane runs from that directory"),
];
/// The same things, set through `extraArgs` or a patch.
const FIXED_FLAGS: [(Component, &str, &str); 6] = [
    (Component::Etcd, "wal-dir", DATA),
    (
        Component::Etcd,
        "force-new-cluster",
        "each member would split off; see `kubestrap etcd restore`",
    ),
    (Component::ApiServer, "service-cluster-ip-range", SERVICES),
    (Component::ApiServer, "etcd-prefix", "the cluster would seem empty"),
    (Component::Etcd, "data-dir", DATA),
    (Component::Etcd, "initial-advertise-peer-urls", MEMBER),
];
/// These are only stored.
pub const FOR_LATER: [(&str, &str); 4] = [
    ("encryptionAlgorithm", "applies from the next `certs renew`"),
    ("certificateValidityPeriod", "applies from the next `certs renew`"),
    ("caCertificateValidityPeriod", "changes no CA that exists"),
    ("clusterName", "applies to kubeconfigs that are made from now on"),
];

/// The addons' list is left to [`super::addons`].
pub fn differences(stored: &InitConfig, wanted: &InitConfig) -> Result<Vec<Difference>> {
    let settings = |config: &InitConfig| {
        let mut settings: Value = config.cluster.comparable().to_value()?;
        settings[Kind::Kubelet.name()] =
            without_fillers(&kubelet::cluster_configuration(config)).into();
        settings[Kind::KubeProxy.name()] =
            without_fillers(&kube_proxy::configuration(config)).into();
        anyhow::Ok(settings)
    };
    Ok(difference::between("", &settings(stored)?, &settings(wanted)?))
}

/// The cluster's documents spell out defaults that init's do not, and list only built-in addons.
pub fn mean_the_same(one: &InitConfig, other: &InitConfig) -> Result<bool> {
    let agree_on = |addon: &Addon| one.cluster.lists(addon) == other.cluster.lists(addon);
    Ok(agree_on(&Addon::CoreDns)
        && agree_on(&Addon::KubeProxy)
        && differences(one, other)?.is_empty())
}

/// Whether `reconfigure` refuses to change the field at this path.
pub fn is_fixed(path: &str) -> bool {
    why_fixed(path).is_some()
}

fn why_fixed(path: &str) -> Option<&'static str> {
    FIXED_FIELDS.iter().find(|(field, _)| path.starts_with(field)).map(|(_, why)| *why)
}

pub fn check_fields(
    stored: &InitConfig,
    wanted: &InitConfig,
    differences: &[Difference],
) -> Result<(), Failure> {
    if stored.cluster.etcd.local().is_some() != wanted.cluster.etcd.local().is_some() {
        return refuse(vec![format!("etcd, between local and external: {DATA}")]);
    }
    let reason = |it: &Difference| why_fixed(&it.path).map(|why| format!("{it}: {why}"));
    refuse(differences.iter().filter_map(reason).collect())
}

pub fn check_manifests(changes: &[Change]) -> Result<(), Failure> {
    let mut lines = Vec::new();
    for Change { component, live, next, .. } in changes {
        for (_, flag, why) in FIXED_FLAGS.iter().filter(|(owner, ..)| owner == component) {
            if static_pods::flag_value(live, flag) != static_pods::flag_value(next, flag) {
                lines.push(format!("{component}'s --{flag}: {why}"));
            }
        }
        if static_pods::data_directory(live) != static_pods::data_directory(next) {
            lines.push(format!("etcd's data directory: {DATA}"));
        }
    }
    refuse(lines)
}

fn refuse(lines: Vec<String>) -> Result<(), Failure> {
    if lines.is_empty() {
        return Ok(());
    }
    Err(Failure::new(Code::Preflight, format!("these cannot be changed in a running cluster:\n{}", lines.join("\n")))
        .next_step("nothing was changed; a field that the file leaves out has its default, so start from `kubestrap config view`"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Sources;

    fn config(fields: &str, more: &str) -> InitConfig {
        let text = format!(
            "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n{fields}\n{more}"
        );
        Sources::new().file("file", text.as_bytes()).init().unwrap().value
    }

    #[test]
    fn what_a_cluster_cannot_survive_is_refused_with_its_reason() {
        for (fields, reason) in [
            ("networking: {serviceSubnet: 10.100.0.0/16}", "every Service"),
            ("networking: {dnsDomain: other.test}", "running Pods"),
            ("networking: {podSubnet: 10.200.0.0/16}", "each Node"),
            ("kubernetesVersion: v1.32.3", "kubestrap upgrade"),
            ("controlPlaneEndpoint: api.test", "kubeconfig"),
            ("etcd: {local: {dataDir: /data/etcd}}", "would have to move"),
            ("etcd: {external: {endpoints: ['http://etcd.test:2379']}}", "local and external"),
        ] {
            let (stored, wanted) = (config("", ""), config(fields, ""));
            let refusal = check_fields(&stored, &wanted, &differences(&stored, &wanted).unwrap())
                .unwrap_err();
            assert!(refusal.to_string().contains(reason), "{refusal}");
        }
    }

    #[test]
    fn what_init_has_stored_means_the_same_as_what_it_was_given() {
        let given = config("addons: [coredns]", "");
        let kubelet = crate::config::yaml::to_string(&kubelet::cluster_configuration(&given));
        let stored = config(
            "addons: [coredns]\nproxy: {disabled: true}",
            &format!("---\n{}", kubelet.unwrap()),
        );
        assert_ne!(given.to_yaml().unwrap(), stored.to_yaml().unwrap());
        assert!(mean_the_same(&given, &stored).unwrap());
        for other in ["addons: []", "addons: [coredns]\nclusterName: other"] {
            assert!(!mean_the_same(&given, &config(other, "")).unwrap(), "{other}");
        }
    }

    #[test]
    fn kubeadms_fillers_are_no_difference_but_a_chosen_zero_is() {
        let proxy =
            "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n";
        let stored = config(
            "",
            &format!(
                "{proxy}enableProfiling: false\nconfigSyncPeriod: 0s\nconntrack: {{maxPerCore: 0, min: null}}"
            ),
        );
        let found = differences(&stored, &config("", proxy)).unwrap();
        let found: Vec<_> = found.iter().map(ToString::to_string).collect();
        assert_eq!(found, ["KubeProxyConfiguration.conntrack.maxPerCore: 0 -> (not set)"]);
    }
}
