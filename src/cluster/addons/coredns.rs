//! The `coredns` addon.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{
    Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment,
};
use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, ConfigMap, ConfigMapVolumeSource, Container, ContainerPort,
    HTTPGetAction, KeyToPath, PodAffinityTerm, PodAntiAffinity, PodSpec, Probe,
    ResourceRequirements, SecurityContext, Service, ServicePort, ServiceSpec, Toleration, Volume,
    WeightedPodAffinityTerm,
};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    LabelSelector, LabelSelectorRequirement, ObjectMeta,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, to_value};

use super::corefile;
use super::workload::{self, APP_LABEL, text_map};
use crate::cluster::rbac;
use crate::components::component_config;
use crate::components::patches::{Patches, Target};
use crate::config::ClusterConfiguration;
use crate::io::kube::{Cluster, SYSTEM, meta};

const NAME: &str = "coredns";
/// The Service and the label kept the name of CoreDNS's predecessor.
const APP: &str = "kube-dns";
pub(super) const ROLE: &str = "system:coredns";
pub(super) const COREFILE: &str = "Corefile";
const VOLUME: &str = "config-volume";
pub(super) const DEFAULT_REPLICAS: i32 = 2;

/// A name, a number and a protocol.
type Port = (&'static str, i32, &'static str);
const SERVICE_PORTS: [Port; 3] =
    [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP")];
const LIVENESS_PORT: Port = ("liveness-probe", 8080, "TCP");
const READINESS_PORT: Port = ("readiness-probe", 8181, "TCP");

/// What [`install`] gives a cluster that has no CoreDNS yet.
pub fn objects(config: &ClusterConfiguration, patches: &Patches) -> Result<Vec<Value>> {
    let (role, binding) = permissions();
    Ok(vec![
        to_value(config_map(config))?,
        to_value(role)?,
        to_value(binding)?,
        to_value(workload::service_account(NAME))?,
        to_value(deployment(config, DEFAULT_REPLICAS, patches)?)?,
        to_value(service(config))?,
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
    cluster.ensure(&service(config)).await.map(drop)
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

fn service(config: &ClusterConfiguration) -> Service {
    let ports = SERVICE_PORTS.map(|(name, port, protocol)| ServicePort {
        name: Some(name.into()),
        port,
        protocol: Some(protocol.into()),
        target_port: Some(IntOrString::Int(port)),
        ..Default::default()
    });
    Service {
        metadata: ObjectMeta {
            labels: text_map([
                (APP_LABEL, APP),
                ("kubernetes.io/cluster-service", "true"),
                ("kubernetes.io/name", "CoreDNS"),
            ]),
            annotations: text_map([
                ("prometheus.io/port", "9153"),
                ("prometheus.io/scrape", "true"),
            ]),
            ..meta(SYSTEM, APP)
        },
        spec: Some(ServiceSpec {
            cluster_ip: Some(config.networking.dns_service_ip().to_string()),
            ports: Some(ports.into()),
            selector: text_map([(APP_LABEL, APP)]),
            ..Default::default()
        }),
        status: None,
    }
}

pub(super) fn deployment(
    config: &ClusterConfiguration,
    replicas: i32,
    patches: &Patches,
) -> Result<Deployment> {
    let one_at_a_time =
        RollingUpdateDeployment { max_unavailable: Some(IntOrString::Int(1)), max_surge: None };
    let spec = DeploymentSpec {
        replicas: Some(replicas),
        selector: workload::selector(APP),
        strategy: Some(DeploymentStrategy {
            type_: Some("RollingUpdate".into()),
            rolling_update: Some(one_at_a_time),
        }),
        template: workload::template(APP, pod(config)),
        ..Default::default()
    };
    let stock =
        Deployment { metadata: workload::labelled(NAME, APP), spec: Some(spec), status: None };
    workload::patched(stock, Target::CoreDnsDeployment, patches)
}

fn pod(config: &ClusterConfiguration) -> PodSpec {
    let corefile = ConfigMapVolumeSource {
        name: NAME.into(),
        items: Some(vec![KeyToPath { key: COREFILE.into(), path: COREFILE.into(), mode: None }]),
        ..Default::default()
    };
    let tolerate = |key: &str| Toleration { key: Some(key.into()), ..Default::default() };
    PodSpec {
        affinity: Some(spread_over_nodes()),
        containers: vec![container(config)],
        // The node's resolvers, since the cluster's is CoreDNS itself.
        dns_policy: Some("Default".into()),
        priority_class_name: Some("system-cluster-critical".into()),
        service_account_name: Some(NAME.into()),
        tolerations: Some(vec![
            Toleration { operator: Some("Exists".into()), ..tolerate("CriticalAddonsOnly") },
            Toleration {
                effect: Some("NoSchedule".into()),
                ..tolerate("node-role.kubernetes.io/control-plane")
            },
        ]),
        volumes: Some(vec![Volume {
            name: VOLUME.into(),
            config_map: Some(corefile),
            ..Default::default()
        }]),
        ..Default::default()
    }
}

fn spread_over_nodes() -> Affinity {
    let siblings = LabelSelectorRequirement {
        key: APP_LABEL.into(),
        operator: "In".into(),
        values: Some(vec![APP.into()]),
    };
    let pod_affinity_term = PodAffinityTerm {
        label_selector: Some(LabelSelector {
            match_expressions: Some(vec![siblings]),
            match_labels: None,
        }),
        topology_key: "kubernetes.io/hostname".into(),
        ..Default::default()
    };
    let preferred = vec![WeightedPodAffinityTerm { weight: 100, pod_affinity_term }];
    let apart = PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(preferred),
        ..Default::default()
    };
    Affinity { pod_anti_affinity: Some(apart), ..Default::default() }
}

fn container(config: &ClusterConfiguration) -> Container {
    let named_ports = config.release().named_probe_port;
    let probe_ports = [LIVENESS_PORT, READINESS_PORT].into_iter().filter(|_| named_ports);
    let ports = SERVICE_PORTS.into_iter().chain(probe_ports).map(container_port);
    let amount = |name: &str, amount: &str| (name.to_owned(), Quantity(amount.into()));
    Container {
        name: NAME.into(),
        image: Some(config.coredns_image()),
        image_pull_policy: Some("IfNotPresent".into()),
        args: Some(vec!["-conf".into(), "/etc/coredns/Corefile".into()]),
        ports: Some(ports.collect()),
        liveness_probe: Some(Probe {
            failure_threshold: Some(5),
            initial_delay_seconds: Some(60),
            success_threshold: Some(1),
            timeout_seconds: Some(5),
            ..probe("/health", LIVENESS_PORT, named_ports)
        }),
        readiness_probe: Some(probe("/ready", READINESS_PORT, named_ports)),
        resources: Some(ResourceRequirements {
            limits: Some([amount("memory", "170Mi")].into()),
            requests: Some([amount("cpu", "100m"), amount("memory", "70Mi")].into()),
            claims: None,
        }),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities {
                add: Some(vec!["NET_BIND_SERVICE".into()]),
                drop: Some(vec!["ALL".into()]),
            }),
            read_only_root_filesystem: Some(true),
            ..Default::default()
        }),
        volume_mounts: Some(vec![workload::read_only(workload::mount(VOLUME, "/etc/coredns"))]),
        ..Default::default()
    }
}

fn container_port((name, container_port, protocol): Port) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port,
        protocol: Some(protocol.into()),
        ..Default::default()
    }
}

fn probe(path: &str, (name, number, _): Port, by_name: bool) -> Probe {
    let request = HTTPGetAction {
        path: Some(path.into()),
        port: if by_name { IntOrString::String(name.into()) } else { IntOrString::Int(number) },
        scheme: Some("HTTP".into()),
        ..Default::default()
    };
    Probe { http_get: Some(request), ..Default::default() }
}
