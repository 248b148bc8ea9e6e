//! Which view of the machine a command gets: the real one, a read-only one, or a dry run's.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Invocation;
use super::flags::DRY_RUN;
use crate::io::host::{Host, Overlay, paths};

/// The variable for the commands that kubeadm has none for.
pub const DRY_RUN_DIRECTORY: &str = "KUBESTRAP_DRYRUN_DIR";

impl Invocation {
    /// For looking up what the node has stored. Someone who is not root, making a dry run or
    /// certificates in a directory of their own, goes on without it.
    pub(super) fn reader(&self) -> Host {
        Host::ignore_unreadable(&self.events)
    }

    /// [`Self::host_to_change`], for a command that has `--dry-run` and no field for it.
    pub(super) fn host_or_dry_run(&self) -> Result<Host> {
        self.host_to_change(self.arguments.is_on(DRY_RUN), DRY_RUN_DIRECTORY, paths::PKI.as_ref())
    }

    /// The host that a workflow changes. `directory_variable` lets scripts choose a dry run's directory.
    pub(super) fn host_to_change(
        &self,
        dry_run: bool,
        directory_variable: &str,
        certificates: &Path,
    ) -> Result<Host> {
        if !dry_run {
            return Ok(Host::new(&self.events));
        }
        let directory =
            std::env::var_os(directory_variable).filter(|directory| !directory.is_empty());
        let overlay = Overlay::new(directory.map(PathBuf::from), certificates)?;
        // Only init makes CAs. Unless it finds keys here, no cluster will trust what it makes.
        let is_new_cluster = self.arguments.words().first() == Some(&"init")
            && self.reader().list(certificates)?.iter().all(|entry| entry.ends_with("lost+found"));
        Ok(Host::dry_run(&self.events, overlay.keeping_keys(is_new_cluster)))
    }
}
