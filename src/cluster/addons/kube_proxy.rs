//! The `kube-proxy` addon.

use anyhow::Result;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Map, Value, from_value, json, to_value};

use super::workload::{self, text_map};
use crate::cluster::{config_maps, rbac};
use crate::components::component_config;
use crate::components::patches::{Patches, Target};
use crate::config::{ClusterConfiguration, InitConfig, Kind, yaml};
use crate::io::kube::{Cluster, Kubeconfig, SYSTEM, meta, proxy_environment, status_of};

pub const ORIGIN: &str = "ConfigMap kube-system/kube-proxy";
pub(super) const NAME: &str = "kube-proxy";
const DIR: &str = "/var/lib/kube-proxy";
pub(super) const CONFIG_KEY: &str = "config.conf";
const KUBECONFIG_KEY: &str = "kubeconfig.conf";
const SERVICE_ACCOUNT_DIRECTORY: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What [`install`] gives the cluster.
pub fn objects(config: &InitConfig, patches: &Patches) -> Result<Vec<Value>> {
    let (proxier, reader, reader_binding) = permissions();
    Ok(vec![
        to_value(workload::service_account(NAME))?,
        to_value(proxier)?,
        to_value(reader)?,
        to_value(reader_binding)?,
        to_value(config_map(config)?)?,
        to_value(daemon_set(&config.cluster, proxy_environment(), patches)?)?,
    ])
}

pub async fn install(cluster: &Cluster, config: &InitConfig, patches: &Patches) -> Result<()> {
    let daemon_set = daemon_set(&config.cluster, proxy_environment(), patches)?;
    let was_running = cluster.get::<DaemonSet>(SYSTEM, NAME).await?.is_some();
    let (proxier, reader, reader_binding) = permissions();
    cluster.ensure(&workload::service_account(NAME)).await?;
    cluster.ensure(&proxier).await?;
    cluster.ensure(&reader).await?;
    cluster.ensure(&reader_binding).await?;
    let reconfigured = cluster.ensure(&config_map(config)?).await?;
    let redeployed = cluster.ensure(&daemon_set).await?;
    if was_running && reconfigured && !redeployed {
        cluster.events().note(format!(
            "{ORIGIN} changed; to have every Pod read it now, run \
             `kubectl -n {SYSTEM} rollout restart daemonset {NAME}`"
        ));
    }
    Ok(())
}

/// Warns if a joining or upgrading worker finds no kube-proxy. `expected` is whether the addon list has it.
pub async fn check_for_join(cluster: &Cluster, expected: bool) -> Result<()> {
    let finding = match cluster.get::<ConfigMap>(SYSTEM, NAME).await {
        Ok(Some(_)) => return Ok(()),
        Ok(None) => "is missing",
        // The Role that lets nodes read it comes with the addon.
        Err(error) if status_of(&error) == Some(403) => "is missing or may not be read (403)",
        Err(error) => return Err(error),
    };
    let meaning = if expected {
        "although kube-proxy is among the cluster's addons. If Services do not work, run \
         `kubestrap init phase addon kube-proxy` on a control-plane node"
    } else {
        "as expected, since kube-proxy is not among the cluster's addons"
    };
    cluster.events().warn("kube-proxy-missing", format!("{ORIGIN} {finding}, {meaning}"));
    Ok(())
}

/// For its next Pods. Returns whether it is installed.
pub async fn set_server(cluster: &Cluster, url: &str) -> Result<bool> {
    let edit = |map: &mut ConfigMap| {
        let Some(text) = map.data.get_or_insert_default().get_mut(KUBECONFIG_KEY) else {
            return Ok(());
        };
        let mut kubeconfig = Kubeconfig::parse(ORIGIN, text.as_bytes())?;
        if kubeconfig.server()? != url {
            kubeconfig.set_server(url);
            *text = kubeconfig.to_yaml()?.trim_end().to_owned();
        }
        Ok(())
    };
    Ok(cluster.modify(SYSTEM, NAME, edit).await?.is_some())
}

/// The KubeProxyConfiguration that is in use.
pub async fn stored_text(cluster: &Cluster) -> Result<Option<String>> {
    Ok(config_maps::read(cluster, NAME).await?.remove(CONFIG_KEY))
}

/// The user's KubeProxyConfiguration, whole, over the defaults that a cluster needs.
pub fn configuration(config: &InitConfig) -> Map<String, Value> {
    let ipv6 = config.init.local_api_endpoint.advertise_address.is_ipv6();
    let mut defaults = json!({
        "apiVersion": Kind::KubeProxy.api_version(),
        "kind": Kind::KubeProxy.name(),
        "bindAddress": if ipv6 { "::" } else { "0.0.0.0" },
        "clientConnection": {"kubeconfig": format!("{DIR}/{KUBECONFIG_KEY}")},
        "mode": config.cluster.release().kube_proxy_mode,
    });
    if let Some(pods) = &config.cluster.networking.pod_subnet {
        defaults["clusterCIDR"] = pods.to_string().into();
    }
    let mut document = config.kube_proxy.clone().unwrap_or_default();
    component_config::fill(&mut document, defaults);
    component_config::fill(&mut document, component_config::fillers(Kind::KubeProxy));
    document
}

/// Without a last line break, as kubeadm has it: scripts search for `config.conf: |-`.
pub(super) fn text_of(document: &impl Serialize) -> Result<String> {
    Ok(yaml::to_string(document)?.trim_end().to_owned())
}

fn config_map(config: &InitConfig) -> Result<ConfigMap> {
    // Not the `kubernetes` Service: that works only once kube-proxy does.
    let server = config.cluster.endpoint(&config.init.local_api_endpoint).url();
    let ca = format!("{SERVICE_ACCOUNT_DIRECTORY}/ca.crt");
    let token = format!("{SERVICE_ACCOUNT_DIRECTORY}/token");
    let context = json!({"cluster": "default", "namespace": "default", "user": "default"});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": {"certificate-authority": ca, "server": server}}],
        "contexts": [{"name": "default", "context": context}],
        "current-context": "default",
        "users": [{"name": "default", "user": {"tokenFile": token}}],
    });
    Ok(ConfigMap {
        metadata: ObjectMeta { labels: text_map([("app", NAME)]), ..meta(SYSTEM, NAME) },
        data: text_map([
            (CONFIG_KEY, &text_of(&configuration(config))?),
            (KUBECONFIG_KEY, &text_of(&kubeconfig)?),
        ]),
        ..Default::default()
    })
}

fn permissions() -> (ClusterRoleBinding, Role, RoleBinding) {
    let account = rbac::service_account(SYSTEM, NAME);
    let proxier = rbac::cluster_binding("kubeadm:node-proxier", "system:node-proxier", account);
    let joining_nodes = vec![rbac::group(rbac::NODE_TOKEN_GROUP)];
    let (reader, binding) = rbac::reader(SYSTEM, NAME, "configmaps", NAME, joining_nodes);
    (proxier, reader, binding)
}

pub(super) fn daemon_set(
    config: &ClusterConfiguration,
    proxy_variables: Vec<(String, String)>,
    patches: &Patches,
) -> Result<DaemonSet> {
    let mut daemon_set = workload::parse(include_str!("kube-proxy-daemonset.yaml"))?;
    let container = workload::container(&mut daemon_set);
    container["image"] = config.kubernetes_image(NAME).into();
    for (name, value) in proxy_variables {
        workload::append(&mut container["env"], json!({"name": name, "value": value}));
    }
    patches.apply(Target::KubeProxyDaemonSet, &mut daemon_set)?;
    Ok(from_value(daemon_set)?)
}
