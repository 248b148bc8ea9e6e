//! Reading and writing files. A write is whole or absent, even across a power cut.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::BufRead;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};

use super::{Host, bounded};
use crate::report::redaction;

pub(super) const PARTIAL: &str = "kubestrap-partial";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileMode {
    Public,
    Private,
}

/// A file that is rendered now and written later.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedFile {
    pub path: PathBuf,
    pub content: String,
    #[serde(rename = "visibility")]
    pub file_mode: FileMode,
}

impl PlannedFile {
    pub fn new(path: impl Into<PathBuf>, content: impl Into<String>, file_mode: FileMode) -> Self {
        Self { path: path.into(), content: content.into(), file_mode }
    }
}

impl FileMode {
    pub(super) fn file_mode(self) -> u32 {
        match self {
            Self::Public => 0o644,
            Self::Private => 0o600,
        }
    }

    pub(super) fn directory_mode(self) -> u32 {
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
        self.planned(path).map_or_else(|| self.unless_absent(path, bounded::read(path)), Ok)
    }

    pub fn read_text(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        let path = path.as_ref();
        let text = self.read(path)?.map(String::from_utf8).transpose();
        text.with_context(|| format!("{} is not text", path.display()))
    }

    /// The content of a file that has to be there.
    pub fn require(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = path.as_ref();
        let planned = self.planned(path).map(|it| it.ok_or(ErrorKind::NotFound.into()));
        planned
            .unwrap_or_else(|| bounded::read(path))
            .with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.planned(path.as_ref()).map_or_else(|| path.as_ref().exists(), |it| it.is_some())
    }

    pub fn modified(&self, path: impl AsRef<Path>) -> Result<jiff::Timestamp> {
        let path = path.as_ref();
        let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
        Ok(modified.with_context(|| format!("cannot read {}", path.display()))?.try_into()?)
    }

    /// When `path` last got other content. A copy may keep an older modification time.
    pub fn replaced(&self, path: &Path) -> Option<jiff::Timestamp> {
        let metadata = self.metadata(path)?;
        metadata.modified().ok().max(metadata.created().ok())?.try_into().ok()
    }

    /// When `path` was last written, moved or given other attributes. No copy can keep an older one.
    pub fn changed(&self, path: &Path) -> Option<jiff::Timestamp> {
        let metadata = self.metadata(path)?;
        jiff::Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?).ok()
    }

    /// Whether a link leads `path` into a directory that others cannot enter.
    pub fn is_behind_private_link(&self, path: &Path) -> bool {
        let is_private = |it: &Path| self.metadata(it).is_some_and(|it| it.mode() & 0o001 == 0);
        fs::canonicalize(path).is_ok_and(|real| {
            real.ancestors().skip(1).any(|it| !path.starts_with(it) && is_private(it))
        })
    }

    /// For a file too large to read whole.
    pub fn open(&self, path: &Path) -> Result<File> {
        File::open(path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// In hexadecimal, of a file of any size.
    pub fn sha256(&self, path: &Path) -> Result<String> {
        let (mut file, mut hash) =
            (io::BufReader::new(self.open(path)?), digest::Context::new(&digest::SHA256));
        while let part @ [_, ..] =
            file.fill_buf().with_context(|| format!("cannot read {}", path.display()))?
        {
            hash.update(part);
            let length = part.len();
            file.consume(length);
        }
        Ok(hex::encode(hash.finish()))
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
        let executable = |mode: u32| Permissions::from_mode(mode | (mode & 0o444) >> 2);
        fs::metadata(path)
            .and_then(|it| fs::set_permissions(path, executable(it.mode())))
            .with_context(|| format!("cannot change the mode of {}", path.display()))
    }

    /// Makes `link` lead to `target`, in one step, whatever was there.
    pub fn link(&self, link: &Path, target: &Path) -> Result<()> {
        if self.only_reports(format_args!("point {} at {}", link.display(), target.display())) {
            return Ok(());
        }
        let temporary = link.with_added_extension(PARTIAL);
        let _ = fs::remove_file(&temporary);
        // A link cannot be opened, so it is synced through its directory.
        std::os::unix::fs::symlink(target, &temporary)
            .and_then(|()| sync_directory_of(link))
            .and_then(|()| fs::rename(&temporary, link))
            .and_then(|()| sync_directory_of(link))
            .with_context(|| format!("cannot write {}", link.display()))
    }

    pub fn is_directory(&self, path: impl AsRef<Path>) -> bool {
        path.as_ref().is_dir()
    }

    /// What the real directory holds, in name order. A missing directory holds nothing.
    pub fn list(&self, directory: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let directory = directory.as_ref();
        let entries = fs::read_dir(directory)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = self.unless_absent(directory, entries)?.unwrap_or_default();
        paths.sort();
        Ok(paths)
    }

    /// Gives `path` this content, creating its directories. Returns whether anything changed.
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        content: impl AsRef<[u8]>,
        file_mode: FileMode,
    ) -> Result<bool> {
        let (path, content) = (path.as_ref(), content.as_ref());
        let before = self.read(path)?;
        let changed = before.as_deref() != Some(content);
        // A dry run's directory shows the whole result, unchanged files too.
        if let Some(overlay) = &self.overlay {
            overlay.set(path, Some(content.to_owned()));
            let shown =
                redaction::for_dry_run(path, content, overlay.keeps_keys, &self.events.secrets());
            self.write_with(path, file_mode, |file| file.write_all(shown.as_bytes()))?;
        } else if changed {
            self.write_with(path, file_mode, |file| file.write_all(content))?;
            self.events.changes().note_write(path, before, content);
        }
        if changed {
            let verb = if self.is_dry_run() { "would write" } else { "wrote" };
            self.events.detail(format!("{verb} {}", path.display()));
        }
        Ok(changed)
    }

    pub fn write_all(&self, files: &[PlannedFile]) -> Result<()> {
        files.iter().try_for_each(|it| self.write(&it.path, &it.content, it.file_mode).map(drop))
    }

    /// Removes and returns the files that killed runs have left half written in `directory`. Links
    /// are left out, and so is a file that a run on another machine still holds.
    pub fn remove_partial_files(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        let mut entries = self.list(directory)?;
        entries.retain(|path| {
            path.extension().is_some_and(|ending| ending == PARTIAL)
                && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                && path.symlink_metadata().is_ok_and(|it| it.is_file())
                && !self.is_locked(path)
        });
        // They are no part of the node's state.
        let was_work_begun = self.events.changes().is_work_begun();
        for path in &entries {
            self.remove(path)?;
        }
        self.events.changes().set_work_begun(was_work_begun);
        Ok(entries)
    }

    fn write_with(
        &self,
        path: &Path,
        file_mode: FileMode,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<()> {
        let mut staged = self.stage(path, file_mode)?;
        fill(&mut staged.file).with_context(|| format!("cannot write {}", path.display()))?;
        staged.commit()
    }

    /// Removes one file. Returns whether it was there.
    pub fn remove(&self, path: impl AsRef<Path>) -> Result<bool> {
        let path = path.as_ref();
        if let Some(overlay) = &self.overlay {
            let existed = self.exists(path);
            if existed {
                self.only_reports(format_args!("remove {}", path.display()));
                overlay.set(path, None);
            }
            return Ok(existed);
        }
        match fs::remove_file(path).and_then(|()| sync_directory_of(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            result => {
                self.events.changes().note();
                result.map(|()| true).with_context(|| format!("cannot remove {}", path.display()))
            }
        }
    }

    /// Creates a directory and its parents. One that exists keeps its mode.
    pub fn create_directory(&self, path: impl AsRef<Path>, file_mode: FileMode) -> Result<()> {
        self.create_directory_with_mode(path.as_ref(), file_mode.directory_mode())
    }

    pub fn create_directory_with_mode(&self, path: &Path, mode: u32) -> Result<()> {
        if self.is_dry_run() {
            return Ok(());
        }
        create_directories(path, mode).with_context(|| format!("cannot create {}", path.display()))
    }

    fn planned(&self, path: &Path) -> Option<Option<Vec<u8>>> {
        self.overlay.as_ref()?.get(path)
    }

    fn unless_absent<T>(&self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            // A dry run needs no root, so it plans as if what only root may read were not there.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && self.ignores_unreadable =>
            {
                self.events.detail(format!("may not read {}; taken as absent", path.display()));
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }
}

/// Creates `directory` with exactly `mode`, whatever the umask, and missing parents with 0755.
pub(super) fn create_directories(directory: &Path, mode: u32) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    create_directories(directory_of(directory), FileMode::Public.directory_mode())?;
    match DirBuilder::new().mode(mode).create(directory) {
        Err(_) if directory.is_dir() => return Ok(()),
        result => result?,
    }
    fs::set_permissions(directory, Permissions::from_mode(mode))?;
    sync_directory_of(directory)
}

pub(super) fn sync_directory_of(path: &Path) -> io::Result<()> {
    File::open(directory_of(path))?.sync_all()
}

pub(super) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::host::Overlay;
    use crate::report::events::Recorder;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_write_sets_the_mode_and_reports_only_real_changes() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let path = scratch.path().join("new/key");
        assert!(host.write(&path, "one", FileMode::Private).unwrap());
        assert!(!host.write(&path, "one", FileMode::Private).unwrap());
        assert_eq!(mode(&path), 0o600);
        assert_eq!(host.list(scratch.path().join("new")).unwrap(), [path]);
    }

    #[test]
    fn a_rewrite_keeps_a_tightened_mode_and_a_link() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let (real, link) = (scratch.path().join("real"), scratch.path().join("link"));
        host.write(&real, "one", FileMode::Private).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        host.write(&link, "two", FileMode::Public).unwrap();
        assert_eq!((fs::read_to_string(&real).unwrap().as_str(), mode(&real)), ("two", 0o600));
    }

    #[test]
    fn a_failed_write_leaves_the_old_content_and_no_partial_file() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let path = scratch.path().join("file");
        host.write(&path, "old", FileMode::Public).unwrap();
        let full = |_: &mut File| Err(io::Error::from(ErrorKind::StorageFull));
        assert!(host.write_with(&path, FileMode::Public, full).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(host.list(scratch.path()).unwrap(), [path]);
    }

    #[test]
    fn a_dry_run_reads_its_own_changes_and_leaves_the_real_files() {
        let (real, directory) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let overlay = Overlay::new(Some(directory.path().to_owned()), real.path()).unwrap();
        let host = Host::dry_run(&Recorder::start().0, overlay);
        let path = real.path().join("ca.crt");
        fs::write(&path, "real").unwrap();

        host.write(&path, "planned", FileMode::Public).unwrap();
        assert_eq!(host.read_text(&path).unwrap().as_deref(), Some("planned"));
        assert_eq!(fs::read_to_string(directory.path().join("ca.crt")).unwrap(), "planned");
        assert!(host.remove(&path).unwrap());
        assert!(!host.exists(&path));
        assert_eq!(fs::read_to_string(&path).unwrap(), "real");
    }
}
