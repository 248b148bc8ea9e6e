//! Giving up a transaction. Nothing is restarted, and the node is left able to run.

use std::path::Path;

use anyhow::Result;

use super::{Backup, data};
use crate::components::{kubelet, static_pods};
use crate::etcd::{self, MEMBER_DIRECTORY};
use crate::io::host::{Host, paths};
use crate::node::record::{Action, Direction, Settings, Step, StepState, Transaction};

/// Returns what the record is to say of the steps that stay.
pub async fn abandon(host: &Host, transaction: &Transaction) -> Result<Settings> {
    let backup = Backup::of(transaction);
    for (index, step) in transaction.steps.iter().enumerate() {
        let Action::WriteFiles { files, .. } = &step.action else { continue };
        // A key and its certificate are of no use without each other.
        let may_be_half_written = match transaction.direction {
            Direction::Back { kept, .. } => step.is_applied() && index >= kept,
            Direction::Forward => matches!(step.state, StepState::Begun(_)),
            _ => false,
        };
        if may_be_half_written {
            files.iter().try_for_each(|file| backup.restore(host, &file.path))?;
        }
    }
    if let Some((directory, old_data)) = transaction.data_swap() {
        put_control_plane_back(host, &backup, directory, old_data.map(AsRef::as_ref))?;
    } else if transaction
        .steps
        .iter()
        .any(|it| matches!(it.action, Action::StopControlPlane { .. }))
    {
        backup.restore_missing_manifests(host)?;
    }
    if host.exists(paths::KUBELET_KUBECONFIG) {
        kubelet::start_if_stopped(host).await?;
    }
    let is_in_place = |step: &&Step| match &step.action {
        Action::ReplaceComponent { component, manifest, .. } => static_pods::read(host, *component)
            .is_ok_and(|live| live.is_some_and(|live| live["spec"] == manifest["spec"])),
        _ => false,
    };
    Ok(transaction.settings_of(transaction.steps.iter().filter(is_in_place)))
}

/// etcd's manifest never returns without data: etcd would start an empty cluster.
fn put_control_plane_back(
    host: &Host,
    backup: &Backup,
    directory: &Path,
    old_data: Option<&Path>,
) -> Result<()> {
    data::remove_staging_or_warn(host, directory);
    let mut has_data = etcd::has_data(host, directory);
    if let Some(place) = old_data.filter(|place| !has_data && etcd::has_data(host, place)) {
        host.move_into_place(&place.join(MEMBER_DIRECTORY), &directory.join(MEMBER_DIRECTORY))?;
        host.remove_directory(place)?;
        has_data = true;
    }
    if has_data {
        return backup.restore_missing_manifests(host);
    }
    let message = format!(
        "{} holds no data, so the control plane stays stopped; `kubestrap etcd restore` or `kubestrap reset` is the way on",
        directory.display()
    );
    host.events().warn("control-plane-stopped", message);
    Ok(())
}
