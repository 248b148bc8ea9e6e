//! The command line of each step. Secrets travel on standard input, never in arguments.

use anyhow::{Context, Result};

use super::Steps;
use crate::config::Drain;
use crate::fleet::addons::CustomAddons;
use crate::fleet::file::marks;
use crate::fleet::plan::{CORDON_OWNER, Step};
use crate::fleet::survey::Surveyed;
use crate::fleet::through;

/// A kubestrap command, with its standard input.
pub(super) struct Command {
    pub is_on_coordinator: bool,
    pub arguments: Vec<String>,
    pub input: String,
}

impl Steps<'_> {
    pub(super) async fn command(&self, index: usize, step: &Step) -> Result<Command> {
        let (file, surveyed) = (self.file, &self.survey.hosts[index]);
        let (host, drain) = (&surveyed.host, &file.inventory.drain);
        let identity = || surveyed.identity().context("its name and address are unknown");
        let patches = file.patches().map(|it| format!("--patches={}", it.display()));
        let owner = format!("--owner={CORDON_OWNER}");
        Ok(match step {
            Step::InstallKubestrap | Step::ChangeEndpoint | Step::EncryptSecrets => {
                anyhow::bail!("no single command does that")
            }
            Step::ApproveKubelets => Command::on_cluster(&["certs", "approve-kubelets", "--wait"])
                .with_file(through::list_of_names(self.survey)?),
            Step::Download(version) => Command::on_host(&["node", "prepare", "phase", "download"])
                .with_file(file.for_prepare(version)?),
            Step::Prepare(version) => Command::on_host(&["node", "prepare"])
                .with_role(surveyed)
                .with(self.bundle.map(|_| "--offline"))
                .with_file(file.for_prepare(version)?),
            Step::SendKubelet(_) | Step::SendImages(_) => {
                Command::on_host(&["bundle", "import"]).with(file.cri_socket_flag())
            }
            Step::PinImages(names) => {
                Command::on_host(&["bundle", "pin"]).with(file.cri_socket_flag()).with(names)
            }
            Step::UnpinImages(names) => {
                Command::on_host(&["bundle", "unpin"]).with(file.cri_socket_flag()).with(names)
            }
            Step::Init => Command::on_host(&["init"]).with_file(file.for_init(host, &identity()?)?),
            Step::Join => {
                let key = if host.is_control_plane() {
                    Some(self.certificate_key().await?)
                } else {
                    None
                };
                Command::on_host(&["join"]).with_file(file.for_join(
                    host,
                    &identity()?,
                    self.credentials().await?,
                    key,
                )?)
            }
            Step::ReconfigureCluster(version) => {
                let stored = self.survey.cluster.as_ref().map_or(&[][..], |it| &it.addons);
                Command::on_host(&["reconfigure", "--yes"])
                    .with(patches)
                    .with_file(file.for_reconfigure(version, file.built_in_addons_and(stored))?)
            }
            Step::Addons(version) => {
                let list =
                    file.config.cluster.addons.as_ref().map(|_| CustomAddons::list_for_host(file));
                Command::on_host(&["reconfigure", "--yes"])
                    .with(patches)
                    .with(self.addons.deletes_data.then_some("--delete-addon-data"))
                    .with_file(file.for_reconfigure(version, list)?)
            }
            Step::Reconfigure => Command::on_host(&["reconfigure", "--yes"]).with(patches),
            Step::UpgradeApply(version) => {
                Command::on_host(&["upgrade", "apply", &version.to_string(), "--yes"])
                    .with(self.ignored_checks())
            }
            Step::UpgradeNode => Command::on_host(&["upgrade", "node"]).with(self.ignored_checks()),
            Step::Drain => Command::on_cluster(&[
                "node",
                "drain",
                &identity()?.name,
                &owner,
                &format!("--timeout={}", drain.timeout),
            ])
            .with(loss_flags(drain))
            .with((drain.keep_local_pods && host.is_present()).then_some("--keep-local-pods")),
            Step::Uncordon(version) => Command::on_cluster(&[
                "node",
                "uncordon",
                &identity()?.name,
                &owner,
                &format!("--kubelet-version={version}"),
            ]),
            Step::Label => {
                let marks = marks(host);
                Command::on_cluster(&["node", "label", &identity()?.name])
                    .with(marks.labels.iter().map(|(key, value)| format!("--labels={key}={value}")))
                    .with(marks.taint_texts().map(|taint| format!("--taints={taint}")))
                    .with(marks.taints.is_some_and(|it| it.is_empty()).then_some("--taints=none"))
            }
            Step::RenewCertificates => {
                Command::on_host(&["certs", "renew", "all", "--restart", "--yes"])
            }
            Step::Reset => Command::on_host(&["reset", "--force"]),
            Step::Remove(name) => Command::on_cluster(&[
                "node",
                "remove",
                name,
                "--yes",
                &format!("--drain-timeout={}", drain.timeout),
            ])
            .with(loss_flags(drain))
            // A host that answers has been drained and reset by then, or is blank.
            .with(surveyed.answer.is_ok().then_some("--drain=false")),
        })
    }

    fn ignored_checks(&self) -> Option<String> {
        let names = &self.file.config.init.node_registration.ignore_preflight_errors;
        (!names.is_empty()).then(|| format!("--ignore-preflight-errors={}", names.join(",")))
    }
}

fn loss_flags(drain: &Drain) -> impl Iterator<Item = &'static str> {
    let flags = [
        (drain.delete_empty_dir_data, "--delete-emptydir-data"),
        (drain.delete_unmanaged_pods, "--delete-unmanaged-pods"),
    ];
    flags.into_iter().filter(|(is_allowed, _)| *is_allowed).map(|(_, flag)| flag)
}

impl Command {
    pub fn on_host(arguments: &[&str]) -> Self {
        Self { is_on_coordinator: false, arguments: Vec::new(), input: String::new() }
            .with(arguments.iter().copied())
    }

    pub fn on_cluster(arguments: &[&str]) -> Self {
        Self { is_on_coordinator: true, ..Self::on_host(arguments) }
    }

    pub fn with(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub fn with_role(self, host: &Surveyed) -> Self {
        self.with(host.host.is_control_plane().then_some("--control-plane"))
    }

    pub fn with_file(self, input: String) -> Self {
        Self { input, ..self.with(["--config=-"]) }
    }
}
