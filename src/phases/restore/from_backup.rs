//! The backup of an upgrade as an archive: its snapshot, and this node's files as they were then.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};

use crate::archive::{self, Archive, Index, SavedFile};
use crate::error::{Code, Failure};
use crate::host::Host;
use crate::node::record::Record;
use crate::rollout::Backup;
use crate::static_pods::Component;
use crate::{etcd, node};

pub fn archive_from_backup(host: &Host, directory: &Path) -> Result<Archive> {
    let backup = Backup::at(directory);
    let time = backup.series_and_time().filter(|_| host.exists(backup.snapshot_path()));
    let (Some((_, taken)), Ok(())) = (time, backup.require_whole(host)) else {
        let message = format!(
            "{} is a directory, but no backup with a snapshot of etcd",
            directory.display()
        );
        bail!(Failure::new(Code::Usage, message).next_step(
            "name an archive from `etcd snapshot`, or an upgrade's backup in /etc/kubernetes/tmp"
        ))
    };
    // An interrupted restore has the manifests in its own backup.
    let mut record = Record::load(host)?;
    let set_aside = record.transaction().filter(|it| it.data_swap().is_some()).map(Backup::of);
    let mut paths = archive::node_files(host)?;
    paths.extend(Component::ALL.map(Component::manifest_path));
    paths.extend(backup.originals(host)?);
    paths.extend(set_aside.iter().flat_map(|it| it.originals(host)).flatten());
    let mut files = BTreeMap::new();
    for path in paths {
        let copies =
            [Some(&backup), set_aside.as_ref()].into_iter().flatten().map(|it| it.place_of(&path));
        let Some(source) = copies.chain([path.clone()]).find(|it| host.exists(it)) else {
            continue;
        };
        let mode = host.metadata(&path).map_or(0o600, |it| it.mode());
        files.insert(path, SavedFile { content: host.require(source)?, mode });
    }
    // These were rendered for the manifests that the backup's take the place of.
    let is_replaced = |it: &Component| host.exists(backup.place_of(&it.manifest_path()));
    for component in Component::ALL.into_iter().filter(is_replaced) {
        record.manifests.remove(component.name());
    }
    let snapshot = host.open(&backup.snapshot_path())?;
    let index = Index {
        taken,
        node: node::own_name(host)?,
        revision: etcd::newest_revision(&snapshot)?,
        members: Vec::new(),
        patches: record.patches,
        rendered_manifests: record.manifests,
        recorded_configuration: record.configuration,
    };
    Archive::from_parts(index, files, snapshot)
}
