//! Emptying a directory without ever leaving it: no link is followed and no mount is entered.
//!
//! The walk goes by file descriptor, so a container that swaps a directory for a link meanwhile
//! cannot lead it elsewhere.

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, StatxFlags, openat, statx, unlinkat};
use rustix::io::Errno;

use super::mounts::{Kept, mounts_below};
use super::{Host, files};

/// Each level holds a descriptor, of which a process may have as few as 1024.
const DEEPEST: usize = 900;
const DIR: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

impl Host {
    /// Where `directory` really is, links resolved; `None` if it does not exist.
    pub fn real_directory(&self, directory: &Path) -> Result<Option<PathBuf>> {
        match fs::canonicalize(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied && self.is_dry_run() => {
                Ok(None)
            }
            result => {
                result.map(Some).with_context(|| format!("cannot read {}", directory.display()))
            }
        }
    }

    /// Removes what `directory` holds, but for `lost+found`, and returns what had to stay.
    /// `directory` itself may be a link or a mount point.
    pub fn empty_directory(&self, directory: &Path) -> Result<Vec<Kept>> {
        let Some(real) = self.real_directory(directory)? else { return Ok(Vec::new()) };
        let is_empty = std::fs::read_dir(&real).is_ok_and(|mut entries| entries.next().is_none());
        if is_empty || self.only_reports(format_args!("empty {}", directory.display())) {
            return Ok(Vec::new());
        }
        let kept = empty(&real, mounts_below(&real)?);
        let kept = kept.with_context(|| format!("cannot empty {}", directory.display()))?;
        if kept.is_empty() {
            self.events.step(format!("emptied {}", directory.display()));
        }
        Ok(kept)
    }

    /// Empties `directory` and removes it too, unless it is a mount point. A link is not followed.
    pub fn remove_directory(&self, directory: &Path) -> Result<Vec<Kept>> {
        if directory.is_symlink() {
            let reason = "is a link, which is not followed".to_owned();
            return Ok(vec![Kept { path: directory.to_owned(), reason }]);
        }
        let kept = self.empty_directory(directory)?;
        if !self.is_dry_run() && fs::remove_dir(directory).is_ok() {
            files::sync_directory_of(directory)
                .with_context(|| format!("cannot remove {}", directory.display()))?;
        }
        Ok(kept)
    }

    pub fn is_link(&self, path: &Path) -> bool {
        path.is_symlink()
    }

    /// Whether some process holds `file` with flock(2), as etcd holds its database.
    pub fn is_locked(&self, file: &Path) -> bool {
        let is_held = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(file).is_ok_and(is_held)
    }
}

#[derive(Clone, Copy)]
struct Identity {
    device: (u32, u32),
    inode: u64,
    /// Tells a bind mount from the filesystem around it. Kernels before 5.8 do not give it.
    mount: Option<u64>,
    is_directory: bool,
}

fn identify(parent: impl AsFd, name: impl rustix::path::Arg) -> rustix::io::Result<Identity> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::MNT_ID;
    let status = statx(parent, name, flags | AtFlags::EMPTY_PATH, wanted)?;
    Ok(Identity {
        device: (status.stx_dev_major, status.stx_dev_minor),
        inode: status.stx_ino,
        mount: (status.stx_mask & StatxFlags::MNT_ID.bits() != 0).then_some(status.stx_mnt_id),
        is_directory: FileType::from_raw_mode(status.stx_mode.into()).is_dir(),
    })
}

fn empty(directory: &Path, mount_points: Vec<PathBuf>) -> rustix::io::Result<Vec<Kept>> {
    let top = openat(CWD, directory, DIR, Mode::empty())?;
    let mounted = mount_points.iter().filter_map(|path| identify(CWD, path).ok()).collect();
    let mut walk = Walk { top: identify(&top, c"")?, mount_points, mounted, kept: Vec::new() };
    walk.empty(&top, directory, 0)?;
    // Callers go on to remove what names this directory, which must not reach the disk first.
    rustix::fs::fsync(&top)?;
    Ok(walk.kept)
}

struct Walk {
    top: Identity,
    mount_points: Vec<PathBuf>,
    /// What those mounts show. A subPath volume shows a directory that also lies in this tree.
    mounted: Vec<Identity>,
    kept: Vec<Kept>,
}

impl Walk {
    fn empty(&mut self, directory: &OwnedFd, path: &Path, depth: usize) -> rustix::io::Result<()> {
        let names = Dir::read_from(directory)?.map(|entry| Ok(entry?.file_name().to_owned()));
        for name in names.collect::<rustix::io::Result<Vec<CString>>>()? {
            if matches!((name.to_bytes(), depth), (b"." | b"..", _) | (b"lost+found", 0)) {
                continue;
            }
            let path = path.join(OsStr::from_bytes(name.to_bytes()));
            match self.remove(directory, &name, &path, depth) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(error) => self.keep(&path, format!("cannot be removed: {error}")),
            }
        }
        Ok(())
    }

    fn remove(
        &mut self,
        parent: &OwnedFd,
        name: &CStr,
        path: &Path,
        depth: usize,
    ) -> rustix::io::Result<()> {
        // Asked first, because even looking at a dead network mount can hang.
        if self.mount_points.iter().any(|point| point == path) {
            self.keep(path, "is a mount point");
            return Ok(());
        }
        let entry = identify(parent, name)?;
        if self.spares(entry, path) {
            return Ok(());
        }
        if !entry.is_directory {
            return unlinkat(parent, name, AtFlags::empty());
        }
        if depth == DEEPEST {
            return Err(Errno::NAMETOOLONG);
        }
        let directory = openat(parent, name, DIR, Mode::empty())?;
        // Something may have been mounted here since the look above.
        if self.spares(identify(&directory, c"")?, path) {
            return Ok(());
        }
        let kept_before = self.kept.len();
        self.empty(&directory, path, depth + 1)?;
        if self.kept.len() > kept_before {
            Ok(())
        } else {
            unlinkat(parent, name, AtFlags::REMOVEDIR)
        }
    }

    fn spares(&mut self, entry: Identity, path: &Path) -> bool {
        let on_another_mount = match (entry.mount, self.top.mount) {
            (Some(mount), Some(ours)) => mount != ours,
            _ => entry.is_directory && entry.device != self.top.device,
        };
        let shows = |root: &Identity| (root.device, root.inode) == (entry.device, entry.inode);
        if on_another_mount {
            self.keep(path, "is a mount point");
        } else if self.mounted.iter().any(shows) {
            self.keep(path, "holds the data of a volume that is still mounted");
        } else {
            return false;
        }
        true
    }

    fn keep(&mut self, path: &Path, reason: impl Into<String>) {
        self.kept.push(Kept { path: path.to_owned(), reason: reason.into() });
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::io::host::Overlay;
    use crate::report::events::Recorder;

    fn tree(files: &[&str]) -> tempfile::TempDir {
        let scratch = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| scratch.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "data").unwrap();
        }
        scratch
    }

    #[test]
    fn a_linked_directory_is_emptied_but_links_inside_it_are_not_followed() {
        let scratch =
            tree(&["real/a/b/c", "real/.hidden", "real/lost+found/1", "outside/precious"]);
        let (root, host) = (scratch.path(), Host::new(&Recorder::start().0));
        symlink(root.join("real"), root.join("link")).unwrap();
        symlink(root.join("outside"), root.join("real/a/way-out")).unwrap();
        assert_eq!(host.empty_directory(&root.join("link")).unwrap(), []);
        assert_eq!(host.list(root.join("link")).unwrap(), [root.join("link/lost+found")]);
        assert!(root.join("outside/precious").exists());
        assert_eq!(host.empty_directory(&root.join("absent")).unwrap(), []);
    }

    #[test]
    fn removing_a_link_to_a_directory_leaves_what_it_leads_to() {
        let (scratch, host) = (tree(&["keep/precious"]), Host::new(&Recorder::start().0));
        let link = scratch.path().join("link");
        symlink(scratch.path().join("keep"), &link).unwrap();
        assert_eq!(host.remove_directory(&link).unwrap()[0].path, link);
        assert!(link.join("precious").exists());
    }

    #[test]
    fn a_listed_mount_point_keeps_its_data_and_only_it_is_reported() {
        let scratch = tree(&["pods/1/volume/data", "pods/1/log", "pods/2/log"]);
        let volume = scratch.path().join("pods/1/volume");
        let kept = empty(scratch.path(), vec![volume.clone()]).unwrap();
        assert_eq!(kept, [Kept { path: volume.clone(), reason: "is a mount point".into() }]);
        assert!(volume.join("data").exists());
        assert!(!scratch.path().join("pods/1/log").exists());
        assert!(!scratch.path().join("pods/2").exists());
    }

    #[test]
    fn a_dry_run_removes_nothing() {
        let (scratch, (events, said)) = (tree(&["state/record"]), Recorder::start());
        let overlay = Overlay::new(Some(scratch.path().join("dry")), scratch.path()).unwrap();
        Host::dry_run(&events, overlay).remove_directory(&scratch.path().join("state")).unwrap();
        assert!(
            scratch.path().join("state/record").exists() && said.text().contains("would empty")
        );
    }
}
