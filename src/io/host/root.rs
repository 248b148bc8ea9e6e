//! Changing the root folder.

use std::path::Path;

use anyhow::{Context, Result};

/// Makes `folder` the root, and the working folder, of this process and its children.
pub fn change_root(folder: &Path) -> Result<()> {
    rustix::process::chroot(folder)
        .and_then(|()| rustix::process::chdir("/"))
        .with_context(|| format!("cannot chroot into {}", folder.display()))
}
