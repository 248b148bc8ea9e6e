//! What this node can tell without the API.

use std::path::Path;

use anyhow::Result;

use super::Context;
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::io::host::paths;
use crate::node::health::{self, ComponentWatch, KubeletWatch, REMOVED_FROM_ETCD};
use crate::node::preflight::{Checks, Finding};
use crate::node::record::Record;
use crate::node::{self, snapshot_timer};

/// For the certificates of a renewal, and their backup.
const ROOM_FOR_FILES: u64 = 1_000_000;

pub async fn host(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    unfinished_operation(context);
    let of_kubelet = node::require_address_of_kubelet(host).await;
    if let Err(error) = node::require_address_of_etcd(host).and(of_kubelet) {
        context.adopt(Finding::of_error("Address", &error));
    }
    let document = kubelet::live_document(host)?;
    let findings = Checks::new(host, &[])
        .in_use(&config.init.node_registration, &config.cluster, &document)
        .await;
    findings.into_iter().for_each(|finding| context.adopt(finding));
    disks(context)?;
    keepalived(context).await?;
    if let Some(fault) = KubeletWatch::new(host).fault().await? {
        context.fails(
            "Kubelet",
            fault,
            "fix any cause that `journalctl -u kubelet` shows, and run `systemctl restart kubelet`",
        );
    }
    Ok(())
}

async fn keepalived(context: &Context) -> Result<()> {
    let (host, unit) = (&context.host, node::virtual_ip::UNIT);
    let Some(endpoint) = context.input.config.cluster.virtual_ip() else { return Ok(()) };
    if context.input.is_control_plane
        && !host.service_state(unit).await?.is_some_and(|it| it.running)
    {
        let message = format!("{unit} is not running, so this node cannot hold {}", endpoint.ip());
        let step =
            format!("see `journalctl -u {unit}`, and run `kubestrap init phase addon virtual-ip`");
        context.fails("VirtualIP", message, step);
    }
    Ok(())
}

pub async fn snapshots(context: &Context) -> Result<()> {
    let Some(wanted) = &context.input.config.cluster.snapshots else { return Ok(()) };
    if let Some(due) = snapshot_timer::missed(&context.host, wanted).await? {
        let message = format!(
            "the snapshot that was due at {due:.0} is not in {}",
            wanted.directory.display()
        );
        context.warns(
            "Snapshot",
            message,
            format!("see `journalctl -u {}`", snapshot_timer::SERVICE),
        );
    }
    Ok(())
}

fn disks(context: &Context) -> Result<()> {
    let host = &context.host;
    let etcd = static_pods::read(&context.host, Component::Etcd).ok().flatten();
    let of_etcd = etcd.as_ref().and_then(static_pods::data_directory);
    for directory in of_etcd.into_iter().chain([paths::KUBELET, paths::KUBERNETES]).map(Path::new) {
        let space = host.space(directory)?;
        let least = if directory == Path::new(paths::KUBERNETES) {
            ROOM_FOR_FILES
        } else {
            health::ROOM_TO_WORK
        };
        if let Some(fault) = health::disk_fault(host, directory, least) {
            context.adopt(Finding::of_error("DiskSpace", &fault.into()));
        } else if space.free_bytes < space.total_bytes / 10 && least == health::ROOM_TO_WORK {
            // There the kubelet starts to evict Pods.
            let message = format!(
                "the disk that holds {} has under a tenth of its space left",
                directory.display()
            );
            context.warns("DiskSpace", message, "free space there, or make it larger");
        }
    }
    Ok(())
}

fn unfinished_operation(context: &Context) {
    let in_progress = match Record::load(&context.host) {
        Ok(record) => record.in_progress,
        Err(error) => return context.adopt(Finding::of_error("Record", &error)),
    };
    let Some(in_progress) = in_progress else { return };
    let command = in_progress.command();
    if context.host.is_locked(paths::LOCK.as_ref()) {
        let step = "let it finish, and run `kubestrap doctor` again";
        return context.warns("Unfinished", format!("`{command}` is at work on this node"), step);
    }
    if !(in_progress.is_made_of_single_phases() && context.input.cluster.is_ok()) {
        let message = format!("`{command}` has not finished on this node");
        context.fails("Unfinished", message, in_progress.next_step());
    }
}

pub async fn components(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let api_server = static_pods::read(host, Component::ApiServer)?;
    for component in Component::ALL.into_iter().filter(|it| !host.exists(it.manifest_path())) {
        let phase = match component {
            Component::Etcd if !api_server.as_ref().is_some_and(static_pods::uses_local_etcd) => {
                continue;
            }
            Component::Etcd => "etcd local".to_owned(),
            other => format!("control-plane {}", other.name().trim_start_matches("kube-")),
        };
        context.fails(
            "Component",
            format!("{} is missing", component.manifest_path().display()),
            format!("put it back, or run {}", context.phase_command(&phase)),
        );
    }
    // The phase before has reported a runtime that is away.
    let socket = &config.init.node_registration.cri_socket;
    if host.runtime(socket).await.is_err() {
        return Ok(());
    }
    for (component, fault) in
        ComponentWatch::new(host, socket, &Component::ALL, &node::admin_kubeconfig(host)?)
            .await?
            .faults()
            .await
    {
        if fault.contains(REMOVED_FROM_ETCD) {
            context.fails("Removed", "this node's member was removed from etcd", "run `kubestrap reset --force`, which ends the other findings too; then join again if you like");
            return Ok(());
        }
        let step = format!(
            "fix any other finding, or correct {}; `tail /var/log/pods/kube-system_{component}-*/*/*.log` shows its log",
            component.manifest_path().display()
        );
        context.fails("Component", format!("{component} {fault}"), step);
    }
    Ok(())
}
