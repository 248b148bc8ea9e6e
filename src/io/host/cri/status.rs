//! Whether the runtime is ready, and how it is configured.

use anyhow::Result;
use derive_more::Display;
use serde_json::Value;
use tokio::net::UnixStream;

use super::messages::{LinuxRuntimeConfig, One, StatusRequest, StatusResponse};
use super::{QUICK, Runtime, answered};
use crate::io::host::programs::output_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

#[derive(Clone, Debug, Default)]
pub struct RuntimeStatus {
    pub name: String,
    /// Why it cannot run containers. A missing Pod network is normal before a CNI is installed.
    pub not_ready: Option<String>,
    /// Why it has no Pod network.
    pub no_network: Option<String>,
    pub cgroup_driver: Option<CgroupDriver>,
    /// It answers RuntimeConfig, which is how a kubelet learns the driver. containerd 1.x does not.
    pub announces_driver: bool,
    pub sandbox_image: Option<String>,
}

pub(super) fn is_containerd(name: &str) -> bool {
    name.starts_with("containerd")
}

impl RuntimeStatus {
    pub fn is_containerd(&self) -> bool {
        is_containerd(&self.name)
    }

    /// Where its sandbox image is chosen.
    pub fn sandbox_setting(&self) -> &'static str {
        match (self.is_containerd(), self.announces_driver) {
            (true, true) => "pinned_images.sandbox in /etc/containerd/config.toml",
            (true, false) => "sandbox_image in /etc/containerd/config.toml",
            (false, _) => "its sandbox image (for CRI-O, pause_image)",
        }
    }
}

impl Runtime<'_> {
    pub async fn status(&self) -> Result<RuntimeStatus> {
        let request = StatusRequest { verbose: true };
        let answer: StatusResponse = self.call("RuntimeService/Status", request, QUICK).await?;
        let announced = self.announced_driver().await?;
        let config = answer.info.get("config").and_then(|text| serde_json::from_str(text).ok());
        let config: Value = config.unwrap_or_default();
        let conditions = answer.status.unwrap_or_default().items;
        let failing = |kind: &str| {
            let condition = conditions.iter().find(|it| it.kind == kind && !it.holds)?;
            Some(format!("{}: {}", condition.reason, condition.message))
        };
        let sandbox_image = match config["sandboxImage"].as_str().filter(|image| !image.is_empty())
        {
            None if self.is_containerd() => self.pinned_sandbox_image().await,
            told => told.map(str::to_owned),
        };
        Ok(RuntimeStatus {
            name: self.name().to_owned(),
            not_ready: failing("RuntimeReady"),
            no_network: failing("NetworkReady"),
            cgroup_driver: announced.or_else(|| configured_driver(&config)),
            announces_driver: announced.is_some(),
            sandbox_image,
        })
    }

    /// containerd 2 no longer tells it over CRI. This asks the daemon's own program, about the file
    /// that the daemon was started with.
    async fn pinned_sandbox_image(&self) -> Option<String> {
        let pid = UnixStream::connect(self.socket.path()).await.ok()?.peer_cred().ok()?.pid()?;
        let command_line = self.host.read_text(format!("/proc/{pid}/cmdline")).ok()??;
        let mut words: Vec<_> = command_line.split_terminator('\0').collect();
        // systemd may hold the socket instead.
        if !words.first()?.ends_with("containerd") {
            return None;
        }
        words.extend(["config", "dump"]);
        let dump = output_of(&format!("/proc/{pid}/exe"), &words[1..]).await.ok()??;
        sandbox_in(&dump).map(String::from)
    }

    async fn announced_driver(&self) -> Result<Option<CgroupDriver>> {
        match self.call::<One<LinuxRuntimeConfig>>("RuntimeService/RuntimeConfig", (), QUICK).await
        {
            Err(error) if answered(&error, tonic::Code::Unimplemented) => Ok(None),
            answer => Ok(answer?.item.map(|linux| match linux.cgroup_driver {
                0 => CgroupDriver::Systemd,
                _ => CgroupDriver::Cgroupfs,
            })),
        }
    }
}

/// The driver in containerd's own configuration. Only its runc shim has such a setting.
fn configured_driver(config: &Value) -> Option<CgroupDriver> {
    let containerd = &config["containerd"];
    let handler = &containerd["runtimes"][containerd["defaultRuntimeName"].as_str()?];
    if !handler["runtimeType"].as_str()?.starts_with("io.containerd.runc.") {
        return None;
    }
    let mut options = handler["options"].as_object().into_iter().flatten();
    let systemd = options.any(|(key, on)| key.eq_ignore_ascii_case("SystemdCgroup") && on == true);
    Some(if systemd { CgroupDriver::Systemd } else { CgroupDriver::Cgroupfs })
}

fn sandbox_in(dump: &str) -> Option<&str> {
    let table = dump.split_once(".pinned_images]")?.1.split('[').next()?;
    let value = table.lines().find_map(|line| line.trim().strip_prefix("sandbox = "))?;
    Some(value.trim_matches(['\'', '"']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn containerds_driver_is_that_of_its_default_handler() {
        let driver = |shim: &str, options: Value| {
            let runtimes = json!({"main": {"runtimeType": shim, "options": options}});
            configured_driver(
                &json!({"containerd": {"defaultRuntimeName": "main", "runtimes": runtimes}}),
            )
        };
        let runc = "io.containerd.runc.v2";
        assert_eq!(driver(runc, json!({"SystemdCgroup": true})), Some(CgroupDriver::Systemd));
        assert_eq!(driver(runc, json!({"SystemdCgroup": false})), Some(CgroupDriver::Cgroupfs));
        assert_eq!(driver(runc, Value::Null), Some(CgroupDriver::Cgroupfs));
        assert_eq!(driver("io.containerd.kata.v2", Value::Null), None);
        assert_eq!(configured_driver(&Value::Null), None);
    }

    #[test]
    fn the_image_is_the_sandbox_entry_of_the_pinned_images() {
        let dump = "sandbox = 'no'\n  [plugins.'x'.pinned_images]\n    other = 'a'\n    sandbox = 'r/pause:1'\n";
        assert_eq!(sandbox_in(dump), Some("r/pause:1"));
        assert_eq!(sandbox_in("[plugins.'x'.pinned_images]\n[next]\nsandbox = 'no'"), None);
    }
}
