//! A directory on this node in place of an archive: an upgrade's backup, or etcd's own data.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::cluster::encryption::retired;
use crate::components::static_pods::{self, Component};
use crate::config::ClusterConfiguration;
use crate::io::host::Host;
use crate::node::archive::{self, Archive, Index, SavedFile};
use crate::node::record::Record;
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;
use crate::{etcd, node};

pub fn archive_from_directory(host: &Host, directory: &Path) -> Result<Archive> {
    let mut record = Record::load(host)?;
    // An interrupted restore has the manifests in its own backup.
    let mut backups =
        Vec::from_iter(record.transaction().filter(|it| it.data_swap().is_some()).map(Backup::of));
    let backup = Backup::at(directory);
    let is_backup = host.exists(backup.snapshot_path()) && backup.require_whole(host).is_ok();
    let database = if is_backup {
        // These were rendered for the manifests that the backup's take the place of.
        let is_replaced = |it: &Component| host.exists(backup.place_of(&it.manifest_path()));
        for component in Component::ALL.into_iter().filter(is_replaced) {
            record.manifests.remove(component.name());
        }
        backups.insert(0, backup.clone());
        backup.snapshot_path()
    } else {
        etcd::database(directory)
    };
    let mut files = files(host, &backups)?;
    if is_backup {
        take_retired_keys(host, &database, &mut files)?;
    } else {
        require_own_stopped_data(host, directory, &files)?;
    }
    let snapshot = host.open(&database)?;
    let index = Index {
        taken: backup.series_and_time().map_or_else(|| host.modified(&database), |it| Ok(it.1))?,
        node: node::own_name(host)?,
        revision: etcd::newest_revision(&snapshot)?,
        members: Vec::new(),
        directory_modes: BTreeMap::new(),
        patches: record.patches,
        rendered_manifests: record.manifests,
        recorded_configuration: record.configuration,
    };
    Archive::from_parts(index, files, snapshot, is_backup)
}

/// This node's files, each from the first of `backups` that has it.
fn files(host: &Host, backups: &[Backup]) -> Result<BTreeMap<PathBuf, SavedFile>> {
    let mut paths = archive::node_files(host)?;
    for backup in backups {
        paths.extend(backup.originals(host)?);
    }
    let mut files = BTreeMap::new();
    for path in paths {
        let copy = backups.iter().map(|it| it.place_of(&path)).find(|it| host.exists(it));
        let content = host.require(copy.as_ref().unwrap_or(&path))?;
        let mode = host.metadata(&path).map_or(0o600, |it| it.mode());
        files.insert(path, SavedFile { content, mode });
    }
    Ok(files)
}

/// A backup has only the files that its command replaced, and the keys may have been rotated since.
fn take_retired_keys(
    host: &Host,
    snapshot: &Path,
    files: &mut BTreeMap<PathBuf, SavedFile>,
) -> Result<()> {
    let path = Component::ApiServer.manifest_path();
    let manifest = files.get(&path).map(|it| static_pods::parse(&path, &it.content)).transpose()?;
    let in_use = manifest.as_ref().and_then(static_pods::encryption_config);
    // The operator's own file is never changed.
    let ours = in_use.filter(|it| it.ends_with(ClusterConfiguration::ENCRYPTION_FILE));
    if let Some((file, copy)) = ours.zip(retired::for_data_of(host, host.modified(snapshot)?)?) {
        files.insert(file, SavedFile::private(host.require(copy)?));
    }
    Ok(())
}

/// Other data may be of a cluster with other keys, and a database in use cannot be copied whole.
fn require_own_stopped_data(
    host: &Host,
    directory: &Path,
    files: &BTreeMap<PathBuf, SavedFile>,
) -> Result<()> {
    let path = Component::Etcd.manifest_path();
    let manifest = files.get(&path).map(|it| static_pods::parse(&path, &it.content)).transpose()?;
    let own = manifest.as_ref().and_then(static_pods::data_directory).map(Path::new);
    if own != Some(directory) || !etcd::has_data(host, directory) {
        let message = format!(
            "{} is neither a backup with a snapshot of etcd nor this node's etcd data",
            directory.display()
        );
        bail!(Failure::new(Code::Usage, message).next_step(
            "name an archive from `etcd snapshot`, an upgrade's backup in /etc/kubernetes/tmp, or etcd's data directory"
        ));
    }
    if host.is_locked(&etcd::database(directory)) {
        let message = format!("etcd still runs on the data in {}", directory.display());
        bail!(Failure::new(Code::Preflight, message).next_step(
            "if it has lost its quorum for good, run `systemctl stop kubelet; pkill -KILL -x 'etcd|kube-apiserver'` here, and then this again"
        ));
    }
    Ok(())
}
