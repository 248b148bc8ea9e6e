//! The definitions of systemd units.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Host;
use super::programs::output_of;

pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";

impl Host {
    pub async fn reload_units(&self) -> Result<()> {
        if self.only_reports(format_args!("reload systemd's units")) {
            return Ok(());
        }
        output_of("systemctl", &["daemon-reload"]).await.map(drop)
    }

    /// The unit's file followed by its drop-ins, in the order in which they apply.
    pub async fn unit_text(&self, unit: &str) -> String {
        output_of("systemctl", &["cat", unit]).await.ok().flatten().unwrap_or_default()
    }

    /// Whether the unit has a process, and that runs another file than `program` is now.
    pub async fn runs_other_program(&self, unit: &str, program: &Path) -> bool {
        let id = output_of("systemctl", &["show", "--value", "--property=MainPID", unit]).await;
        let running =
            PathBuf::from(format!("/proc/{}/exe", id.ok().flatten().unwrap_or_default().trim()));
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        identity(&running).is_some_and(|running| Some(running) != identity(program))
    }
}
