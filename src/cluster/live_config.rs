//! What the commands for a running cluster start from: the way in, and what is stored there.

use std::path::Path;

use anyhow::Result;

use super::Invocation;
use super::flags::KUBECONFIG;
use super::stored::{self, Documents};
use crate::cluster::kubelets;
use crate::cluster::stored_config;
use crate::components::patches::Patches;
use crate::config::{InitConfig, Kind, Sources, Timeouts};
use crate::etcd;
use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, Kubeconfig};
use crate::node::record::{ChangeKind, Record};
use crate::node::{self, health};
use crate::report::error::{Code, Failure};
use crate::workflow::{Command, Session};

/// `--kubeconfig`; else admin.conf towards this node's own API server; else, on a worker, kubelet.conf.
pub fn kubeconfig(invocation: &Invocation, host: &Host) -> Result<Kubeconfig> {
    let is_worker = !node::is_control_plane(host) && host.exists(paths::KUBELET_KUBECONFIG);
    let Some(path) = invocation
        .arguments
        .path(KUBECONFIG)
        .or(is_worker.then(|| paths::KUBELET_KUBECONFIG.into()))
    else {
        node::require_address_of_etcd(host)?;
        return node::admin_kubeconfig(host);
    };
    let missing = || {
        Failure::new(Code::Failed, format!("{} does not exist", path.display()))
            .next_step("check --kubeconfig")
    };
    Ok(host.kubeconfig(&path)?.ok_or_else(missing)?)
}

pub struct LiveConfig {
    pub kubeconfig: Kubeconfig,
    pub cluster: Cluster,
    /// The stored configuration with this node's facts. A worker may not read the addons' part.
    pub config: InitConfig,
    pub is_control_plane: bool,
    documents: Documents,
}

impl LiveConfig {
    pub async fn read(invocation: &Invocation, host: &Host, timeouts: &Timeouts) -> Result<Self> {
        health::require_disk_of_silent_etcd(host).await?;
        etcd::require_quorum(host).await?;
        Self::fetch(invocation, host, timeouts, Sources::new()).await
    }

    /// For a caller that renders no manifest, and looks at etcd by itself.
    pub async fn ask(invocation: &Invocation, host: &Host, timeouts: &Timeouts) -> Result<Self> {
        Self::fetch(invocation, host, timeouts, Sources::new().accept_any_release().clone()).await
    }

    async fn fetch(
        invocation: &Invocation,
        host: &Host,
        timeouts: &Timeouts,
        sources: Sources,
    ) -> Result<Self> {
        let (kubeconfig, is_control_plane) =
            (kubeconfig(invocation, host)?, node::is_control_plane(host));
        let cluster = host.connect(&kubeconfig, timeouts.kubernetes_api_call).await?;
        let stored = stored_config::require(&cluster).await?;
        let documents = match is_control_plane || invocation.arguments.text(KUBECONFIG).is_some() {
            true => stored_config::documents(&cluster).await?,
            false => {
                let kubelet = kubelets::stored_text(&cluster)
                    .await?
                    .map(|text| (kubelets::ORIGIN.to_owned(), text));
                [(stored_config::ORIGIN.to_owned(), stored.cluster_yaml)]
                    .into_iter()
                    .chain(kubelet)
                    .collect()
            }
        };
        let mut config = invocation.accept(over(invocation, host, sources, &documents)?.init())?;
        config.init.timeouts = timeouts.clone();
        Ok(Self { kubeconfig, cluster, config, is_control_plane, documents })
    }

    /// Puts what is stored, and this node's facts, under `sources`.
    pub fn under(&self, invocation: &Invocation, host: &Host, sources: Sources) -> Result<Sources> {
        over(invocation, host, sources, &self.documents)
    }
}

fn over(
    invocation: &Invocation,
    host: &Host,
    mut sources: Sources,
    documents: &Documents,
) -> Result<Sources> {
    stored::add_documents(&mut sources, documents, &Record::default());
    stored::add_registration(&mut sources, host, Kind::Init)?;
    stored::add_kubelet_args(&mut sources, host, Kind::Init)?;
    stored::add_api_endpoint(&mut sources, host, Kind::Init, "localAPIEndpoint")?;
    invocation.detect_registration(&mut sources, Kind::Init)?;
    Ok(sources)
}

/// The given directory, or else the patches that this node was last given.
pub fn patches(invocation: &Invocation, host: &Host, directory: Option<&Path>) -> Result<Patches> {
    if directory.is_some() {
        return Patches::load(host, directory);
    }
    let remembered = Record::load(host)?.patches;
    if remembered != Patches::default() {
        invocation.events.note("using the patches that this node was last given; --patches with an empty directory drops them");
    }
    Ok(remembered)
}

impl Invocation {
    /// For a command that plans no transaction, and gets a dry run's host only from its configuration.
    pub(super) async fn in_session(
        &self,
        command: Command,
        is_dry_run: bool,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if is_dry_run {
            Session::check(&self.events, command)?;
            return work.await;
        }
        Session::run(&self.host, command, None, async |_| work.await).await
    }

    /// Runs `work` in the session of a command that plans a transaction.
    pub(super) async fn change(
        &self,
        host: &Host,
        kind: ChangeKind,
        work: impl AsyncFnOnce(&Session) -> Result<()>,
    ) -> Result<()> {
        let given = self.arguments.path(KUBECONFIG).map(|_| kubeconfig(self, host)).transpose()?;
        Session::run(host, Command::Change(kind), given, work).await
    }
}
