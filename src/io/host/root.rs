//! Changing the root directory.

use std::path::Path;

use anyhow::{Context, Result};

/// Makes `directory` the root, and the working directory, of this process and its children.
pub fn change_root(directory: &Path) -> Result<()> {
    rustix::process::chroot(directory)
        .and_then(|()| rustix::process::chdir("/"))
        .with_context(|| format!("cannot chroot into {}", directory.display()))
}
