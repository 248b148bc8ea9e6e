//! The steps that replace etcd's data.
//!
//! The manifests are out of place meanwhile, so a reboot at any moment starts either the old etcd,
//! none, or the restored one, and never an empty one.

use std::path::Path;

use anyhow::Result;

use super::static_pod_replacer;
use crate::components::static_pods::Component;
use crate::config::CriSocket;
use crate::etcd::{self, MEMBER_DIRECTORY, STAGING_DIRECTORY};
use crate::io::host::{FileMode, Host};

pub fn create_staging(host: &Host, directory: &Path) -> Result<()> {
    remove_staging(host, directory)?;
    host.create_directory(directory, FileMode::Private)?;
    host.create_directory(directory.join(STAGING_DIRECTORY), FileMode::Private)
}

/// What is left over must not keep the node from starting again.
pub fn remove_staging_or_warn(host: &Host, directory: &Path) {
    if let Err(error) = remove_staging(host, directory) {
        host.events()
            .warn("staging-not-removed", format!("cannot delete the unpacked snapshot: {error:#}"));
    }
}

fn remove_staging(host: &Host, directory: &Path) -> Result<()> {
    let kept = host.remove_directory(&directory.join(STAGING_DIRECTORY))?;
    kept.first().map_or(Ok(()), |kept| Err(anyhow::anyhow!("{kept}")))
}

pub async fn stop_control_plane(
    host: &Host,
    node: &str,
    socket: &CriSocket,
    directory: Option<&Path>,
) -> Result<()> {
    for component in Component::ALL.iter().rev() {
        host.remove(component.manifest_path())?;
    }
    static_pod_replacer::stop_pods(host, socket, node, &Component::ALL).await?;
    if let Some(directory) = directory {
        etcd::stop(host, socket, directory).await?;
    }
    Ok(())
}

/// If `old_data` is taken or is none, the data in `directory` is an earlier attempt's.
pub fn swap(host: &Host, directory: &Path, old_data: Option<&Path>) -> Result<()> {
    let member = directory.join(MEMBER_DIRECTORY);
    if etcd::has_data(host, directory) {
        match old_data.filter(|place| !etcd::has_data(host, place)) {
            Some(place) => host.move_into(&member, place)?,
            None => {
                let place = host.move_aside(directory, MEMBER_DIRECTORY)?;
                let place = place.display();
                host.events().note(format!(
                    "the data that was in place after the interrupted attempt is now in {place}"
                ));
            }
        }
    }
    host.move_into_place(&etcd::staged_data(directory).join(MEMBER_DIRECTORY), &member)?;
    remove_staging_or_warn(host, directory);
    Ok(())
}
