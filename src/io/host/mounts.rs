//! What is mounted where, and unmounting it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use derive_more::Display;
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};

use super::{Host, blocking};

/// Unmounting writes out what is cached, and never ends if the server behind it is gone.
const LONGEST_UNMOUNT: Duration = Duration::from_secs(60);

/// Something that was left in place.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
#[display("{} {reason}", path.display())]
pub struct Kept {
    pub path: PathBuf,
    /// Completes a sentence that starts with the path.
    pub reason: String,
}

impl Host {
    /// Unmounts everything below `directory`, but not `directory` itself. Returns what stays mounted.
    pub async fn unmount_below(&self, directory: &Path, flags: &[String]) -> Result<Vec<Kept>> {
        let flags = parse_flags(flags)?;
        let Some(directory) = self.real_directory(directory)? else { return Ok(Vec::new()) };
        let mut mounted = mounts_below(&directory)?;
        let mut reasons = BTreeMap::new();
        // One mount can hide or pin another, so go round for as long as that helps.
        loop {
            for path in mounted.iter().rev() {
                if !self.only_reports(format_args!("unmount {}", path.display())) {
                    match unmount_one(path.clone(), flags).await {
                        Ok(()) => self.events.detail(format!("unmounted {}", path.display())),
                        Err(reason) => drop(reasons.insert(path.clone(), reason)),
                    }
                }
            }
            if self.is_dry_run() {
                return Ok(Vec::new());
            }
            let before = std::mem::replace(&mut mounted, mounts_below(&directory)?).len();
            if mounted.is_empty() || mounted.len() >= before {
                break;
            }
        }
        let kept = |path: PathBuf| {
            let reason = reasons.get(&path).map_or("it was mounted again", String::as_str);
            Kept { reason: format!("cannot be unmounted: {reason}"), path }
        };
        Ok(mounted.into_iter().map(kept).collect())
    }
}

async fn unmount_one(path: PathBuf, flags: UnmountFlags) -> Result<(), String> {
    // MNT_EXPIRE only marks the mount at the first call.
    let call = move || match unmount(&path, flags) {
        Err(Errno::AGAIN) => unmount(&path, flags),
        result => result,
    };
    match blocking::within(LONGEST_UNMOUNT, call).await {
        Some(result) => result.map_err(|error| error.to_string()),
        None => Err(format!("no answer within {}s", LONGEST_UNMOUNT.as_secs())),
    }
}

fn parse_flags(names: &[String]) -> Result<UnmountFlags> {
    // The kernel lists real paths, so a link in the place of one was put there since.
    let mut flags = UnmountFlags::NOFOLLOW;
    for name in names {
        flags |= match name.as_str() {
            "MNT_FORCE" => UnmountFlags::FORCE,
            "MNT_DETACH" => UnmountFlags::DETACH,
            "MNT_EXPIRE" => UnmountFlags::EXPIRE,
            "UMOUNT_NOFOLLOW" => UnmountFlags::NOFOLLOW,
            _ => bail!("{name:?} is not an unmount flag"),
        };
    }
    Ok(flags)
}

/// The mount points strictly below the real path `directory`, oldest first.
pub(super) fn mounts_below(directory: &Path) -> Result<Vec<PathBuf>> {
    let table = mount_table()?;
    Ok(mount_points(&table)
        .filter(|path| path.starts_with(directory) && path != directory)
        .collect())
}

/// The mount that holds the real path `path`.
pub(super) fn mount_point_of(path: &Path) -> Result<Option<PathBuf>> {
    Ok(mount_points(&mount_table()?).filter(|point| path.starts_with(point)).max())
}

fn mount_table() -> Result<Vec<u8>> {
    fs::read("/proc/thread-self/mountinfo").context("cannot read the mount table")
}

fn mount_points(table: &[u8]) -> impl Iterator<Item = PathBuf> {
    let lines = table.split(|byte| *byte == b'\n');
    lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4)).map(unescape)
}

/// The kernel writes blanks and backslashes as a backslash and three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                (((a - b'0') << 6) | ((b - b'0') << 3) | (c - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return OsString::from_vec(bytes).into(),
        };
        bytes.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_read_with_their_escapes_undone() {
        let table =
            b"36 35 98:0 / /a\\040b\\134c rw - ext4 /dev/a rw\n37 35 0:5 /x /d rw - tmpfs t rw\n";
        let points: Vec<PathBuf> = mount_points(table).collect();
        assert_eq!(points, [Path::new("/a b\\c"), Path::new("/d")]);
    }
}
