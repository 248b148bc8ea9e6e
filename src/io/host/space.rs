//! The room on a file system.

use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::StatVfsMountFlags;

use super::Host;

pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
    pub has_inodes: bool,
    pub is_read_only: bool,
}

impl Host {
    /// Of the file system that holds `path`, or would hold it.
    pub fn space(&self, path: &Path) -> Result<Space> {
        let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path);
        let found = rustix::fs::statvfs(existing)
            .with_context(|| format!("cannot measure {}", existing.display()))?;
        Ok(Space {
            free_bytes: found.f_bavail.saturating_mul(found.f_frsize),
            total_bytes: found.f_blocks.saturating_mul(found.f_frsize),
            // Some file systems make them as needed, and count none.
            has_inodes: found.f_files == 0 || found.f_favail > 0,
            is_read_only: found.f_flag.contains(StatVfsMountFlags::RDONLY),
        })
    }
}
