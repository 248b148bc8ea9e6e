//! Takes this node's member out of etcd, stops it, and deletes its data.
//!
//! The manifest goes before the data, or a reboot in between would start an empty cluster with
//! valid certificates. The record tells a second run where the data is; etcd is asked again.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::membership::{self, Decision};
use super::{CLEANUP_NODE, Context, REMOVE_ETCD_MEMBER, disposable, leftovers, pods};
use crate::cluster::stored_config;
use crate::components::static_pods::{self, Component};
use crate::config::{ClusterConfiguration, LocalEtcd, Sources};
use crate::etcd::{Leaving, MEMBER_DIRECTORY, STAGING_DIRECTORY};
use crate::io::host::{Host, paths};
use crate::node::record::{InProgress, Record, ResetProgress};
use crate::{etcd, node};

pub async fn run(context: &Context) -> Result<()> {
    let host = &context.host;
    let Some(directory) = data_directory(context).await? else {
        context.events.detail("this node has no etcd of its own");
        return Ok(());
    };
    node::virtual_ip::hand_over(host).await;
    let decision = membership::remove_member(context, &directory).await?;
    let was_only_voter =
        decision.leaving == Leaving::DeleteData && decision.membership.is_only_voter();
    // Alone, this phase has no preflight to ask for it. Scripts use it to take one member of
    // several out, so it asks only where the data may be the last copy.
    if context.selection.names(REMOVE_ETCD_MEMBER) && was_only_voter {
        let question =
            format!("Stop this node's etcd and delete its data in {}", directory.display());
        context.confirm_unless_forced(&question)?;
    }
    context.events.interrupt().check()?;
    let _deferral = context.events.interrupt().defer();
    context.note_progress(Some(ResetProgress {
        data_directory: Some(directory.clone()),
        was_only_voter,
    }));
    // The kubelet would start etcd again on half of its data.
    let kubelet = host.service_state("kubelet").await?.unwrap_or_default();
    if kubelet.installed || kubelet.running {
        host.stop_service("kubelet").await?;
    }
    let outcome = clear(context, &directory, decision).await;
    if kubelet.running && !context.selection.runs(CLEANUP_NODE) {
        host.restart_service("kubelet").await?;
    }
    if outcome.is_ok() {
        context.note_progress(context.selection.runs(CLEANUP_NODE).then(ResetProgress::default));
    }
    outcome
}

/// The directory of this node's stacked etcd, if it has one, or was about to have one.
pub async fn data_directory(context: &Context) -> Result<Option<PathBuf>> {
    let found = context.input.etcd_directory.get_or_try_init(|| find_directory(context)).await?;
    if let Some(directory) = found {
        let step = format!("reset with --skip-phases={REMOVE_ETCD_MEMBER}, which keeps the data");
        disposable::require(&context.host, directory, "etcd's data directory")
            .map_err(|refusal| refusal.next_step(step))?;
    }
    Ok(found.clone())
}

/// Skipping this phase spares the data, and must not cost the others their quorum.
pub async fn check_skipping(context: &Context) -> Result<()> {
    if context.selection.runs(REMOVE_ETCD_MEMBER) || context.input.allows_quorum_loss {
        return Ok(());
    }
    match find_directory(context).await? {
        Some(directory) if is_in_use(&context.host, &directory) => {
            membership::require_quorum_without_member(context, &directory).await
        }
        _ => Ok(()),
    }
}

/// With the configuration unknown, only the API server's flags tell a stacked etcd from an external one.
fn looks_stacked(host: &Host, record: &Record) -> bool {
    let is_recorded = record.manifests.contains_key(Component::Etcd.name());
    let Ok(Some(manifest)) = static_pods::read(host, Component::ApiServer) else {
        // A host that only runs an external etcd has no admin.conf.
        return record.in_progress.is_some() || is_recorded || host.exists(paths::ADMIN_KUBECONFIG);
    };
    static_pods::uses_local_etcd(&manifest) || is_recorded
}

async fn find_directory(context: &Context) -> Result<Option<PathBuf>> {
    let host = &context.host;
    let manifest = static_pods::read(host, Component::Etcd)
        .map_err(|error| error.context("fix or remove the manifest of etcd"))?;
    let noted = context.input.earlier.data_directory.clone();
    if manifest.is_none() && noted.is_some() {
        return Ok(noted);
    }
    let has_certificate = host.exists(context.input.config.certificates_dir.join("etcd/peer.crt"));
    if manifest.is_none() && !has_certificate {
        return Ok(None);
    }
    let cluster = cluster_configuration(context).await;
    let record = Record::load(host).unwrap_or_default();
    let named = manifest.as_ref().and_then(static_pods::data_directory).map(PathBuf::from);
    Ok(match cluster.as_ref().map(|cluster| cluster.etcd.local()) {
        // An external etcd may run here too, even from a manifest like ours.
        Some(None) => None,
        Some(Some(local)) => named.or(has_certificate.then(|| local.data_dir.clone())),
        None if manifest.is_some() => {
            named.filter(|_| noted.is_some() || looks_stacked(host, &record))
        }
        None if node::is_control_plane(host) && !looks_stacked(host, &record) => None,
        // Only the data itself can tell now, and etcd decides what becomes of it.
        None => {
            let recorded =
                record.manifests.get(Component::Etcd.name()).and_then(static_pods::data_directory);
            let directory = recorded.map_or(LocalEtcd::default().data_dir, PathBuf::from);
            let is_joining = matches!(record.in_progress, Some(InProgress::Join));
            (is_joining
                || etcd::has_data(host, &directory) && !host.is_locked(&etcd::database(&directory)))
            .then_some(directory)
        }
    })
}

/// As the cluster has it, or else as init recorded it.
async fn cluster_configuration(context: &Context) -> Option<ClusterConfiguration> {
    if let Some(api) = context.api().await {
        match stored_config::load_of_any_release(&api).await {
            Ok(cluster) => return Some(cluster),
            Err(error) => context.events.detail(format!("{error:#}")),
        }
    }
    let recorded = Record::load(&context.host).ok()?.configuration?;
    let cluster = Sources::new()
        .accept_any_release()
        .stored("the node's record", &recorded)
        .cluster()
        .ok()?
        .value;
    // The record may be stale, so it can spare a directory, but never name one.
    cluster.etcd.external().is_some().then_some(cluster)
}

async fn clear(context: &Context, directory: &Path, decision: Decision) -> Result<()> {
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
    let had_joined = static_pods::read(host, Component::Etcd)?.is_some_and(|it| {
        static_pods::flag_value(&it, "initial-cluster-state") == Some("existing")
    });
    etcd::stop(host, socket, directory).await?;
    host.remove(Component::Etcd.manifest_path())?;
    let staging = directory.join(STAGING_DIRECTORY);
    let mut kept = host.remove_directory(&staging)?;
    match decision.leaving {
        Leaving::DeleteData if etcd::has_data(host, directory) => {
            // Half of a member's data would look like a member that cannot be identified.
            host.move_into_place(&directory.join(MEMBER_DIRECTORY), &staging)?;
            kept.extend(host.remove_directory(&staging)?);
            context.events.done(format!("deleted etcd's data in {}", directory.display()));
        }
        Leaving::DeleteData | Leaving::RemoveMember(_) => {}
        Leaving::KeepData(why) => {
            let message =
                format!("etcd's data is not deleted: {why}{}", keep_data(host, directory)?);
            context.events.warn("etcd-member-not-removed", message);
        }
        // The first etcd of a cluster that never started has nobody to count on it.
        Leaving::StaysListed(_) if !had_joined && decision.membership.members.is_empty() => {}
        Leaving::StaysListed(why) | Leaving::Refused(why) => {
            let message = format!(
                "etcd may still count this node as a member: {why}{}",
                keep_data(host, directory)?
            );
            let step = "if the others have a quorum without it, run `kubestrap node remove NAME` on one of them; \
                if not, they need `kubestrap etcd restore`";
            // With the flag and no quorum, the whole cluster is on its way out.
            if context.input.allows_quorum_loss && !decision.membership.has_quorum() {
                context.events.warn(
                    "etcd-member-not-removed",
                    format!("{message}\nUnless the cluster is to go: {step}"),
                );
            } else {
                context.fail_later(message, step.to_owned());
            }
        }
    }
    ensure!(kept.is_empty(), leftovers::incomplete(&kept));
    Ok(())
}

pub fn is_in_use(host: &Host, directory: &Path) -> bool {
    host.exists(Component::Etcd.manifest_path()) || etcd::has_data(host, directory)
}

/// Returns a line that says where it is, if there was any.
fn keep_data(host: &Host, directory: &Path) -> Result<String> {
    if !etcd::has_data(host, directory) {
        return Ok(String::new());
    }
    let place = host.move_aside(directory, MEMBER_DIRECTORY)?;
    Ok(format!(
        "\nThe member's data is now in {}; delete it once no recovery can need it.",
        place.display()
    ))
}
