//! Moving data out of the way without copying or losing it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};

use super::{Host, files, mounts};

const LABEL: &str = "kept-%Y%m%d-%H%M%S";

impl Host {
    /// Within one file system, and only once all that is on it has reached the disk.
    pub fn move_into_place(&self, from: &Path, to: &Path) -> Result<()> {
        if self.only_reports(format_args!("move {} to {}", from.display(), to.display())) {
            return Ok(());
        }
        fs::File::open(from)
            .and_then(|directory| Ok(rustix::fs::syncfs(directory)?))
            .and_then(|()| fs::rename(from, to))
            .and_then(|()| files::sync_directory_of(to))
            .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
    }

    /// A new dated directory for what `directory` holds. It lies beside `directory`, or within it
    /// if that is a file system of its own.
    pub fn place_aside(&self, directory: &Path) -> Result<PathBuf> {
        let real = self.real_directory(directory)?.unwrap_or(directory.to_owned());
        let parent = directory.parent().unwrap_or(directory);
        let parent = self.real_directory(parent)?.unwrap_or(parent.to_owned());
        let is_apart = mounts::mount_point_of(&real)? != mounts::mount_point_of(&parent)?;
        let place = |seconds| {
            let label = (Timestamp::now() + SignedDuration::from_secs(seconds)).strftime(LABEL);
            let label = label.to_string();
            if is_apart { directory.join(label) } else { directory.with_added_extension(label) }
        };
        (0..60).map(place).find(|place| !place.exists()).context("no free name for the old data")
    }

    /// All that [`Self::place_aside`] has named for `directory`, and that is still there.
    pub fn kept_data(&self, directory: &Path) -> Vec<PathBuf> {
        let within =
            self.list(directory).unwrap_or_default().into_iter().filter(|it| is_kept_data(it));
        let beside = self.list(directory.parent().unwrap_or(directory)).unwrap_or_default();
        let is_its = |path: &PathBuf| {
            path.with_extension("") == directory
                && path.extension().is_some_and(|it| is_kept_data(it.as_ref()))
        };
        beside.into_iter().filter(is_its).chain(within).collect()
    }

    /// Moves `source` into `place`, which [`Self::place_aside`] has named.
    pub fn move_into(&self, source: &Path, place: &Path) -> Result<()> {
        if self.only_reports(format_args!("move {} into {}", source.display(), place.display())) {
            return Ok(());
        }
        let target = place.join(source.file_name().unwrap_or_default());
        files::create_directories(place, 0o700)
            .and_then(|()| fs::rename(source, &target).inspect_err(|_| drop(fs::remove_dir(place))))
            .and_then(|()| files::sync_directory_of(&target))
            .and_then(|()| files::sync_directory_of(source))
            .with_context(|| format!("cannot move {} aside", source.display()))
    }

    /// Moves `entry` of `directory` into a new dated directory, and returns that.
    pub fn move_aside(&self, directory: &Path, entry: &str) -> Result<PathBuf> {
        let place = self.place_aside(directory)?;
        self.move_into(&directory.join(entry), &place).map(|()| place)
    }
}

/// Whether `path` is what [`Host::place_aside`] names within a directory.
pub fn is_kept_data(path: &Path) -> bool {
    path.file_name().is_some_and(|name| DateTime::strptime(LABEL, name.as_encoded_bytes()).is_ok())
}
