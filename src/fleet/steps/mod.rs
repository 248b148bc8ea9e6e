//! Running a step on its host.

mod command;
mod credentials;
mod procedures;

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

use super::addons::CustomAddons;
use super::bundle::OpenBundle;
use super::file::{ClusterFile, JoinCredentials, PATCHES};
use super::hold::Hold;
use super::plan::Step;
use super::remote::{Remote, Unreachable, script};
use super::survey::{ClusterView, Survey};
use crate::config::CertificateKey;
use crate::node::bundle::BundledImage;
use command::Command;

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
    hold: &'a RefCell<Option<Hold>>,
}

impl<'a> Steps<'a> {
    pub fn new(
        remote: &'a Remote,
        file: &'a ClusterFile,
        addons: &'a CustomAddons,
        bundle: Option<&'a OpenBundle>,
        survey: &'a Survey,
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
            hold,
        })
    }

    pub async fn run(&self, index: usize, step: &Step) -> Result<()> {
        match step {
            Step::InstallKubestrap => self.survey.hosts[index].install_kubestrap(self.remote).await,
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
        self.survey.hosts[index].program()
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
}
