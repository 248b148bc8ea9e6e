//! Moving data out of the way without copying or losing it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Host, files};

impl Host {
    /// Within one file system, and only once all that is on it has reached the disk.
    pub fn move_into_place(&self, from: &Path, to: &Path) -> Result<()> {
        if self.only_reports(format_args!("move {} to {}", from.display(), to.display())) {
            return Ok(());
        }
        fs::File::open(from)
            .and_then(|folder| Ok(rustix::fs::syncfs(folder)?))
            .and_then(|()| fs::rename(from, to))
            .and_then(|()| files::sync_folder_of(to))
            .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
    }

    /// Moves `entry` of `folder` into a new dated folder, and returns that. It lies beside
    /// `folder`, or within it if `folder` is a filesystem of its own.
    pub fn move_aside(&self, folder: &Path, entry: &str) -> Result<PathBuf> {
        let label = jiff::Timestamp::now().strftime("kept-%Y%m%d-%H%M%S").to_string();
        let (source, beside) = (folder.join(entry), folder.with_added_extension(&label));
        if self.only_reports(format_args!("move {} into {}", source.display(), beside.display())) {
            return Ok(beside);
        }
        let move_into = |place: PathBuf| {
            files::create_folders(&place, 0o700)?;
            fs::rename(&source, place.join(entry)).inspect_err(|_| drop(fs::remove_dir(&place)))?;
            files::sync_folder_of(&place.join(entry))?;
            files::sync_folder_of(&source).map(|()| place)
        };
        match move_into(beside) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                move_into(folder.join(label))
            }
            result => result,
        }
        .with_context(|| format!("cannot move {} aside", source.display()))
    }
}
