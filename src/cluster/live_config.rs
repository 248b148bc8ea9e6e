//! What the commands for a running cluster start from: a connection, and what is stored there.

use std::path::Path;

use anyhow::Result;

use super::{access, kubelets, stored_config};
use crate::config::{Duration, InitConfig, Kind, Sources, Timeouts};
use crate::etcd;
use crate::io::host::Host;
use crate::io::kube::{Cluster, Kubeconfig};
use crate::node::record::Record;
use crate::node::settings::{self, Documents};
use crate::node::{self, health};

pub struct LiveConfig {
    pub kubeconfig: Kubeconfig,
    pub cluster: Cluster,
    /// The stored configuration with this node's facts.
    pub config: InitConfig,
    pub is_control_plane: bool,
    /// False with a worker's own credentials, which cannot read the addons or the other nodes.
    pub is_admin: bool,
    documents: Documents,
}

impl LiveConfig {
    /// Requires a working etcd and a release that we know. `given` is the path of `--kubeconfig`.
    pub async fn read(host: &Host, given: Option<&Path>, timeouts: &Timeouts) -> Result<Self> {
        health::require_disk_of_silent_etcd(host).await?;
        let read = async {
            etcd::require_quorum(host).await?;
            Self::fetch(host, given, timeouts, Sources::new()).await
        };
        tokio::select! {
            config = read => config,
            failure = health::watch_disk_of_etcd(host) => Err(failure.into()),
        }
    }

    /// For a caller that renders no manifest, and looks at etcd by itself.
    pub async fn ask(host: &Host, given: Option<&Path>, timeouts: &Timeouts) -> Result<Self> {
        Self::fetch(host, given, timeouts, Sources::new().accept_any_release().clone()).await
    }

    /// [`Self::ask`] with a short timeout, for commands that are of most use when the API is down.
    pub async fn ask_briefly(host: &Host) -> Result<Self> {
        let timeouts =
            Timeouts { kubernetes_api_call: Duration::from_secs(3), ..Timeouts::default() };
        Self::ask(host, None, &timeouts).await
    }

    async fn fetch(
        host: &Host,
        given: Option<&Path>,
        timeouts: &Timeouts,
        sources: Sources,
    ) -> Result<Self> {
        let kubeconfig = access::kubeconfig(host, given)?;
        let is_control_plane = node::is_control_plane(host);
        let is_admin = is_control_plane || given.is_some();
        let cluster = host.connect(&kubeconfig, timeouts.kubernetes_api_call).await?;
        let stored = stored_config::require(&cluster).await?;
        let documents = if is_admin {
            stored_config::documents(&cluster).await?
        } else {
            let mut documents = vec![(stored_config::ORIGIN.to_owned(), stored.cluster_yaml)];
            let kubelet = kubelets::stored_text(&cluster).await?;
            documents.extend(kubelet.map(|text| (kubelets::ORIGIN.to_owned(), text)));
            documents
        };
        let mut config = resolve(host, sources, &documents)?;
        config.init.timeouts = timeouts.clone();
        Ok(Self { kubeconfig, cluster, config, is_control_plane, is_admin, documents })
    }

    /// The configuration with `sources` laid over it.
    pub fn overlaid(&self, host: &Host, sources: Sources) -> Result<InitConfig> {
        resolve(host, sources, &self.documents)
    }
}

fn resolve(host: &Host, mut sources: Sources, documents: &Documents) -> Result<InitConfig> {
    settings::add_documents(&mut sources, documents, &Record::default());
    settings::add_registration(&mut sources, host, Kind::Init)?;
    settings::add_kubelet_args(&mut sources, host, Kind::Init)?;
    settings::add_api_endpoint(&mut sources, host, Kind::Init, "localAPIEndpoint")?;
    settings::detect_registration(&mut sources, host, Kind::Init)?;
    Ok(sources.init()?.accept(host.events()))
}
