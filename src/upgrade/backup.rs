//! A folder of copies of what one run is about to replace.
//!
//! Format 1: `FORMAT` holds `1`, `files/` mirrors the originals' absolute paths, and
//! `etcd.snapshot` is what etcd's snapshot call returned.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::host::{Host, Visibility, paths};
use crate::static_pods::Component;

const FORMAT: &str = "1\n";
const KEPT: usize = 3;

#[derive(Clone)]
pub struct Backup {
    folder: PathBuf,
}

impl Backup {
    /// Only a name: the folder appears with the first copy, so a run that changes nothing leaves none.
    /// Each `series` is thinned out by itself, so that routine changes evict no upgrade's snapshot.
    pub fn new(series: &str) -> Self {
        let name =
            format!("kubestrap-{series}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
        Self { folder: Path::new(paths::BACKUPS).join(name) }
    }

    pub fn open(host: &Host, folder: &Path) -> Result<Self> {
        let format = host.require(folder.join("FORMAT"))?;
        ensure!(format == FORMAT.as_bytes(), "{} needs a newer kubestrap", folder.display());
        Ok(Self { folder: folder.to_owned() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn snapshot_path(&self) -> PathBuf {
        self.folder.join("etcd.snapshot")
    }

    pub fn create(&self, host: &Host) -> Result<()> {
        host.create_folder(&self.folder, Visibility::Private)
    }

    /// Marks the backup as whole, and only then deletes those that it makes needless. The last one
    /// from before a change to etcd always stays: an older etcd can read no later snapshot.
    pub fn complete(&self, host: &Host) -> Result<()> {
        host.write(self.folder.join("FORMAT"), FORMAT, Visibility::Private)?;
        let series = |path: &Path| Some(path.to_str()?.rsplit_once('-')?.0.to_owned());
        let others = host.list(self.folder.parent().unwrap_or(&self.folder))?.into_iter().rev();
        let others =
            others.filter(|path| series(path) == series(&self.folder) && *path != self.folder);
        let (mut newer, mut precedes_etcd_change) = (1, false);
        for other in others.map(|folder| Self { folder }) {
            let is_whole = host.exists(other.folder.join("FORMAT"));
            let has_etcd =
                is_whole && host.exists(other.place_of(&Component::Etcd.manifest_path()));
            if !(is_whole && newer < KEPT || has_etcd && !precedes_etcd_change) {
                host.remove_folder(&other.folder)?;
            }
            newer += usize::from(is_whole);
            precedes_etcd_change |= has_etcd;
        }
        Ok(())
    }

    /// The first copy stands: a resumed run must not replace the original with its own work.
    pub fn save(&self, host: &Host, path: &Path) -> Result<()> {
        let copy = self.place_of(path);
        if let Some(content) = host.read(path)?.filter(|_| !host.exists(&copy)) {
            host.write(copy, content, Visibility::Private)?;
        }
        Ok(())
    }

    pub fn saved(&self, host: &Host, path: &Path) -> Result<Option<Vec<u8>>> {
        host.read(self.place_of(path))
    }

    /// The original paths of all copies.
    pub fn originals(&self, host: &Host) -> Result<Vec<PathBuf>> {
        let root = self.folder.join("files");
        let (mut folders, mut found) = (vec![root.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for entry in host.list(folder)? {
                if host.is_folder(&entry) {
                    folders.push(entry);
                } else if entry.extension().is_none_or(|ending| ending != "kubestrap-partial") {
                    found.push(Path::new("/").join(entry.strip_prefix(&root)?));
                }
            }
        }
        Ok(found)
    }

    pub fn restore(&self, host: &Host, path: &Path) -> Result<()> {
        // A rewrite never widens a mode, so this keeps that of a file that is still there.
        let visibility = if host.exists(path) { Visibility::Public } else { Visibility::Private };
        host.write(path, host.require(self.place_of(path))?, visibility).map(drop)
    }

    /// Where the copy of `path` is kept.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        self.folder.join("files").join(path.strip_prefix("/").unwrap_or(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Recorder;

    #[test]
    fn the_first_copy_is_the_one_restored() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let (backup, file) =
            (Backup { folder: scratch.path().join("backup") }, scratch.path().join("key"));
        for content in ["original", "half done"] {
            host.write(&file, content, Visibility::Private).unwrap();
            backup.save(&host, &file).unwrap();
        }
        assert_eq!(backup.originals(&host).unwrap(), std::slice::from_ref(&file));
        backup.restore(&host, &file).unwrap();
        assert_eq!(host.read_text(&file).unwrap().unwrap(), "original");
    }

    #[test]
    fn retries_evict_neither_whole_backups_for_broken_ones_nor_the_one_before_an_etcd_change() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let backup = |number: u8| Backup {
            folder: scratch.path().join(format!("kubestrap-backup-{number}")),
        };
        host.write(backup(1).place_of(&Component::Etcd.manifest_path()), "", Visibility::Private)
            .unwrap();
        for number in 1..=7 {
            backup(number).create(&host).unwrap();
            if ![5, 6].contains(&number) {
                backup(number).complete(&host).unwrap();
            }
        }
        assert_eq!(
            host.list(scratch.path()).unwrap(),
            [1, 3, 4, 7].map(|number| backup(number).folder)
        );
    }
}
