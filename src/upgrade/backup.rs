//! A folder of copies of what one run is about to replace.
//!
//! Format 1: `FORMAT` holds `1`, `files/` mirrors the originals' absolute paths, and
//! `etcd.snapshot` is what etcd's snapshot call returned.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::host::{Host, Visibility, paths};

const PREFIX: &str = "kubestrap-backup-";
const FORMAT: &str = "1\n";
const KEPT: usize = 3;

#[derive(Clone)]
pub struct Backup {
    folder: PathBuf,
}

impl Backup {
    /// Only a name: the folder appears with the first copy, so a run that changes nothing leaves none.
    pub fn new(now: Timestamp) -> Self {
        let name = format!("{PREFIX}{}", now.strftime("%Y%m%dT%H%M%S%.3fZ"));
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

    /// Creates the folder, and deletes the oldest backups beyond those that are kept.
    pub fn begin(&self, host: &Host) -> Result<()> {
        host.create_folder(&self.folder, Visibility::Private)?;
        host.write(self.folder.join("FORMAT"), FORMAT, Visibility::Private)?;
        let mut others = host.list(paths::BACKUPS)?;
        others.retain(|path| {
            *path != self.folder
                && path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        });
        for old in &others[..others.len().saturating_sub(KEPT - 1)] {
            host.remove_folder(old)?;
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
}
