//! The workloads that a change of the cluster's credentials or endpoint concerns.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::addons::{USUAL_TIMEOUT, health, kube_proxy};
use super::discovery::cluster_info;
use super::stored_config;
use crate::config::{Addon, Endpoint};
use crate::io::kube::{Cluster, ObjectId, PUBLIC, ResourceExt, SYSTEM};
use crate::node::relocation::mentions;

/// A change of it replaces a workload's Pods, at the workload's own pace.
const RESTARTED_FOR: &str = "kubestrap.io/restarted-for";

/// CoreDNS, kube-proxy, network plugins, and the Deployments and DaemonSets of the listed addons.
pub async fn of_the_cluster(cluster: &Cluster) -> Result<Vec<ObjectId>> {
    let mut all = vec![proxy(), id("Deployment", SYSTEM, Addon::CoreDns.name())];
    let if_network_plugin = |it: DaemonSet| {
        let volumes = json!(it.spec.as_ref().map(|spec| &spec.template.spec));
        volumes
            .to_string()
            .contains("/etc/cni")
            .then(|| id("DaemonSet", &it.namespace().unwrap_or_default(), &it.name_any()))
    };
    all.extend(cluster.list_as("", &[], if_network_plugin).await?.into_iter().flatten());
    let listed =
        stored_config::addon_list(cluster).await?.addons.into_iter().flat_map(|it| it.objects);
    all.extend(listed.filter(|it| {
        it.api_version == "apps/v1" && ["DaemonSet", "Deployment"].contains(&&*it.kind)
    }));
    let (mut seen, mut present) = (BTreeSet::new(), Vec::new());
    for id in all.into_iter().filter(|it| seen.insert(it.key())) {
        present.extend(cluster.get_any(&id).await?.map(|_| id));
    }
    Ok(present)
}

/// Replaces their Pods, once for each `reason`, and waits until they are ready.
pub async fn restart(cluster: &Cluster, workloads: &[ObjectId], reason: &str) -> Result<()> {
    for id in workloads {
        replace_pods(cluster, id, reason).await?;
    }
    for id in workloads {
        await_ready(cluster, id).await?;
        cluster.events().step(format!("{id} has new Pods"));
    }
    Ok(())
}

/// Tells joining nodes and kube-proxy where the cluster is.
pub async fn publish_endpoint(cluster: &Cluster, endpoint: &Endpoint) -> Result<()> {
    let url = endpoint.url();
    if kube_proxy::set_server(cluster, &url).await? {
        // Unawaited, since its nodes may have yet to find the cluster.
        replace_pods(cluster, &proxy(), &url).await?;
    }
    cluster_info::edit(cluster, |kubeconfig| {
        kubeconfig.set_server(&url);
        Ok(())
    })
    .await
}

pub async fn await_kube_proxy(cluster: &Cluster) -> Result<()> {
    await_ready(cluster, &proxy()).await
}

async fn replace_pods(cluster: &Cluster, id: &ObjectId, reason: &str) -> Result<()> {
    cluster
        .merge_any(
            id,
            &json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_FOR: reason}}}}}),
        )
        .await
}

async fn await_ready(cluster: &Cluster, id: &ObjectId) -> Result<()> {
    health::wait(cluster, &id.name, std::slice::from_ref(id), USUAL_TIMEOUT, &str::to_owned)
        .await
        .map(drop)
}

fn proxy() -> ObjectId {
    id("DaemonSet", SYSTEM, Addon::KubeProxy.name())
}

/// The running Pods from before `time` that have a service account's token and the CA.
pub async fn older_pods(cluster: &Cluster, time: Timestamp) -> Result<Vec<String>> {
    let if_older = |pod: Pod| {
        let is_older = pod.metadata.creation_timestamp.as_ref()?.0 < time
            && pod.metadata.deletion_timestamp.is_none();
        let has_token =
            json!(pod.spec.as_ref()?.volumes).to_string().contains("serviceAccountToken");
        (is_older && has_token)
            .then(|| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()))
    };
    let pods = cluster.list_as("", &[("fieldSelector", "status.phase=Running")], if_older).await?;
    Ok(pods.into_iter().flatten().collect())
}

/// The ConfigMaps and workloads that name `host`, apart from those that kubestrap keeps.
pub async fn naming(cluster: &Cluster, host: &str) -> Result<Vec<String>> {
    let label = |kind: &str, metadata: ObjectMeta, content: Value| {
        let (namespace, name) =
            (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
        mentions(&content.to_string(), host).then(|| format!("{kind} {namespace}/{name}"))
    };
    let mut all = cluster
        .list_as("", &[], |it: ConfigMap| label("ConfigMap", it.metadata, json!(it.data)))
        .await?;
    all.extend(
        cluster
            .list_as("", &[], |it: DaemonSet| label("DaemonSet", it.metadata, json!(it.spec)))
            .await?,
    );
    all.extend(
        cluster
            .list_as("", &[], |it: Deployment| label("Deployment", it.metadata, json!(it.spec)))
            .await?,
    );
    let ours = [
        (SYSTEM, "kubeadm-config"),
        (SYSTEM, "kube-proxy"),
        (SYSTEM, "kubestrap-operation"),
        (PUBLIC, "cluster-info"),
    ];
    let is_ours = |line: &String| {
        ours.iter().any(|(namespace, name)| *line == format!("ConfigMap {namespace}/{name}"))
    };
    Ok(all.into_iter().flatten().filter(|it| !is_ours(it)).collect())
}

fn id(kind: &str, namespace: &str, name: &str) -> ObjectId {
    ObjectId {
        api_version: "apps/v1".to_owned(),
        kind: kind.to_owned(),
        namespace: Some(namespace.to_owned()),
        name: name.to_owned(),
    }
}
