//! The keys that a rotation has dropped. The snapshot in an earlier upgrade's backup still needs them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use crate::io::host::{FileMode, Host, paths};

fn directory() -> PathBuf {
    Path::new(paths::BACKUPS).join("kubestrap-retired-keys")
}

/// Copies the encryption configuration in `file`, just before only `key` is left in it.
pub fn keep(host: &Host, file: &Path, key: &str) -> Result<()> {
    let copy = directory().join(format!("before-{key}.yaml"));
    if !host.exists(&copy) {
        host.create_directory(directory(), FileMode::Private)?;
        host.write(copy, host.require(file)?, FileMode::Private)?;
    }
    Ok(())
}

/// The copy that reads data of that time. `None` if no key has been dropped since.
pub fn for_data_of(host: &Host, time: Timestamp) -> Result<Option<PathBuf>> {
    let is_later = |copy: &PathBuf| host.modified(copy).is_ok_and(|it| it > time);
    Ok(host.list(directory())?.into_iter().find(is_later))
}
