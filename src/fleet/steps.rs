//! The command behind each step. Secrets travel on standard input, never in arguments.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

use super::addons::CustomAddons;
use super::bundle::OpenBundle;
use super::file::{ClusterFile, JoinCredentials, PATCHES, marks};
use super::hold::Hold;
use super::plan::{CORDON_OWNER, Step};
use super::remote::{INSTALLED, Remote, Unreachable, script};
use super::stages::{self, Stages};
use super::survey::{ClusterView, Survey, Surveyed};
use super::through;
use crate::cluster::operation::{OperationStatus, Request, Stage};
use crate::config::{CertificateKey, Drain};
use crate::node::bundle::BundledImage;

/// sshd allows ten commands on one connection, and one holds the Lease.
const ON_COORDINATOR_AT_ONCE: usize = 8;

pub struct Steps<'a> {
    remote: &'a Remote,
    file: &'a ClusterFile,
    addons: &'a CustomAddons,
    bundle: Option<&'a OpenBundle>,
    survey: &'a Survey,
    coordinator: usize,
    coordinator_sessions: Semaphore,
    credentials: OnceCell<JoinCredentials>,
    certificate_key: OnceCell<CertificateKey>,
    has_lost_a_connection: Cell<bool>,
    /// The hosts on which this run has installed kubestrap.
    installed: &'a RefCell<BTreeSet<usize>>,
    hold: &'a RefCell<Option<Hold>>,
}

/// A kubestrap command, with its standard input.
struct Command {
    is_on_coordinator: bool,
    arguments: Vec<String>,
    input: String,
}

impl<'a> Steps<'a> {
    pub fn new(
        remote: &'a Remote,
        file: &'a ClusterFile,
        addons: &'a CustomAddons,
        bundle: Option<&'a OpenBundle>,
        survey: &'a Survey,
        installed: &'a RefCell<BTreeSet<usize>>,
        hold: &'a RefCell<Option<Hold>>,
    ) -> Result<Self> {
        Ok(Self {
            remote,
            file,
            addons,
            bundle,
            survey,
            coordinator: survey.coordinator().context("no control-plane host answers")?,
            coordinator_sessions: Semaphore::new(ON_COORDINATOR_AT_ONCE),
            credentials: OnceCell::new(),
            certificate_key: OnceCell::new(),
            has_lost_a_connection: Cell::new(false),
            installed,
            hold,
        })
    }

    pub async fn run(&self, index: usize, step: &Step) -> Result<()> {
        match step {
            Step::InstallKubestrap => self.install_kubestrap(index).await,
            Step::ChangeEndpoint | Step::EncryptSecrets => self.run_procedure(step).await,
            Step::SendKubelet(_) | Step::SendImages(_) => self.send_from_bundle(index, step).await,
            Step::Addons(_) if self.involves_helm() => {
                self.addons
                    .run(self.remote, self.file, &self.survey.hosts[index], self.program(index))
                    .await
            }
            _ => {
                let command = self.command(index, step).await?;
                self.with_files(index, step, self.send(index, command, true)).await.map(drop)
            }
        }
    }

    pub fn involves_helm(&self) -> bool {
        self.file.config.cluster.addons.is_some()
            && self.addons.involve_helm(self.survey.cluster.as_ref())
    }

    pub async fn plan_with_helm(&self, cluster: &ClusterView) -> Result<Vec<String>> {
        self.addons
            .plan(self.remote, self.file, &self.survey.hosts[self.coordinator], cluster)
            .await
    }

    async fn send_from_bundle(&self, index: usize, step: &Step) -> Result<()> {
        let (bundle, surveyed) =
            (self.bundle.context("there is no bundle")?, &self.survey.hosts[index]);
        let architecture = &surveyed.status().context("its architecture is unknown")?.architecture;
        let is_sent = |image: &BundledImage| matches!(step, Step::SendImages(names) if names.contains(&image.name.to_string()));
        let mut part = bundle.contents().images_for(architecture, is_sent);
        if let Step::SendKubelet(version) = step {
            part.kubelets.extend(bundle.contents().kubelet(version, architecture).cloned());
        }
        let import =
            self.remote.words(self.program(index), &self.command(index, step).await?.arguments);
        bundle.send(self.remote, &surveyed.host, &import, part).await
    }

    async fn run_procedure(&self, step: &Step) -> Result<()> {
        let (request, program) = (self.request(step)?, |index| self.program(index).to_owned());
        let stages = self.stages(&program);
        let until_retire = |operation: &OperationStatus, notes: &[String]| {
            notes.iter().for_each(|note| self.remote.events.warn("operation-note", note));
            Ok(operation.stage != Stage::Retire)
        };
        if stages.run(&request, until_retire).await?.operation.is_none() {
            return Ok(());
        }
        // A network plugin that names the old endpoint gets the file's values while that still works.
        let has_users = !stages.check(&request).await?.old_endpoint_users.is_empty();
        if let Some(cluster) =
            self.survey.cluster.as_ref().filter(|_| has_users && !self.addons.sources.is_empty())
        {
            Box::pin(self.run(self.coordinator, &Step::Addons(cluster.version.clone()))).await?;
        }
        stages.run(&request, |_, _| Ok(true)).await.map(drop)
    }

    /// Shows its stages. One that waits for another operation can be checked only when its turn comes.
    async fn check_procedure(&self, step: &Step) -> Result<Value> {
        let request = self.request(step)?;
        if self.survey.operation().is_none_or(|it| it.request == request) {
            let planned =
                self.stages(&|index| self.program(index).to_owned()).check(&request).await?;
            self.remote.events.output(stages::describe(&planned));
        }
        Ok(Value::Null)
    }

    fn request(&self, step: &Step) -> Result<Request> {
        let is_for_step =
            |it: &Request| (*it == Request::Encrypt) == (*step == Step::EncryptSecrets);
        self.file
            .all_requests()
            .into_iter()
            .find(is_for_step)
            .context("the file does not ask for that")
    }

    fn stages<'s>(&'s self, program: &'s dyn Fn(usize) -> String) -> Stages<'s> {
        let (Self { remote, survey, coordinator, hold, .. }, inventory) =
            (self, &self.file.inventory);
        Stages {
            remote,
            survey,
            coordinator: *coordinator,
            program,
            hold,
            workers_at_once: inventory.workers_at_once(),
            installs_packages: inventory.install_packages,
            is_local: false,
        }
    }

    async fn install_kubestrap(&self, index: usize) -> Result<()> {
        self.remote.install(&self.survey.hosts[index].host).await?;
        self.installed.borrow_mut().insert(index);
        Ok(())
    }

    /// The step's dry run, or its preflight. It changes nothing, and fails where the step would be refused.
    pub async fn try_out(&self, index: usize, step: &Step) -> Result<Value> {
        let command = match step {
            Step::ChangeEndpoint | Step::EncryptSecrets => return self.check_procedure(step).await,
            Step::Prepare(version) => Command::on_host(&["node", "prepare", "phase", "preflight"])
                .with_role(&self.survey.hosts[index])
                .with(self.bundle.map(|_| "--offline"))
                .with_file(self.file.for_prepare(version)?),
            Step::Init => match self.file.config.cluster.virtual_ip() {
                Some(endpoint) => {
                    Command::on_host(&["virtual-ip", "check-free", &endpoint.to_string()])
                }
                None => return Ok(Value::Null),
            },
            _ => self.command(index, step).await?.with(["--dry-run"]),
        };
        match step {
            Step::Init => self.send(index, command, false).await,
            _ => self.with_files(index, step, self.send(index, command, false)).await,
        }
    }

    pub fn has_lost_a_connection(&self) -> bool {
        self.has_lost_a_connection.get()
    }

    /// If one was made.
    pub async fn delete_token(&self) {
        let Some(JoinCredentials { token, .. }) = self.credentials.get() else { return };
        if let Err(error) = self.on_coordinator(&["token", "delete", token.id()]).await {
            self.remote.events.warn(
                "token-not-deleted",
                format!("token {} stays valid for an hour: {error:#}", token.id()),
            );
        }
    }

    async fn command(&self, index: usize, step: &Step) -> Result<Command> {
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

    async fn send(&self, index: usize, command: Command, is_shown: bool) -> Result<Value> {
        let target = if command.is_on_coordinator { self.coordinator } else { index };
        let _session = if command.is_on_coordinator {
            Some(self.coordinator_sessions.acquire().await?)
        } else {
            None
        };
        let words = self.remote.words(self.program(target), &command.arguments);
        let shown_as = is_shown.then_some(&self.survey.hosts[index].host);
        let outcome =
            self.remote.json(&self.survey.hosts[target].host, words, command.input, shown_as).await;
        if outcome.as_ref().is_err_and(|error| error.is::<Unreachable>()) {
            self.has_lost_a_connection.set(true);
        }
        outcome
    }

    fn program(&self, index: usize) -> &str {
        if self.installed.borrow().contains(&index) {
            INSTALLED
        } else {
            self.survey.hosts[index].program()
        }
    }

    async fn on_coordinator(&self, arguments: &[&str]) -> Result<String> {
        let words = self.remote.words(self.program(self.coordinator), arguments);
        self.remote.text(&self.survey.hosts[self.coordinator].host, &words, Vec::new()).await
    }

    /// Gives the host the files that `step` reads, for as long as it runs. Manifests may hold Secrets.
    async fn with_files(
        &self,
        index: usize,
        step: &Step,
        run: impl Future<Output = Result<Value>>,
    ) -> Result<Value> {
        let mut uploads = self.file.uploads.clone();
        if matches!(step, Step::Addons(_)) {
            uploads.extend(self.addons.uploads());
        }
        let reads_files = matches!(
            step,
            Step::Init
                | Step::ReconfigureCluster(_)
                | Step::Addons(_)
                | Step::Join
                | Step::Reconfigure
        );
        if !reads_files || uploads.is_empty() && self.file.patches().is_none() {
            return run.await;
        }
        let mut archive = tar::Builder::new(Vec::new());
        for (path, content) in uploads {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len().try_into()?);
            header.set_mode(0o600);
            archive.append_data(&mut header, path, &content[..])?;
        }
        let (host, directory) =
            (&self.survey.hosts[index].host, self.file.remote_directory.to_string_lossy());
        let unpack =
            script(r#"umask 077; mkdir -p "$1/$2" && tar -xm -C "$1""#, &[&directory, PATCHES]);
        self.remote
            .text(host, &unpack, archive.into_inner()?)
            .await
            .context("cannot upload the addons and patches")?;
        let outcome = run.await;
        // What a lost connection leaves is in /run, for root alone.
        let _ = self.remote.text(host, &script(r#"rm -rf "$1""#, &[&directory]), Vec::new()).await;
        outcome
    }

    async fn credentials(&self) -> Result<&JoinCredentials> {
        let create = async || {
            let line = self
                .on_coordinator(&[
                    "token",
                    "create",
                    "--ttl=1h",
                    "--description=kubestrap apply",
                    "--print-join-command",
                ])
                .await?;
            let words: Vec<_> = line.split_whitespace().collect();
            let after = |word: &'static str| {
                words.windows(2).filter(move |pair| pair[0] == word).map(|pair| pair[1])
            };
            anyhow::Ok(JoinCredentials {
                endpoint: after("join").next().unwrap_or_default().parse()?,
                token: after("--token").next().unwrap_or_default().parse()?,
                pins: after("--discovery-token-ca-cert-hash")
                    .map(str::parse)
                    .collect::<Result<_, _>>()?,
            })
        };
        self.credentials.get_or_try_init(create).await.context("cannot create a token")
    }

    async fn certificate_key(&self) -> Result<&CertificateKey> {
        let upload = async || {
            let command = Command::on_cluster(&["init", "phase", "upload-certs", "--upload-certs"]);
            let mut result = self.send(self.coordinator, command, false).await?;
            anyhow::Ok(serde_json::from_value(result["certificateKey"].take())?)
        };
        self.certificate_key.get_or_try_init(upload).await.context("cannot share the certificates")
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
    fn on_host(arguments: &[&str]) -> Self {
        Self { is_on_coordinator: false, arguments: Vec::new(), input: String::new() }
            .with(arguments.iter().copied())
    }

    fn on_cluster(arguments: &[&str]) -> Self {
        Self { is_on_coordinator: true, ..Self::on_host(arguments) }
    }

    fn with(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    fn with_role(self, host: &Surveyed) -> Self {
        self.with(host.host.is_control_plane().then_some("--control-plane"))
    }

    fn with_file(self, input: String) -> Self {
        Self { input, ..self.with(["--config=-"]) }
    }
}
