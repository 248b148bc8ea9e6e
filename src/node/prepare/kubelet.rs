//! The kubelet's program and unit. A packaged one stays where it is: ours goes into /usr/local/bin,
//! and a drop-in points the unit there.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::download::KubeletDownload;
use crate::components::kubelet::UNIT;
use crate::config::release::Version;
use crate::io::host::{FileMode, Host, MULTI_USER, unit_path};
use crate::report::error::{Code, Failure};

const PROGRAM: &str = "/usr/local/bin/kubelet";
/// It has to sort after kubeadm's `10-kubeadm.conf`.
const DROP_IN: &str = "kubelet.service.d/90-kubestrap.conf";
const HEADER: &str = "# Written by `kubestrap node prepare`.\n";
const WAITING: &str = ".kubelet-";

const UNIT_FILE: &str = "[Unit]
Description=The Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service crio.service
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/local/bin/kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
";
const ENVIRONMENT: &str = "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
";
const ARGUMENTS: &str = "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
    --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \
    $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS";

pub struct Kubelet<'a> {
    pub host: &'a Host,
    pub version: &'a Version,
    /// `None` if nothing may be downloaded.
    pub downloads: Option<&'a str>,
}

/// Whether the unit starts a kubelet that `node prepare` has installed.
pub fn is_ours(host: &Host) -> bool {
    host.exists(PROGRAM) && host.exists(unit_path(DROP_IN))
}

impl Kubelet<'_> {
    /// Fails if it could not be installed.
    pub async fn check(&self) -> Result<()> {
        if self.is_at_hand().await {
            return Ok(());
        }
        if self.host.is_owned_by_package(Path::new(PROGRAM)).await {
            let message = format!("{PROGRAM} belongs to a package, so it is not replaced");
            bail!(
                Failure::new(Code::Preflight, message)
                    .next_step(format!("install {} from that package", self.version))
            );
        }
        drop_in(&self.host.unit_text(UNIT).await)?;
        match self.source() {
            Some(download) => download.checksum().await.map(drop),
            None => Ok(()),
        }
    }

    /// Keeps it beside its final place, so that installing it takes no network.
    pub async fn download(&self) -> Result<()> {
        if self.is_at_hand().await {
            return Ok(());
        }
        let Some(download) = self.source() else {
            let message = format!(
                "kubelet {} is not on this host, and --offline downloads nothing",
                self.version
            );
            bail!(
                Failure::new(Code::Preflight, message)
                    .next_step("run `kubestrap bundle import` with a bundle that has it")
            );
        };
        let fetch = async |file: &mut std::fs::File| download.write_to(file).await;
        self.host.install_program(&downloaded(self.version), fetch).await?;
        self.host
            .events()
            .done(format!("downloaded kubelet {}, and verified its checksum", self.version));
        Ok(())
    }

    /// Returns whether the kubelet that runs is another than the installed one.
    pub async fn install(&self) -> Result<bool> {
        let host = self.host;
        if !self.is_installed().await {
            self.download().await?;
            host.move_into_place(&downloaded(self.version), Path::new(PROGRAM))?;
            host.events().done(format!("installed kubelet {} as {PROGRAM}", self.version));
        }
        let program = host.find_program(UNIT).unwrap_or(PROGRAM.into());
        self.install_unit(&program).await?;
        host.enable_service(UNIT).await?;
        Ok(host.runs_other_program(UNIT, &program).await)
    }

    async fn install_unit(&self, program: &Path) -> Result<()> {
        let host = self.host;
        let text = host.unit_text(UNIT).await;
        let has_flags = passes_configuration(&text);
        let is_ours = program == Path::new(PROGRAM);
        let starts_ours = |text: &str| exec_start(text).is_some_and(|(it, _)| it == PROGRAM);
        if has_flags && (!is_ours || starts_ours(&text)) {
            return Ok(());
        }
        let drop_in = drop_in(&text)?.replace(PROGRAM, &program.to_string_lossy());
        host.write(unit_path(DROP_IN), drop_in, FileMode::Public)?;
        if text.is_empty() {
            host.install_unit("kubelet.service", &format!("{HEADER}{UNIT_FILE}"), MULTI_USER)
                .await?;
        } else {
            host.reload_units().await?;
        }
        if is_ours && !host.is_dry_run() && !starts_ours(&host.unit_text(UNIT).await) {
            let message =
                format!("a later drop-in than {DROP_IN} starts another kubelet than {PROGRAM}");
            bail!(
                Failure::new(Code::Failed, message)
                    .next_step("correct the last ExecStart that `systemctl cat kubelet` shows")
            );
        }
        Ok(())
    }

    pub async fn is_installed(&self) -> bool {
        matches!(self.host.kubelet_version().await, Ok(Some(it)) if it.upstream() == self.version.upstream())
    }

    pub async fn is_at_hand(&self) -> bool {
        self.host.exists(downloaded(self.version)) || self.is_installed().await
    }

    fn source(&self) -> Option<KubeletDownload<'_>> {
        Some(KubeletDownload {
            root: self.downloads?,
            version: self.version,
            architecture: self.host.architecture(),
        })
    }
}

/// Where a kubelet waits to be installed.
pub fn downloaded(version: &Version) -> PathBuf {
    Path::new(PROGRAM).with_file_name(format!("{WAITING}{version}"))
}

pub fn downloaded_versions(host: &Host) -> Result<Vec<Version>> {
    let version = |path: &PathBuf| path.file_name()?.to_str()?.strip_prefix(WAITING)?.parse().ok();
    Ok(host.list(Path::new(PROGRAM).with_file_name(""))?.iter().filter_map(version).collect())
}

/// The program and the arguments that count in a unit's text.
fn exec_start(unit: &str) -> Option<(String, String)> {
    let unit = unit.replace("\\\n", " ");
    let line = unit.lines().rev().find_map(|line| line.trim().strip_prefix("ExecStart="))?.trim();
    let (program, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((program.to_owned(), arguments.trim().to_owned()))
}

/// A variable on the command line is taken to hold the flag, as in kubeadm's drop-in.
fn passes_configuration(unit: &str) -> bool {
    exec_start(unit).is_some_and(|(_, arguments)| {
        arguments.contains("--config") || arguments.contains('$') && unit.contains("--config")
    })
}

/// Starts our program with the arguments that `unit` has, or else with the usual ones.
fn drop_in(unit: &str) -> Result<String, Failure> {
    let (program, arguments) = exec_start(unit).unwrap_or((PROGRAM.to_owned(), String::new()));
    if !program.ends_with("/kubelet") {
        let message =
            format!("kubelet.service starts {program}, which may do more than start a kubelet");
        return Err(
            Failure::new(Code::Preflight, message).next_step("install the kubelet yourself")
        );
    }
    let (environment, arguments) = match passes_configuration(unit) {
        true => ("", arguments),
        false => (ENVIRONMENT, format!("{ARGUMENTS} {arguments}")),
    };
    Ok(format!(
        "{HEADER}[Service]\n{environment}ExecStart=\nExecStart={PROGRAM} {}\n",
        arguments.trim()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drop_in_keeps_a_working_units_arguments_and_completes_a_bare_one() {
        let bare = "[Service]\nExecStart=/usr/bin/kubelet\n";
        let kubeadm = format!(
            "{bare}Environment=\"A=--config=/c\"\nExecStart=\nExecStart=/usr/bin/kubelet $A \\\n --v=2\n"
        );
        let line = |unit: &str| exec_start(&drop_in(unit).unwrap()).unwrap();
        assert_eq!(line(&kubeadm), (PROGRAM.to_owned(), "$A   --v=2".to_owned()));
        assert_eq!([line(bare).1, line("").1], [ARGUMENTS; 2]);
        assert!(drop_in(bare).unwrap().contains("kubeadm-flags.env"));
        assert!(drop_in("ExecStart=/opt/start-kubelet.sh").is_err());
    }
}
