//! The definitions of systemd units.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::programs::output_of;
use super::services::ServiceState;
use super::{FileMode, Host};

const UNIT_DIRECTORY: &str = "/etc/systemd/system";
pub const MULTI_USER: &str = "multi-user.target";

pub fn unit_path(name: &str) -> PathBuf {
    Path::new(UNIT_DIRECTORY).join(name)
}

fn link_from(target: &str, name: &str) -> PathBuf {
    unit_path(&format!("{target}.wants")).join(name)
}

impl Host {
    /// Writes a unit of our own, and has it start with `target`. `systemctl enable` would make the
    /// same link, and then reload all units, which is slow.
    pub async fn install_unit(&self, name: &str, text: &str, target: &str) -> Result<()> {
        let (path, link) = (unit_path(name), link_from(target, name));
        self.write(&path, text, FileMode::Public)?;
        if !self.exists(&link) {
            self.create_directory(link.with_file_name(""), FileMode::Public)?;
            self.link(&link, &path)?;
            self.events.done(format!("{name} is to start with the machine"));
        }
        // systemd reads a new unit when asked for it, unless it remembers an earlier answer.
        let is_stale = |state: ServiceState| !state.installed || state.is_disabled;
        if !self.is_dry_run() && self.service_state(name).await?.is_some_and(is_stale) {
            self.reload_units().await?;
        }
        Ok(())
    }

    /// Undoes [`Self::install_unit`], for units that are stopped.
    pub async fn remove_units(&self, names: &[&str], target: &str) -> Result<()> {
        for name in names {
            self.remove(link_from(target, name))?;
            self.remove(unit_path(name))?;
        }
        self.reload_units().await
    }

    pub async fn reload_units(&self) -> Result<()> {
        if self.only_reports(format_args!("reload systemd's units")) {
            return Ok(());
        }
        output_of("systemctl", &["daemon-reload"]).await.map(drop)
    }

    /// The first two times after `since` that match systemd's calendar event.
    pub async fn next_elapses(&self, calendar: &str, since: Timestamp) -> Result<Vec<Timestamp>> {
        let base = format!("--base-time=@{}", since.as_second());
        let answer =
            output_of("systemd-analyze", &["calendar", "--iterations=2", &base, "--", calendar])
                .await?;
        Ok(times_in_utc(&answer.context("there is no systemd-analyze")?))
    }

    /// When its process started. `None` if it has none.
    pub async fn service_start(&self, unit: &str) -> Option<Timestamp> {
        let arguments =
            ["show", "--value", "--timestamp=us+utc", "--property=ExecMainStartTimestamp", unit];
        times_in_utc(&output_of("systemctl", &arguments).await.ok()??).pop()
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

/// In another time zone, each time is followed by the same in UTC.
fn times_in_utc(text: &str) -> Vec<Timestamp> {
    let time = |line: &str| {
        let mut words = line.strip_suffix(" UTC").filter(|it| !it.contains("form:"))?.rsplit(' ');
        let (clock, date) = (words.next()?, words.next()?);
        format!("{date}T{clock}Z").parse().ok()
    };
    text.lines().filter_map(time).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_elapses_in_utc_are_read() {
        let text = "Normalized form: 2030-01-05 00:00:00 UTC
    Next elapse: Sat 2030-01-05 01:00:00 CET
       (in UTC): Sat 2030-01-05 00:00:00 UTC
       From now: 3 days left";
        assert_eq!(super::times_in_utc(text), ["2030-01-05T00:00:00Z".parse().unwrap()]);
    }
}
