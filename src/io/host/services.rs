//! systemd units.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::Host;
use super::programs::output_of;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServiceState {
    pub installed: bool,
    /// It could start with the machine, and does not.
    pub is_disabled: bool,
    pub running: bool,
    /// It has no process, and systemd is not about to start one.
    pub is_stopped: bool,
    /// Its last start ended with an error, and it is down or waiting to be restarted.
    pub failed: bool,
    /// Names the unit's latest start, for [`Host::service_log`].
    pub invocation: String,
}

impl ServiceState {
    fn parse(properties: &str) -> Self {
        let value = |name: &str| {
            let mut pairs = properties.lines().filter_map(|line| line.split_once('='));
            pairs.find(|(key, _)| *key == name).map_or("", |(_, value)| value)
        };
        let running = value("ActiveState") == "active";
        Self {
            installed: value("LoadState") == "loaded",
            is_disabled: matches!(
                value("UnitFileState"),
                "disabled" | "enabled-runtime" | "linked"
            ),
            running,
            is_stopped: matches!(value("ActiveState"), "inactive" | "failed")
                && value("Job").is_empty(),
            failed: !running && !matches!(value("Result"), "" | "success"),
            invocation: value("InvocationID").to_owned(),
        }
    }
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

impl Host {
    /// `None` on a machine that systemd does not run.
    pub async fn service_state(&self, unit: &str) -> Result<Option<ServiceState>> {
        if !has_systemd() {
            return Ok(None);
        }
        let properties = "--property=LoadState,UnitFileState,ActiveState,Result,InvocationID,Job";
        let answer = output_of("systemctl", &["show", properties, unit]).await?;
        Ok(answer.as_deref().map(ServiceState::parse))
    }

    /// What one start of a unit logged last. Empty if the journal has nothing.
    pub async fn service_log(
        &self,
        state: &ServiceState,
        since: Timestamp,
        lines: usize,
    ) -> Vec<String> {
        let filter = format!("_SYSTEMD_INVOCATION_ID={}", state.invocation);
        let lines = format!("--lines={lines}");
        let since = format!("--since=@{}", since.as_second());
        let arguments = ["--no-pager", "--output=cat", &lines, &since, &filter];
        let log = output_of("journalctl", &arguments).await.ok().flatten().unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }

    /// The last line of a unit's latest start that matches the regular expression.
    pub async fn last_log_match(&self, state: &ServiceState, pattern: &str) -> Option<String> {
        let filter = format!("_SYSTEMD_INVOCATION_ID={}", state.invocation);
        let pattern = format!("--grep={pattern}");
        let arguments =
            ["--no-pager", "--output=cat", "--lines=1", "--since=-1d", &pattern, &filter];
        output_of("journalctl", &arguments).await.ok().flatten()
    }

    pub async fn restart_service(&self, unit: &str) -> Result<()> {
        self.control_service("restart", unit).await
    }

    pub async fn reload_service(&self, unit: &str) -> Result<()> {
        self.control_service("reload", unit).await
    }

    /// A swap area that /etc/fstab has turned on at boot.
    pub async fn swap_at_boot(&self) -> Result<Option<String>> {
        let table = self.read_text("/etc/fstab")?.unwrap_or_default();
        let area = table.lines().find_map(|line| {
            let [area, _, "swap", options, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let is_off = area.starts_with('#') || options.split(',').any(|it| it == "noauto");
            (!is_off && (!area.starts_with('/') || self.exists(area))).then(|| area.to_owned())
        });
        // Some installers mask the target in place of editing the table.
        Ok(match area {
            Some(area) => {
                self.service_state("swap.target").await?.filter(|it| it.installed).map(|_| area)
            }
            None => None,
        })
    }

    /// Has the unit start with the machine.
    pub async fn enable_service(&self, unit: &str) -> Result<()> {
        if self.service_state(unit).await?.is_some_and(|state| state.is_disabled) {
            self.control_service("enable", unit).await?;
            self.events.done(format!("{unit} is to start with the machine"));
        }
        Ok(())
    }

    pub async fn stop_service(&self, unit: &str) -> Result<()> {
        let state = self.service_state(unit).await?;
        if state.is_some_and(|it| it.is_stopped) {
            return Ok(());
        }
        self.control_service("stop", unit).await
    }

    async fn control_service(&self, verb: &str, unit: &str) -> Result<()> {
        if self.only_reports(format_args!("{verb} {unit}")) {
            return Ok(());
        }
        if !has_systemd() {
            let message = format!("this machine does not run systemd: {verb} {unit} yourself");
            self.events.warn("no-systemd", message);
            return Ok(());
        }
        // Packages and operators add drop-ins without telling systemd. A reload is slow, so ask first.
        let stale = output_of("systemctl", &["show", "--property=NeedDaemonReload", unit]).await?;
        if stale.is_some_and(|answer| answer.trim().ends_with("=yes")) {
            output_of("systemctl", &["daemon-reload"]).await?;
        }
        output_of("systemctl", &[verb, unit]).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_waiting_for_its_restart_has_failed() {
        let state = ServiceState::parse(
            "Result=exit-code\nLoadState=loaded\nActiveState=activating\nUnitFileState=enabled\n",
        );
        assert!(state.installed && !state.is_disabled && state.failed && !state.running);
        assert!(!state.is_stopped);
    }
}
