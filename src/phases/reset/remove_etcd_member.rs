//! Stops this node's etcd, then deletes its data, then the manifest that names the data.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::manifest::Manifest;
use super::{CLEANUP_NODE, Context, REMOVE_ETCD_MEMBER, disposable, leftovers, pods};
use crate::config::{ClusterConfiguration, Sources};
use crate::error::{Code, Failure};
use crate::host::cri::ContainerState;
use crate::static_pods::Component;
use crate::stored_config;
use crate::wait::{Seen, Wait};

/// A node is often reset because its cluster is broken, so the cluster is not waited for.
const LONGEST_API_CALL: Duration = Duration::from_secs(2);
/// For a killed etcd to let go of its files.
const LONGEST_EXIT: Duration = Duration::from_secs(5);

pub async fn run(context: &Context) -> Result<()> {
    let host = &context.host;
    let Some(folder) = data_folder(context).await? else {
        context.events.detail("this node has no etcd of its own");
        return Ok(());
    };
    // The kubelet would start etcd again on half of its data.
    let kubelet = host.service_state("kubelet").await?.unwrap_or_default();
    if kubelet.installed {
        host.stop_service("kubelet").await?;
    }
    let outcome = delete_data(context, &folder).await;
    if kubelet.running && !context.selection.runs(CLEANUP_NODE) {
        host.restart_service("kubelet").await?;
    }
    outcome
}

/// The folder that this node's stacked etcd uses, if it has one that may be deleted.
pub async fn data_folder(context: &Context) -> Result<Option<PathBuf>> {
    let skip = format!("--skip-phases={REMOVE_ETCD_MEMBER}, which keeps the data");
    let manifest = Manifest::read(&context.host, Component::Etcd)?;
    let others = manifest.as_ref().map(Manifest::other_etcd_members).unwrap_or_default();
    if !others.is_empty() {
        let message = format!(
            "this node's etcd shares a cluster with {}, and kubestrap cannot take a member out of one",
            others.join(", ")
        );
        let step =
            format!("remove the member with `etcdctl member remove`, then reset with {skip}");
        return Err(Failure::new(Code::Failed, message).next_step(step).into());
    }
    let folder = match manifest.and_then(|manifest| manifest.host_path("etcd-data")) {
        Some(folder) => Some(folder),
        None => stored_folder(context).await,
    };
    if let Some(folder) = &folder {
        disposable::require(&context.host, folder, "etcd's data folder")
            .map_err(|refusal| refusal.next_step(format!("reset with {skip}")))?;
    }
    Ok(folder)
}

/// The cluster's setting counts only on a node that was given an etcd certificate and has data.
async fn stored_folder(context: &Context) -> Option<PathBuf> {
    let host = &context.host;
    if !host.exists(context.input.config.certificates_dir.join("etcd/peer.crt")) {
        return None;
    }
    let stored = stored_configuration(context).await;
    let stored = stored.inspect_err(|error| context.events.detail(format!("{error:#}"))).ok()??;
    let folder = stored.etcd.local()?.data_dir.clone();
    host.exists(folder.join("member")).then_some(folder)
}

async fn stored_configuration(context: &Context) -> Result<Option<ClusterConfiguration>> {
    let Some(kubeconfig) = context.host.kubeconfig(&context.input.kubeconfig)? else {
        return Ok(None);
    };
    let limit = context.input.config.timeouts.kubernetes_api_call.to_std().min(LONGEST_API_CALL);
    let cluster = context.host.connect(&kubeconfig, limit).await?;
    let Some(stored) = stored_config::fetch(&cluster).await? else { return Ok(None) };
    Ok(Some(Sources::new().stored(stored_config::ORIGIN, &stored.cluster_yaml).cluster()?.value))
}

async fn delete_data(context: &Context, folder: &Path) -> Result<()> {
    let host = &context.host;
    // Containers outlive their runtime, so only etcd's own lock says whether it has stopped.
    let trouble = stop_etcd(context).await.err().map(|error| format!(" ({error:#})"));
    if !host.is_dry_run() {
        let database = folder.join("member/snap/db");
        let seen =
            format!("a process still holds {}{}", database.display(), trouble.unwrap_or_default());
        let look = async || {
            Ok(if host.is_locked(&database) { Seen::pending(&seen) } else { Seen::Ready(()) })
        };
        Wait::new(&context.events, "etcd to stop", LONGEST_EXIT)
            .next_step("start the container runtime or stop that etcd yourself, then reset again")
            .until(look)
            .await?;
    }
    let kept = host.empty_folder(folder)?;
    ensure!(kept.is_empty(), leftovers::incomplete(&kept));
    host.remove(Component::Etcd.manifest_path()).map(drop)
}

async fn stop_etcd(context: &Context) -> Result<()> {
    let runtime = context.host.runtime(&context.input.config.cri_socket).await?;
    // Some CNI plugins need the API server to take a Pod's network down, and that needs etcd.
    // cleanup-node tries again, and reports whatever resists.
    if context.selection.runs(CLEANUP_NODE)
        && !context.host.is_dry_run()
        && let Err(error) = pods::remove(&runtime, |pod| !pod.host_network).await
    {
        context.events.detail(format!("{error:#}"));
    }
    for container in runtime.static_pod_containers(Component::Etcd.name()).await? {
        if container.state == ContainerState::Running {
            runtime.stop_container(&container, Duration::ZERO).await?;
        }
    }
    Ok(())
}
