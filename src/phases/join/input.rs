//! What join's phases share. Everything that takes the network is fetched on first use, so a
//! phase run alone gets what it needs.

use std::net::IpAddr;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use crate::cluster::kubelets;
use crate::cluster::{discovery, stored_config};
use crate::components::patches::Patches;
use crate::config::Role;
use crate::config::release::FeatureGate;
use crate::config::{ApiEndpoint, ClusterConfiguration, JoinConfiguration};
use crate::io::host::paths;
use crate::io::kube::{Cluster, Kubeconfig};
use crate::node::record::{InProgress, Record};
use crate::phases::Setup;
use crate::pki::{Certificate, KeyPool};
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;
use crate::workflow::Context;

pub struct Join {
    pub config: JoinConfiguration,
    pub setup: Setup,
    pub patches: Patches,
    pub(super) discovery_timeout_was_set: bool,
    pub(super) keys: KeyPool,
    pub(super) backup: Backup,
    pub(super) access: OnceCell<Access>,
    pub(super) settings: OnceCell<Settings>,
}

/// The way into the cluster.
pub(super) struct Access {
    pub kubeconfig: Kubeconfig,
    pub cluster: Cluster,
    /// The kubelet has credentials for this cluster, from an earlier join or from its operator.
    pub is_member: bool,
}

/// What the cluster has stored for its nodes.
pub(super) struct Settings {
    pub cluster: ClusterConfiguration,
    pub kubelet: Map<String, Value>,
}

pub(super) fn role_in_words(role: Role) -> &'static str {
    if role == Role::Worker { "worker" } else { "control-plane node" }
}

impl Context<Join> {
    pub(super) fn node_name(&self) -> &str {
        &self.input.config.node_registration.name
    }

    pub(super) fn is_control_plane(&self) -> bool {
        self.input.config.control_plane.is_some()
    }

    pub(super) fn local_endpoint(&self) -> Result<&ApiEndpoint> {
        let role = self.input.config.control_plane.as_ref();
        Ok(&role.context("a worker has no API server")?.local_api_endpoint)
    }

    /// Whether the kubelet is to talk to this node's own API server.
    pub(super) async fn kubelet_stays_local(&self) -> Result<bool> {
        let gate = FeatureGate::ControlPlaneKubeletLocalMode;
        Ok(self.is_control_plane() && self.settings().await?.cluster.feature_enabled(gate))
    }

    pub(super) fn admin_kubeconfig(&self) -> Result<Kubeconfig> {
        let missing = || {
            Failure::new(Code::Failed, format!("{} does not exist", paths::ADMIN_KUBECONFIG))
                .next_step("run `kubestrap join phase control-plane-prepare all` first")
        };
        Ok(self.host.kubeconfig(paths::ADMIN_KUBECONFIG)?.ok_or_else(missing)?)
    }

    pub(super) async fn admin(&self) -> Result<Cluster> {
        self.host
            .connect(&self.admin_kubeconfig()?, self.input.config.timeouts.kubernetes_api_call)
            .await
    }

    /// A second join of a node that has joined only fixes what is missing.
    pub(super) async fn keeps_what_exists(&self) -> Result<bool> {
        Ok(self.input.setup == Setup::Finished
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
            // It outlasts the token, and leads to API servers that are up while this node's is not.
            let admin = match self.admin_kubeconfig().ok().filter(|_| self.is_control_plane()) {
                Some(admin) if discovery::leads_to(&self.host, config, &admin).await? => {
                    Some(admin)
                }
                _ => None,
            };
            let kubeconfig = match admin.or(own) {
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
                futures::try_join!(stored_config::load_for_join(api), kubelets::download(api))?;
            if self.is_control_plane() && cluster.control_plane_endpoint.is_none() {
                let message = "this cluster has no controlPlaneEndpoint, so its nodes know only the first control-plane node";
                let step = "give it one first, with `kubestrap endpoint change`";
                return Err(Failure::new(Code::Preflight, message).next_step(step).into());
            }
            Ok(Settings { cluster, kubelet })
        };
        self.input.settings.get_or_try_init(fetch).await
    }

    /// The address at which this host meets the cluster.
    pub(super) async fn cluster_side(&self) -> Result<Option<IpAddr>> {
        if let Ok(local) = self.local_endpoint() {
            return Ok(Some(local.advertise_address));
        }
        let source =
            self.host.source_address_towards(self.access().await?.kubeconfig.server()?).await;
        Ok(source.filter(|it| !it.is_loopback()).or_else(|| self.host.default_address(None).ok()))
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
    pub(super) fn save_state(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        Record::update(&self.host, |record| {
            record.ca_file = self.input.config.ca_cert_path.clone();
            if self.input.setup != Setup::Finished {
                record.in_progress = Some(InProgress::Join);
            }
            record.patches = self.input.patches.clone();
            change(record);
        })
    }
}
