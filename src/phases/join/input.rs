//! What join's phases share. Everything that takes the network is fetched on first use, so a
//! phase run alone gets what it needs.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use crate::cluster::{Cluster, Kubeconfig};
use crate::config::{ClusterConfiguration, JoinConfiguration};
use crate::host::paths;
use crate::patches::Patches;
use crate::phases::Stage;
use crate::pki::Certificate;
use crate::workflow::{Context, Operation, Record};
use crate::{discovery, kubelet, stored_config};

pub struct Join {
    pub config: JoinConfiguration,
    pub stage: Stage,
    pub patches: Patches,
    discovery_timeout_was_set: bool,
    access: OnceCell<Access>,
    settings: OnceCell<Settings>,
}

/// The way into the cluster.
pub(super) struct Access {
    pub kubeconfig: Kubeconfig,
    pub cluster: Cluster,
    /// The credentials are this node's own, from an earlier join, so no token was needed.
    pub is_member: bool,
}

/// What the cluster has stored for its nodes.
pub(super) struct Settings {
    pub cluster: ClusterConfiguration,
    pub kubelet: Map<String, Value>,
}

impl Join {
    pub fn new(
        config: JoinConfiguration,
        stage: Stage,
        patches: Patches,
        discovery_timeout_was_set: bool,
    ) -> Self {
        Self {
            config,
            stage,
            patches,
            discovery_timeout_was_set,
            access: OnceCell::new(),
            settings: OnceCell::new(),
        }
    }
}

impl Context<Join> {
    pub(super) fn node_name(&self) -> &str {
        &self.input.config.node_registration.name
    }

    /// A second join of a node that has joined only mends what is missing.
    pub(super) async fn keeps_what_exists(&self) -> Result<bool> {
        Ok(self.input.stage == Stage::Finished
            && self.selection.is_whole()
            && self.access().await?.is_member)
    }

    pub(super) async fn access(&self) -> Result<&Access> {
        let Join { config, discovery_timeout_was_set, .. } = &self.input;
        let find = async || {
            let own = match self.own_kubeconfig() {
                Some(own) if discovery::leads_to(&self.host, config, &own).await? => Some(own),
                _ => None,
            };
            let is_member = own.is_some();
            let kubeconfig = match own {
                Some(own) => own,
                None => discovery::discover(&self.host, config, *discovery_timeout_was_set).await?,
            };
            let cluster =
                self.host.connect(&kubeconfig, config.timeouts.kubernetes_api_call).await?;
            Ok(Access { kubeconfig, cluster, is_member })
        };
        self.input.access.get_or_try_init(find).await
    }

    pub(super) async fn settings(&self) -> Result<&Settings> {
        let fetch = async || {
            let api = &self.access().await?.cluster;
            let (cluster, kubelet) =
                futures::try_join!(stored_config::load(api), kubelet::download(api))?;
            Ok(Settings { cluster, kubelet })
        };
        self.input.settings.get_or_try_init(fetch).await
    }

    pub(super) async fn cluster_ca(&self) -> Result<Vec<u8>> {
        self.access().await?.kubeconfig.ca()?.context("the cluster's CA is not known")
    }

    /// kubelet.conf, if it has a certificate that is valid now.
    pub(super) fn own_kubeconfig(&self) -> Option<Kubeconfig> {
        let kubeconfig = self.host.kubeconfig(paths::KUBELET_KUBECONFIG).ok()??;
        let chain = Certificate::parse_bundle(&kubeconfig.client_certificate().ok()??).ok()?;
        (chain.first()?.not_after > Timestamp::now()).then_some(kubeconfig)
    }

    /// Writes the node's record. It comes before any change that would make the node look in use.
    pub(super) fn remember(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        Record::update(&self.host, |record| {
            record.ca_file = self.input.config.ca_cert_path.clone();
            if self.input.stage != Stage::Finished {
                record.unfinished = Some(Operation::Join);
            }
            record.patches = self.input.patches.clone();
            change(record);
        })
    }
}
