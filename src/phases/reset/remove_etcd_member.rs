//! Takes this node's member out of etcd, stops it, and deletes its data.
//!
//! The manifest goes before the data, or a reboot in between would start an empty cluster with
//! valid certificates. The record tells a second run where the data is, and that the member has left.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::membership::{self, Departure};
use super::{CLEANUP_NODE, Context, REMOVE_ETCD_MEMBER, disposable, leftovers, pods, preflight};
use crate::config::{ClusterConfiguration, Sources};
use crate::error::{Code, Failure};
use crate::host::Host;
use crate::static_pods::{self, Component};
use crate::workflow::Record;
use crate::{etcd, stored_config};

pub async fn run(context: &Context) -> Result<()> {
    let host = &context.host;
    let Some(folder) = data_folder(context).await? else {
        context.events.detail("this node has no etcd of its own");
        return Ok(());
    };
    // Alone, this phase has no preflight to ask for it. Scripts use it to take one member of
    // several out, so it asks only where the data may be the last copy.
    if context.selection.names(REMOVE_ETCD_MEMBER)
        && is_in_use(host, &folder)
        && !membership::has_peers(context).await
    {
        preflight::confirm(
            context,
            &format!("Stop this node's etcd and delete its data in {}", folder.display()),
        )?;
    }
    let departure = match noted_folder(host) {
        Some(_) => Departure::Complete,
        None => membership::leave(context).await?,
    };
    if matches!(departure, Departure::Complete) && is_in_use(host, &folder) {
        // A full disk must not stop the command that frees it.
        let noted = Record::update(host, |record| {
            record.etcd_to_discard = Some((folder.clone(), Timestamp::now()))
        });
        noted.inspect_err(|error| context.events.detail(format!("{error:#}"))).ok();
    }
    if let Departure::Failed(reason) = &departure
        && !context.input.config.force
    {
        let message = format!("cannot take this node's member out of etcd: {reason}");
        let step =
            "mend that and reset again, or pass --force, which goes on and moves the data aside";
        bail!(Failure::new(Code::Failed, message).next_step(step));
    }
    // The kubelet would start etcd again on half of its data.
    let kubelet = host.service_state("kubelet").await?.unwrap_or_default();
    if kubelet.installed {
        host.stop_service("kubelet").await?;
    }
    let outcome = clear(context, &folder, departure).await;
    if kubelet.running && !context.selection.runs(CLEANUP_NODE) {
        host.restart_service("kubelet").await?;
    }
    outcome
}

/// The folder of this node's stacked etcd, if it has one, or was about to have one.
pub async fn data_folder(context: &Context) -> Result<Option<PathBuf>> {
    let found = context.input.etcd_folder.get_or_try_init(|| find_folder(context)).await?;
    if let Some(folder) = found {
        let step = format!("reset with --skip-phases={REMOVE_ETCD_MEMBER}, which keeps the data");
        disposable::require(&context.host, folder, "etcd's data folder")
            .map_err(|refusal| refusal.next_step(step))?;
    }
    Ok(found.clone())
}

/// A manifest newer than the note belongs to an etcd that was set up since.
fn noted_folder(host: &Host) -> Option<PathBuf> {
    let (folder, noted) = Record::load(host).ok()?.etcd_to_discard?;
    let is_stale =
        host.modified(Component::Etcd.manifest_path()).is_ok_and(|written| written > noted);
    (!is_stale).then_some(folder)
}

/// With the configuration unknown, only the API server's flags tell a stacked etcd from an external one.
fn looks_stacked(host: &Host) -> bool {
    let Ok(Some(manifest)) = static_pods::read(host, Component::ApiServer) else {
        return Record::load(host).is_ok_and(|record| record.unfinished.is_some());
    };
    static_pods::uses_local_etcd(&manifest)
        || Record::load(host)
            .is_ok_and(|record| record.manifests.contains_key(Component::Etcd.name()))
}

async fn find_folder(context: &Context) -> Result<Option<PathBuf>> {
    let host = &context.host;
    if let Some(folder) = noted_folder(host) {
        return Ok(Some(folder));
    }
    let manifest = static_pods::read(host, Component::Etcd)
        .map_err(|error| error.context("mend or remove the manifest of etcd"))?;
    let has_certificate = host.exists(context.input.config.certificates_dir.join("etcd/peer.crt"));
    if manifest.is_none() && !has_certificate {
        return Ok(None);
    }
    let cluster = cluster_configuration(context).await;
    let named = manifest.as_ref().and_then(static_pods::data_folder).map(PathBuf::from);
    Ok(match cluster.as_ref().map(|cluster| cluster.etcd.local()) {
        // An external etcd may run here too, even from a manifest like ours.
        Some(None) => None,
        Some(Some(local)) => named.or(has_certificate.then(|| local.data_dir.clone())),
        None => named.filter(|_| looks_stacked(host)),
    })
}

/// As the cluster has it, or else as init recorded it.
async fn cluster_configuration(context: &Context) -> Option<ClusterConfiguration> {
    if let Some(api) = context.api().await {
        match stored_config::load(&api).await {
            Ok(cluster) => return Some(cluster),
            Err(error) => context.events.detail(format!("{error:#}")),
        }
    }
    let recorded = Record::load(&context.host).ok()?.configuration?;
    let cluster = Sources::new().stored("the node's record", &recorded).cluster().ok()?.value;
    // The record may be stale, so it can spare a folder, but never name one.
    cluster.etcd.external().is_some().then_some(cluster)
}

async fn clear(context: &Context, folder: &Path, departure: Departure) -> Result<()> {
    let (host, socket) = (&context.host, &context.input.config.cri_socket);
    // Some CNI plugins need the API server to take a Pod's network down, and that may need this
    // etcd. cleanup-node tries again, and reports whatever resists.
    if context.selection.runs(CLEANUP_NODE)
        && !host.is_dry_run()
        && let Ok(runtime) = host.runtime(socket).await
        && let Err(error) = pods::remove(&runtime, |pod| !pod.host_network).await
    {
        context.events.detail(format!("{error:#}"));
    }
    // With neither manifest, note nor database, whatever the folder holds is someone else's.
    let is_ours = is_in_use(host, folder) || noted_folder(host).is_some();
    etcd::stop(host, socket, folder).await?;
    host.remove(Component::Etcd.manifest_path())?;
    match departure {
        Departure::Complete if !is_ours => {}
        Departure::Complete => {
            let kept = host.empty_folder(folder)?;
            ensure!(kept.is_empty(), leftovers::incomplete(&kept));
        }
        Departure::Failed(reason) => keep_data(context, folder, &reason)?,
    }
    match noted_folder(host) {
        Some(_) => Record::update(host, |record| record.etcd_to_discard = None),
        None => Ok(()),
    }
}

pub fn is_in_use(host: &Host, folder: &Path) -> bool {
    host.exists(Component::Etcd.manifest_path()) || etcd::has_data(host, folder)
}

fn keep_data(context: &Context, folder: &Path, reason: &str) -> Result<()> {
    let mut message = format!(
        "etcd may still count this node as a member: {reason}\n\
         If the cluster lives on, run `kubestrap node remove NAME` on another control-plane node."
    );
    if etcd::has_data(&context.host, folder) {
        let place = context.host.move_aside(folder, "member")?;
        message += &format!(
            "\nThe member's data is now in {}; delete it once no recovery can need it.",
            place.display()
        );
    }
    context.events.warn("etcd-member-not-removed", message);
    Ok(())
}
