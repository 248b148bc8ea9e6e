//! The `coredns` addon.

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use serde_json::{Value, from_value, json, to_value};

use super::corefile;
use super::workload::{self, text_map};
use crate::cluster::rbac;
use crate::components::component_config;
use crate::components::patches::{Patches, Target};
use crate::config::ClusterConfiguration;
use crate::io::kube::{Cluster, SYSTEM, meta};

const NAME: &str = "coredns";
pub(super) const ROLE: &str = "system:coredns";
pub(super) const COREFILE: &str = "Corefile";
pub(super) const DEFAULT_REPLICAS: i32 = 2;
/// Each probe's field, and the name and number of its port.
const PROBES: [(&str, &str, i32); 2] =
    [("livenessProbe", "liveness-probe", 8080), ("readinessProbe", "readiness-probe", 8181)];

/// What [`install`] gives a cluster that has no CoreDNS yet.
pub fn objects(config: &ClusterConfiguration, patches: &Patches) -> Result<Vec<Value>> {
    let (role, binding) = permissions();
    Ok(vec![
        to_value(config_map(config))?,
        to_value(role)?,
        to_value(binding)?,
        to_value(workload::service_account(NAME))?,
        to_value(deployment(config, DEFAULT_REPLICAS, patches)?)?,
        to_value(service(config)?)?,
    ])
}

/// Keeps an existing Corefile and replica count: operators and autoscalers change those.
pub async fn install(
    cluster: &Cluster,
    config: &ClusterConfiguration,
    patches: &Patches,
) -> Result<()> {
    let live = cluster.get::<Deployment>(SYSTEM, NAME).await?;
    let replicas = live.and_then(|live| live.spec?.replicas).unwrap_or(DEFAULT_REPLICAS);
    let deployment = deployment(config, replicas, patches)?;
    ensure_corefile(cluster, config_map(config)).await?;
    let (role, binding) = permissions();
    cluster.ensure(&role).await?;
    cluster.ensure(&binding).await?;
    cluster.ensure(&workload::service_account(NAME)).await?;
    cluster.ensure(&deployment).await?;
    cluster.ensure(&service(config)?).await.map(drop)
}

async fn ensure_corefile(cluster: &Cluster, stock: ConfigMap) -> Result<()> {
    if cluster.create(&stock).await?.is_some() {
        return Ok(());
    }
    let fill_if_blank = |live: &mut ConfigMap| {
        if component_config::entry(live, COREFILE).is_none_or(|text| text.trim().is_empty()) {
            live.data.get_or_insert_default().extend(stock.data.clone().unwrap_or_default());
        }
        Ok(())
    };
    let live = cluster.modify(SYSTEM, NAME, fill_if_blank).await?;
    let corefile = |map| component_config::entry(map, COREFILE);
    if live.as_ref().is_some_and(|live| corefile(live) != corefile(&stock)) {
        cluster.events().note(format!("kept the Corefile in ConfigMap {SYSTEM}/{NAME} as it is"));
    }
    Ok(())
}

fn config_map(config: &ClusterConfiguration) -> ConfigMap {
    let corefile = corefile::render(&config.networking.dns_domain, config.coredns_tag());
    ConfigMap {
        metadata: meta(SYSTEM, NAME),
        data: text_map([(COREFILE, &corefile)]),
        ..Default::default()
    }
}

pub(super) fn permissions() -> (ClusterRole, ClusterRoleBinding) {
    let rules = vec![
        rbac::rule("", &["endpoints", "services", "pods", "namespaces"], &["list", "watch"]),
        rbac::rule("discovery.k8s.io", &["endpointslices"], &["list", "watch"]),
    ];
    let subject = rbac::service_account(SYSTEM, NAME);
    (rbac::cluster_role(ROLE, rules), rbac::cluster_binding(ROLE, ROLE, subject))
}

fn service(config: &ClusterConfiguration) -> Result<Service> {
    let mut service = workload::parse(include_str!("coredns-service.yaml"))?;
    service["spec"]["clusterIP"] = config.networking.dns_service_ip().to_string().into();
    Ok(from_value(service)?)
}

pub(super) fn deployment(
    config: &ClusterConfiguration,
    replicas: i32,
    patches: &Patches,
) -> Result<Deployment> {
    let mut deployment = workload::parse(include_str!("coredns-deployment.yaml"))?;
    deployment["spec"]["replicas"] = replicas.into();
    let container = workload::container(&mut deployment);
    container["image"] = config.coredns_image().into();
    for (probe, name, number) in PROBES {
        container[probe]["httpGet"]["port"] = number.into();
        if config.release().named_probe_port {
            container[probe]["httpGet"]["port"] = name.into();
            let port = json!({"name": name, "containerPort": number, "protocol": "TCP"});
            workload::append(&mut container["ports"], port);
        }
    }
    patches.apply(Target::CoreDnsDeployment, &mut deployment)?;
    Ok(from_value(deployment)?)
}
