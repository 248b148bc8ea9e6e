//! Running the `helm` program, version 3 or 4.
//!
//! Values and credentials reach it as files that exist only in this process's memory, so they are in
//! no argument, and no kill leaves them on a disk.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::host::Host;
use super::kube::{Kubeconfig, is_this_machine, proxy_environment};
use crate::config::ChartLocation;
use crate::config::release::Version;
use crate::report::error::{Code, Failure};

/// Ends helm once our end of its standard input closes. Left to itself after a kill, it would go on
/// changing the release that the next run is recovering.
const TIED_TO_US: &str = r#"exec 3<&0; "$@" 3<&- & helm=$!
{ read -r _ <&3; kill "$helm"; } >/dev/null 2>&1 & guard=$!
wait "$helm"; status=$?; kill "$guard"; exit "$status""#;
const REVISIONS_KEPT: &str = "--history-max=10";

pub struct Helm {
    host: Host,
    is_version_4: OnceCell<bool>,
    /// For pulled charts, and for helm's cache of the API.
    scratch: TempDir,
}

/// One release in one cluster.
pub struct ReleaseTarget<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub kubeconfig: &'a Kubeconfig,
    /// For each hook.
    pub timeout: Duration,
}

/// A chart on this machine, and the text of each file of values.
pub struct ChartInput<'a> {
    pub path: &'a Path,
    pub values: &'a [Vec<u8>],
}

#[derive(Default)]
struct Call {
    arguments: Vec<OsString>,
    files: Vec<File>,
    avoids_proxy: bool,
}

impl Helm {
    /// `purpose` completes "there is no helm, which is needed ...".
    pub fn find(host: &Host, purpose: &str) -> Result<Self> {
        if !host.has_program("helm") {
            let message =
                format!("there is no `helm` on this machine's PATH, and it is needed {purpose}");
            bail!(Failure::new(Code::Preflight, message).next_step("install Helm 3 or 4"));
        }
        let scratch =
            TempDir::with_prefix("kubestrap-helm-").context("cannot make a directory for helm")?;
        Ok(Self { host: host.clone(), is_version_4: OnceCell::new(), scratch })
    }

    /// Returns the archive, which lasts as long as `self`.
    pub async fn pull(&self, location: &ChartLocation, version: Option<&str>) -> Result<PathBuf> {
        let directory = TempDir::new_in(self.scratch.path())?.keep();
        let mut call = Call::new(&["pull"]).with("--destination").with(&directory);
        call.arguments.extend(version.map(|version| format!("--version={version}").into()));
        let call = match location {
            ChartLocation::InRepository { repository, name } if repository.contains("://") => {
                call.with(format!("--repo={repository}")).with("--").with(name)
            }
            ChartLocation::InRegistry(address)
                if super::registry::is_local(address.trim_start_matches("oci://")) =>
            {
                call.with("--plain-http").with(address)
            }
            other => call.with("--").with(other.to_string()),
        };
        self.run(call).await?;
        self.host.list(&directory)?.pop().context("helm has pulled nothing")
    }

    /// The text of its Chart.yaml.
    pub async fn metadata(&self, chart: &Path) -> Result<Vec<u8>> {
        self.run(Call::new(&["show", "chart"]).with(std::path::absolute(chart)?)).await
    }

    /// What the chart gives without a cluster: its objects and its hooks, but not its tests.
    pub async fn template(
        &self,
        (name, namespace): (&str, &str),
        chart: &ChartInput<'_>,
        (kubernetes, api_versions): (&Version, &[String]),
        includes_crds: bool,
    ) -> Result<Vec<u8>> {
        let mut call = Call::new(&["template", name, "--skip-tests", "--namespace", namespace])
            .with(format!("--kube-version={kubernetes}"))
            .with(format!("--include-crds={includes_crds}"))
            .with_chart(chart)?;
        call.arguments.extend(api_versions.iter().map(|it| format!("--api-versions={it}").into()));
        self.run(call).await
    }

    /// Installs or upgrades the release. It waits for hooks, and for nothing else.
    pub async fn upgrade(&self, release: &ReleaseTarget<'_>, chart: &ChartInput<'_>) -> Result<()> {
        let flags = [
            "upgrade",
            release.name,
            "--install",
            "--create-namespace",
            "--reset-values",
            "--skip-crds",
            REVISIONS_KEPT,
        ];
        let call = self.client_side(Call::new(&flags).with_chart(chart)?).await?;
        self.change(call, release).await
    }

    pub async fn roll_back(&self, release: &ReleaseTarget<'_>, revision: u32) -> Result<()> {
        let call = Call::new(&["rollback", release.name, &revision.to_string(), REVISIONS_KEPT]);
        self.change(self.client_side(call).await?, release).await
    }

    pub async fn uninstall(&self, release: &ReleaseTarget<'_>) -> Result<()> {
        self.change(Call::new(&["uninstall", release.name]), release).await
    }

    /// Helm 4 would apply server-side, and then stop at any field that someone has edited.
    async fn client_side(&self, call: Call) -> Result<Call> {
        let ask = async || {
            let version = self.run(Call::new(&["version", "--template={{.Version}}"])).await?;
            anyhow::Ok(!version.starts_with(b"v3") && !version.starts_with(b"3"))
        };
        let is_version_4 = *self.is_version_4.get_or_try_init(ask).await?;
        Ok(if is_version_4 { call.with("--server-side=false") } else { call })
    }

    async fn change(&self, call: Call, release: &ReleaseTarget<'_>) -> Result<()> {
        let mut call = call
            .with(format!("--namespace={}", release.namespace))
            .with(format!("--timeout={}s", release.timeout.as_secs().max(1)))
            .with_file("--kubeconfig", release.kubeconfig.to_yaml()?.as_bytes())?;
        call.avoids_proxy = is_this_machine(release.kubeconfig.server()?);
        let action = format!("run `helm {} {}`", call.arguments[0].display(), release.name);
        let run = async {
            self.host.events().changes().note();
            self.run(call).await.map(drop)
        };
        self.host.perform(action, run).await
    }

    async fn run(&self, call: Call) -> Result<Vec<u8>> {
        let mut command = Command::new("sh");
        command.args(["-c", TIED_TO_US, "sh", "helm"]).args(&call.arguments);
        // These would send it to another cluster, or have it print the values.
        let is_unwanted = |name: &str| {
            name.starts_with("HELM_KUBE") || ["HELM_DEBUG", "HELM_DRIVER"].contains(&name)
        };
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| is_unwanted(&name.to_string_lossy()))
        {
            command.env_remove(name);
        }
        for (name, _) in proxy_environment().into_iter().filter(|_| call.avoids_proxy) {
            command.env_remove(name);
        }
        command.env("KUBECACHEDIR", self.scratch.path().join("api"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot run helm")?;
        let _lifeline = child.stdin.take();
        let finish = async { Ok(child.wait_with_output().await?) };
        let output = self.host.events().interrupt().or_cancel(finish).await?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let cause = said.split_once("Error: ").map_or(&*said, |(_, cause)| cause);
            let cause = cause.split("\nUse --debug").next().unwrap_or(cause).trim();
            bail!("`helm {}` failed: {cause}", call.arguments[0].display());
        }
        Ok(output.stdout)
    }
}

impl Call {
    fn new(words: &[&str]) -> Self {
        Self { arguments: words.iter().map(OsString::from).collect(), ..Self::default() }
    }

    fn with(mut self, word: impl Into<OsString>) -> Self {
        self.arguments.push(word.into());
        self
    }

    fn with_chart(self, chart: &ChartInput<'_>) -> Result<Self> {
        let call = self.with(std::path::absolute(chart.path)?);
        chart.values.iter().try_fold(call, |call, text| call.with_file("--values", text))
    }

    fn with_file(mut self, flag: &str, content: &[u8]) -> Result<Self> {
        let mut file = File::from(memfd_create("helm", MemfdFlags::CLOEXEC)?);
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.write_all(content)?;
        let word = format!("{flag}=/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        self.files.push(file);
        Ok(self.with(word))
    }
}
