//! A file that takes its place only once it is whole, and who may then read it.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::files::{PARTIAL, create_directories, directory_of, sync_directory_of};
use super::{FileMode, Host};
use crate::report::error::{Code, Failure};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// That of the file that is replaced, such as a user that etcd runs as.
    Kept,
    Caller,
}

impl Host {
    /// Starts a file that takes the place of `path` only once it is committed.
    pub fn stage(&self, path: &Path, file_mode: FileMode) -> Result<Staged> {
        // Anyone may have put a file there, in the hope of being given the next one.
        let is_shared = self.metadata(directory_of(path)).is_some_and(|it| it.mode() & 0o002 != 0);
        self.stage_as(path, file_mode, if is_shared { Owner::Caller } else { Owner::Kept })
    }

    /// For secrets that go to a path from the command line.
    pub fn stage_for_caller(&self, path: &Path) -> Result<Staged> {
        self.stage_as(path, FileMode::Private, Owner::Caller)
    }

    /// For a file from [`Self::stage_for_caller`].
    pub fn commit_for_caller(&self, staged: Staged) -> Result<()> {
        staged.commit()?;
        self.events.changes().note_outside_node();
        Ok(())
    }

    pub fn write_for_caller(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut staged = self.stage_for_caller(path)?;
        staged.file.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
        staged.commit()
    }

    /// Makes an executable file of what `fill` writes. If that fails, nothing is left.
    pub async fn install_program(
        &self,
        path: &Path,
        fill: impl AsyncFnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        if self.only_reports(format_args!("write {}", path.display())) {
            return Ok(());
        }
        let mut staged = self.stage(path, FileMode::Public)?;
        fill(&mut staged.file).await?;
        staged.file.set_permissions(Permissions::from_mode(0o755))?;
        staged.commit()
    }

    /// A file without a name, beside `path`, where there is room for what goes into `path`.
    pub fn scratch_file_beside(&self, path: &Path) -> Result<File> {
        tempfile::tempfile_in(directory_of(path))
            .with_context(|| format!("cannot write beside {}", path.display()))
    }

    /// For a file in a temporary directory. It is no change, and a dry run needs it too.
    pub fn create_scratch(&self, path: &Path) -> Result<File> {
        File::create(path).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Whoever owns a link decides where the file goes.
    pub fn refuse_foreign_links(&self, path: &Path) -> Result<()> {
        let (caller, mut paths) = (rustix::process::geteuid().as_raw(), vec![path.to_owned()]);
        for _ in 0..MOST_LINKS {
            let Some(path) = paths.pop() else { break };
            for link in path.ancestors().filter(|it| it.is_symlink()) {
                if ![0, caller].contains(&link.symlink_metadata()?.uid()) {
                    let message = format!("{} is another user's link", link.display());
                    bail!(
                        Failure::new(Code::Preflight, message).next_step("name a path of your own")
                    );
                }
                paths.push(directory_of(link).join(link.read_link()?));
            }
        }
        Ok(())
    }

    fn stage_as(&self, path: &Path, file_mode: FileMode, owner: Owner) -> Result<Staged> {
        if owner == Owner::Caller {
            self.refuse_foreign_links(path)?;
        }
        let staged = match &self.overlay {
            Some(overlay) => Staged::beside(overlay.place_of(path), file_mode, Owner::Caller),
            // Replacing a link would cut the file loose from wherever the operator keeps it.
            None => {
                Staged::beside(fs::canonicalize(path).unwrap_or(path.to_owned()), file_mode, owner)
            }
        };
        staged.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A file being written. Dropping it uncommitted leaves nothing behind.
pub struct Staged {
    pub file: File,
    temporary: PathBuf,
    target: PathBuf,
}

impl Staged {
    fn beside(target: PathBuf, file_mode: FileMode, owner: Owner) -> io::Result<Self> {
        create_directories(directory_of(&target), FileMode::Public.directory_mode())?;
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

        let mut mode = file_mode.file_mode();
        // An operator's hardening (a tighter mode, another owner) outlives a rewrite.
        if let Ok(old) = fs::metadata(&staged.target) {
            mode &= old.mode();
            let new = staged.file.metadata()?;
            if owner == Owner::Kept && (old.uid(), old.gid()) != (new.uid(), new.gid()) {
                fchown(&staged.file, Some(old.uid()), Some(old.gid()))?;
            }
        }
        staged.file.set_permissions(Permissions::from_mode(mode))?;
        Ok(staged)
    }

    pub fn commit(self) -> Result<()> {
        (self.file.sync_all())
            .and_then(|()| fs::rename(&self.temporary, &self.target))
            .and_then(|()| sync_directory_of(&self.target))
            .with_context(|| format!("cannot write {}", self.target.display()))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}
