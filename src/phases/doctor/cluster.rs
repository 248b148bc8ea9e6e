//! What takes the API to tell.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::Context;
use crate::cluster::kubelets::serving;
use crate::cluster::operation::Operation;
use crate::cluster::versions::{Survey, skew};
use crate::cluster::{nodes, stored_config};
use crate::components::static_pods::Component;
use crate::config::release::Release;
use crate::etcd::Etcd;
use crate::io::host::paths;
use crate::io::kube::{Cluster, Http};
use crate::phases::reconfigure::NodeChanges;
use crate::report::text::some_of;

const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_NODES_ASKED: usize = 50;
const RECONFIGURE: &str = "run `kubestrap reconfigure`";

pub async fn nodes(context: &Context) -> Result<()> {
    let cluster = match &context.input.cluster {
        Ok(cluster) => cluster,
        Err(reason) if reason.contains(stored_config::ABSENT) => {
            let step = format!(
                "on a control-plane node, run {}",
                context.phase_command("upload-config kubeadm")
            );
            context.fails("Object", reason, step);
            return Ok(());
        }
        Err(reason) => {
            let step = "fix the findings above; if there are none, run `kubestrap doctor` on a control-plane node, and check the way there";
            context.fails("API", format!("cannot read the cluster's configuration, so nodes, drift and addons are not checked: {reason}"), step);
            return Ok(());
        }
    };
    if let Some(operation) = Operation::read(cluster).await?.map(|it| it.status()) {
        context.fails("Operation", operation.line(), operation.next_step());
    }
    let name = context.node_name();
    match cluster.get::<Node>("", name).await? {
        None => context.fails("Node", format!("the cluster has no Node {name}"), "run `systemctl restart kubelet` to register it again, or `kubestrap reset` if it was removed on purpose"),
        Some(own) if !nodes::is_lost(&own) && !nodes::is_this_machine(&context.host, &own)? => context.fails(
            "NodeIdentity",
            format!("Node {name} is reported by another machine{}", nodes::whereabouts(&own)),
            "reset the one that is not to have this name, and join it again with another host name or --node-name",
        ),
        Some(own) if !nodes::is_ready(&own) => context.fails("Node", format!("this node, {name}, is not Ready"), format!("fix the findings above, or see `kubectl describe node {name}`")),
        Some(_) => {}
    }
    if context.input.is_control_plane {
        endpoint(context).await?;
        versions_and_readiness(context, cluster).await?;
    }
    serving_certificates(context, cluster).await
}

async fn serving_certificates(context: &Context, cluster: &Cluster) -> Result<()> {
    let mut waiting = BTreeSet::from_iter(
        serving::waiting_requests(cluster).await?.into_iter().map(|it| it.node),
    );
    waiting.retain(|name| {
        !name.is_empty() && (context.input.is_control_plane || name == context.node_name())
    });
    let (mut renewing, mut lacking) = (Vec::new(), Vec::new());
    for name in waiting.iter().take(MOST_NODES_ASKED) {
        let Some(node) = cluster.get::<Node>("", name).await? else { continue };
        if serving::is_certified(&context.host, &node).await {
            &mut renewing
        } else {
            &mut lacking
        }
        .push(name.as_str());
    }
    if let Some(names) = some_of(lacking.into_iter()) {
        let message = format!(
            "the kubelet on {names} waits for a serving certificate; without one that is valid, `kubectl logs` and `exec` fail"
        );
        context.fails("KubeletServingCertificate", message, serving::APPROVE);
    }
    if let Some(names) = some_of(renewing.into_iter()) {
        let message =
            format!("the kubelet on {names} waits for the renewal of its serving certificate");
        context.warns("KubeletServingCertificate", message, serving::APPROVE);
    }
    Ok(())
}

/// All else goes to this node's own API server, which workers do not know.
async fn endpoint(context: &Context) -> Result<()> {
    let Some(admin) = context.host.kubeconfig(paths::ADMIN_KUBECONFIG)? else { return Ok(()) };
    let http = Http::for_kubeconfig(&admin).await?;
    let Err(fault) = http.require_ready(ENDPOINT_TIMEOUT).await else { return Ok(()) };
    context.fails(
        "Endpoint",
        format!("the cluster's endpoint does not lead to a ready API server: {fault}"),
        "check the load balancer, address or name in controlPlaneEndpoint",
    );
    Ok(())
}

async fn versions_and_readiness(context: &Context, cluster: &Cluster) -> Result<()> {
    let survey = Survey::take(cluster).await?;
    let stored = context.input.config.cluster.kubernetes_version.upstream();
    let down = survey.nodes.iter().filter(|it| !it.is_ready && it.name != context.node_name());
    if let Some(names) = some_of(down.map(|it| it.name.as_str())) {
        context.fails("Node", format!("these nodes are not Ready: {names}"), "run `kubestrap doctor` there; for one that is gone for good, run `kubestrap node remove NAME`");
    }
    if let Some(etcd) = Etcd::on_this_node(&context.host)?
        && let Ok(members) = etcd.members().await
        && members.len() < survey.control_planes().count()
    {
        let outside =
            survey.control_planes().filter(|node| members.iter().all(|it| it.name != node.name));
        let names = some_of(outside.map(|it| it.name.as_str())).unwrap_or_default();
        context.fails(
            "EtcdMember",
            format!("these control-plane nodes have no etcd member: {names}"),
            "reset each and join it again, or run `kubestrap node remove NAME`",
        );
    }
    for node in survey.control_planes() {
        let versions = Component::ALL[1..].iter().filter_map(|it| Some((it, node.version(*it)?)));
        if let Some((component, version)) =
            versions.into_iter().find(|(_, version)| *version != stored)
        {
            let command = if version > stored {
                format!("upgrade apply {version}")
            } else {
                "upgrade node".to_owned()
            };
            let message = format!(
                "{component} on {} is at {version}, and the cluster's configuration at {stored}",
                node.name
            );
            context.warns("VersionSkew", message, format!("run `kubestrap {command}` there"));
        }
    }
    let (oldest, newest) = survey.api_server_range();
    let is_unsupported = |kubelet: &crate::config::release::Version| {
        kubelet.minor() > oldest.minor() || kubelet.minor().plus(skew::KUBELET_LAG) < newest.minor()
    };
    let skewed = survey.nodes.iter().filter(|it| it.kubelet.as_ref().is_some_and(is_unsupported));
    if let Some(names) = some_of(skewed.map(|it| it.name.as_str())) {
        let message = format!(
            "the kubelet on {names} is newer than the API server, {oldest}, or over {} minors older",
            skew::KUBELET_LAG
        );
        context.fails(
            "VersionSkew",
            message,
            format!(
                "install a {} kubelet there, and run `systemctl restart kubelet`",
                oldest.minor()
            ),
        );
    }
    Ok(())
}

pub async fn drift(context: &Context) -> Result<()> {
    let (host, config, Ok(cluster)) =
        (&context.host, &context.input.config, &context.input.cluster)
    else {
        return Ok(());
    };
    // Findings of their own stand for a missing manifest and for another version.
    let Some(changes) = NodeChanges::drift(host, cluster, config).await? else { return Ok(()) };
    for change in &changes.names {
        context.fails(
            "CertificateNames",
            format!("the certificate {} needs other names: {change}", change.leaf.name()),
            RECONFIGURE,
        );
    }
    if !changes.kubelet.differences.is_empty() {
        let lines: String =
            changes.kubelet.differences.iter().map(|it| format!("\n{it}")).collect();
        context.drifts(
            "Drift",
            format!("the kubelet's settings here -> in the cluster:{lines}"),
            RECONFIGURE,
        );
    }
    let edits = [&changes.kubelet.edits.kept[..], &changes.kubelet.edits.conflicts].concat();
    if !edits.is_empty() {
        let step = "undo them, or add a kubeletconfiguration.yaml with them to all the patches that this node has, and run `kubestrap reconfigure --patches DIRECTORY`";
        context.drifts(
            "HandEdit",
            format!("the kubelet's settings have hand edits:\n{}", edits.join("\n")),
            step,
        );
    }
    if let Some(change) = changes.snapshot_timer {
        context.drifts(
            "Drift",
            format!("`snapshots` is not in effect here; it takes this: {change}"),
            RECONFIGURE,
        );
    }
    for (component, file) in &changes.restarts {
        let message = format!("{component} has not read {} since it was changed", file.display());
        context.drifts("Drift", message, RECONFIGURE);
    }
    if Release::of(&config.cluster.kubernetes_version).is_err() {
        context
            .events
            .note("the manifests are not compared, since this release's defaults are not known");
        return Ok(());
    }
    for change in &changes.manifests {
        let component = change.component;
        let edits = [&change.edits[..], &change.conflicts].concat();
        if change.is_needed() {
            context.drifts(
                "Drift",
                format!("{component} does not run as the stored configuration says"),
                format!("{RECONFIGURE}, which shows the difference first"),
            );
        }
        if !edits.is_empty() {
            let step = "undo them, or add them to the file from `kubestrap config view` and run `kubestrap reconfigure --config FILE`";
            context.drifts(
                "HandEdit",
                format!(
                    "{component} has hand edits, which a node that joins will lack:\n{}",
                    edits.join("\n")
                ),
                step,
            );
        }
    }
    Ok(())
}
