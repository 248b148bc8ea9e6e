//! Reading and writing files. A write is whole or absent, even across a power cut.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Host, bounded};

const PARTIAL: &str = "kubestrap-partial";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Visibility {
    Public,
    Private,
}

/// A file that is rendered now and written later.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedFile {
    pub path: PathBuf,
    pub content: String,
    pub visibility: Visibility,
}

impl PlannedFile {
    pub fn new(
        path: impl Into<PathBuf>,
        content: impl Into<String>,
        visibility: Visibility,
    ) -> Self {
        Self { path: path.into(), content: content.into(), visibility }
    }
}

impl Visibility {
    fn file_mode(self) -> u32 {
        match self {
            Self::Public => 0o644,
            Self::Private => 0o600,
        }
    }

    fn folder_mode(self) -> u32 {
        match self {
            Self::Public => 0o755,
            Self::Private => 0o700,
        }
    }
}

impl Host {
    /// The file's content, or `None` if there is no such file.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        let path = path.as_ref();
        let Some(source) = self.source_of(path) else { return Ok(None) };
        self.unless_absent(path, bounded::read(source))
    }

    pub fn read_text(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        let path = path.as_ref();
        let text = self.read(path)?.map(String::from_utf8).transpose();
        text.with_context(|| format!("{} is not text", path.display()))
    }

    /// The content of a file that has to be there.
    pub fn require(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = path.as_ref();
        let source = self.source_of(path).ok_or(io::Error::from(ErrorKind::NotFound));
        source.and_then(bounded::read).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.source_of(path.as_ref()).is_some_and(|source| source.exists())
    }

    pub fn modified(&self, path: impl AsRef<Path>) -> Result<jiff::Timestamp> {
        let path = path.as_ref();
        let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
        Ok(modified.with_context(|| format!("cannot read {}", path.display()))?.try_into()?)
    }

    /// For a file too large to read whole.
    pub fn open(&self, path: &Path) -> Result<File> {
        File::open(path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Of what `path` leads to. `None` if that is nothing.
    pub fn metadata(&self, path: &Path) -> Option<fs::Metadata> {
        fs::metadata(path).ok()
    }

    /// For whoever may read it.
    pub fn make_executable(&self, path: &Path) -> Result<()> {
        if self.is_dry_run() {
            return Ok(());
        }
        fs::metadata(path)
            .and_then(|it| {
                fs::set_permissions(
                    path,
                    Permissions::from_mode(it.mode() | (it.mode() & 0o444) >> 2),
                )
            })
            .with_context(|| format!("cannot change the mode of {}", path.display()))
    }

    /// Makes `link` lead to `target`, in one step, whatever was there.
    pub fn link(&self, link: &Path, target: &Path) -> Result<()> {
        if self.only_reports(format_args!("point {} at {}", link.display(), target.display())) {
            return Ok(());
        }
        let temporary = link.with_added_extension(PARTIAL);
        let _ = fs::remove_file(&temporary);
        // A link cannot be opened, so it is synced through its folder.
        std::os::unix::fs::symlink(target, &temporary)
            .and_then(|()| sync_folder_of(link))
            .and_then(|()| fs::rename(&temporary, link))
            .and_then(|()| sync_folder_of(link))
            .with_context(|| format!("cannot write {}", link.display()))
    }

    /// On the file system that holds `path`, or would hold it.
    pub fn free_bytes(&self, path: impl AsRef<Path>) -> Result<u64> {
        let path = path.as_ref();
        let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path);
        let space = rustix::fs::statvfs(existing)
            .with_context(|| format!("cannot measure {}", existing.display()))?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    pub fn is_folder(&self, path: impl AsRef<Path>) -> bool {
        path.as_ref().is_dir()
    }

    /// What the real folder holds, in name order. A missing folder holds nothing.
    pub fn list(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let folder = folder.as_ref();
        let entries = fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = self.unless_absent(folder, entries)?.unwrap_or_default();
        paths.sort();
        Ok(paths)
    }

    /// Gives `path` this content, creating its folders. Returns whether anything changed.
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        content: impl AsRef<[u8]>,
        visibility: Visibility,
    ) -> Result<bool> {
        let (path, content) = (path.as_ref(), content.as_ref());
        let changed = self.read(path)?.as_deref() != Some(content);
        // A dry run's folder shows the whole result, unchanged files too.
        if changed || self.is_dry_run() {
            self.write_with(path, visibility, |file| file.write_all(content))?;
        }
        if changed && !self.is_dry_run() {
            self.events.set_changed(true);
        }
        if changed {
            let verb = if self.is_dry_run() { "would write" } else { "wrote" };
            self.events.detail(format!("{verb} {}", path.display()));
        }
        Ok(changed)
    }

    pub fn write_all(&self, files: &[PlannedFile]) -> Result<()> {
        files.iter().try_for_each(|it| self.write(&it.path, &it.content, it.visibility).map(drop))
    }

    /// The files that killed runs have left half written in `directory`. Links are left out, and
    /// so is a file that a run on another machine still holds.
    pub fn partial_files(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        let mut entries = self.list(directory)?;
        entries.retain(|path| {
            path.extension().is_some_and(|ending| ending == PARTIAL)
                && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                && path.symlink_metadata().is_ok_and(|it| it.is_file())
                && !self.is_locked(path)
        });
        Ok(entries)
    }

    fn write_with(
        &self,
        path: &Path,
        visibility: Visibility,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<()> {
        let mut staged = self.stage(path, visibility)?;
        fill(&mut staged.file).with_context(|| format!("cannot write {}", path.display()))?;
        staged.commit()
    }

    /// Starts a file that takes the place of `path` only once it is committed.
    pub fn stage(&self, path: &Path, visibility: Visibility) -> Result<Staged> {
        let target = match &self.overlay {
            Some(overlay) => {
                overlay.set_removed(path, false);
                overlay.place_of(path)
            }
            // Replacing a link would cut the file loose from wherever the operator keeps it.
            None => fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()),
        };
        Staged::beside(target, visibility)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Removes one file. Returns whether it was there.
    pub fn remove(&self, path: impl AsRef<Path>) -> Result<bool> {
        let path = path.as_ref();
        if let Some(overlay) = &self.overlay {
            let existed = self.exists(path);
            if existed {
                self.only_reports(format_args!("remove {}", path.display()));
                overlay.set_removed(path, true);
            }
            return Ok(existed);
        }
        match fs::remove_file(path).and_then(|()| sync_folder_of(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            result => {
                self.events.set_changed(true);
                result.map(|()| true).with_context(|| format!("cannot remove {}", path.display()))
            }
        }
    }

    /// Creates a folder and its parents. One that exists keeps its mode.
    pub fn create_folder(&self, path: impl AsRef<Path>, visibility: Visibility) -> Result<()> {
        let path = path.as_ref();
        if self.is_dry_run() {
            return Ok(());
        }
        create_folders(path, visibility.folder_mode())
            .with_context(|| format!("cannot create {}", path.display()))
    }

    fn source_of(&self, path: &Path) -> Option<PathBuf> {
        match &self.overlay {
            Some(overlay) => overlay.source_of(path),
            None => Some(path.to_owned()),
        }
    }

    fn unless_absent<T>(&self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            // A dry run needs no root, so it plans as if what only root may read were not there.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && self.forgiving => {
                self.events.detail(format!("may not read {}; taken as absent", path.display()));
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }
}

/// A file being written. Dropping it uncommitted leaves nothing behind.
pub struct Staged {
    pub file: File,
    temporary: PathBuf,
    target: PathBuf,
}

impl Staged {
    fn beside(target: PathBuf, visibility: Visibility) -> io::Result<Self> {
        create_folders(folder_of(&target), Visibility::Public.folder_mode())?;
        // The kubelet ignores dot-files. The name is fixed so that the next run replaces a leftover.
        let mut name = OsString::from(".");
        name.push(target.file_name().unwrap_or_default());
        name.push(format!(".{PARTIAL}"));
        let temporary = target.with_file_name(name);
        let _ = fs::remove_file(&temporary);
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&temporary)?;
        // Only tells a file in use from a stale one, so a file system without locks is no obstacle.
        let _ = file.try_lock();
        let staged = Self { file, temporary, target };

        let mut mode = visibility.file_mode();
        // An operator's hardening (a tighter mode, another owner) outlives a rewrite.
        if let Ok(old) = fs::metadata(&staged.target) {
            mode &= old.mode();
            let new = staged.file.metadata()?;
            if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
                fchown(&staged.file, Some(old.uid()), Some(old.gid()))?;
            }
        }
        staged.file.set_permissions(Permissions::from_mode(mode))?;
        Ok(staged)
    }

    pub fn commit(self) -> Result<()> {
        (self.file.sync_all())
            .and_then(|()| fs::rename(&self.temporary, &self.target))
            .and_then(|()| sync_folder_of(&self.target))
            .with_context(|| format!("cannot write {}", self.target.display()))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

/// Creates `folder` with exactly `mode`, whatever the umask, and missing parents with 0755.
pub(super) fn create_folders(folder: &Path, mode: u32) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folders(folder_of(folder), Visibility::Public.folder_mode())?;
    match DirBuilder::new().mode(mode).create(folder) {
        Err(_) if folder.is_dir() => return Ok(()),
        result => result?,
    }
    fs::set_permissions(folder, Permissions::from_mode(mode))?;
    sync_folder_of(folder)
}

pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Recorder;
    use crate::host::Overlay;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_write_sets_the_mode_and_reports_only_real_changes() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let path = scratch.path().join("new/key");
        assert!(host.write(&path, "one", Visibility::Private).unwrap());
        assert!(!host.write(&path, "one", Visibility::Private).unwrap());
        assert_eq!(mode(&path), 0o600);
        assert_eq!(host.list(scratch.path().join("new")).unwrap(), [path]);
    }

    #[test]
    fn a_rewrite_keeps_a_tightened_mode_and_a_link() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let (real, link) = (scratch.path().join("real"), scratch.path().join("link"));
        host.write(&real, "one", Visibility::Private).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        host.write(&link, "two", Visibility::Public).unwrap();
        assert_eq!((fs::read_to_string(&real).unwrap().as_str(), mode(&real)), ("two", 0o600));
    }

    #[test]
    fn a_failed_write_leaves_the_old_content_and_no_partial_file() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let path = scratch.path().join("file");
        host.write(&path, "old", Visibility::Public).unwrap();
        let full = |_: &mut File| Err(io::Error::from(ErrorKind::StorageFull));
        assert!(host.write_with(&path, Visibility::Public, full).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(host.list(scratch.path()).unwrap(), [path]);
    }

    #[test]
    fn a_dry_run_reads_its_own_changes_and_leaves_the_real_files() {
        let (real, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let overlay = Overlay::new(Some(folder.path().to_owned()), real.path()).unwrap();
        let host = Host::dry_run(&Recorder::start().0, overlay);
        let path = real.path().join("ca.crt");
        fs::write(&path, "real").unwrap();

        host.write(&path, "planned", Visibility::Public).unwrap();
        assert_eq!(host.read_text(&path).unwrap().as_deref(), Some("planned"));
        assert_eq!(fs::read_to_string(folder.path().join("ca.crt")).unwrap(), "planned");
        assert!(host.remove(&path).unwrap());
        assert!(!host.exists(&path));
        assert_eq!(fs::read_to_string(&path).unwrap(), "real");
    }
}
