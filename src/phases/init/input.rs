//! What init's phases share.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::Node;
use tokio::sync::OnceCell;

use crate::cluster::addons::{Source, coredns, kube_proxy};
use crate::cluster::stored_config::ListSource;
use crate::cluster::{nodes, tokens};
use crate::components::kubelet;
use crate::components::patches::Patches;
use crate::components::static_pods::{self, NodeFacts};
use crate::config::{CertificateKey, InitConfig, Token};
use crate::io::kube::{Cluster, Kubeconfig, status_of};
use crate::node;
use crate::node::preflight::Checks;
use crate::node::record::Record;
use crate::phases::Setup;
use crate::pki::{Authority, KeyPool, KubeconfigFile, Pki};
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;
use crate::workflow::Context;

/// What the configuration rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConfigSource {
    /// The cluster answered when the run began, so a dry run may read from it.
    Live,
    /// The file, the flags and the node's record.
    Offline,
    /// The cluster has settings that could not be read, so no existing file may be checked.
    Guessed,
}

/// What the configuration file cannot say.
pub struct Options {
    pub program: &'static str,
    pub kubeconfig: Option<PathBuf>,
    pub kubeconfig_directory: PathBuf,
    pub withhold_token: bool,
    pub upload_certs: bool,
    pub withhold_certificate_key: bool,
    pub print_manifest: bool,
    /// The NAME of `init phase addon NAME`, if that is a custom addon.
    pub only_addon: Option<String>,
    pub config_source: ConfigSource,
    pub list_source: ListSource,
}

pub struct Init {
    pub config: InitConfig,
    pub options: Options,
    pub setup: Setup,
    pub patches: Patches,
    /// The custom addons that this run is to install, read before anything is changed.
    pub addons: Vec<Source>,
    pub(super) keys: KeyPool,
    pub(super) backup: Backup,
    /// The token for the join command, once bootstrap-token has settled it.
    pub(super) join_token: RefCell<Option<Token>>,
    /// The key for the join command, once upload-certs has settled it.
    pub(super) certificate_key: RefCell<Option<CertificateKey>>,
    pub(super) cluster: OnceCell<Cluster>,
}

impl Init {
    pub fn is_finished(&self) -> bool {
        self.setup == Setup::Finished
    }
}

impl Context<Init> {
    /// A second init of a finished node only fixes what is missing. A phase run alone is an order
    /// to bring its part in line with the configuration.
    pub(super) fn keeps_what_exists(&self) -> bool {
        self.input.is_finished() && self.selection.is_whole()
    }

    /// Why the file at `path` is to be left as it is, if it is.
    pub(super) fn cannot_check(&self, path: &Path) -> Option<&'static str> {
        let is_guessed = self.input.options.config_source == ConfigSource::Guessed;
        (is_guessed && self.host.exists(path))
            .then_some("the file exists, and the cluster's settings are unknown")
    }

    /// For a check that guards against harm, and so is made where preflight does not run too.
    pub(super) fn check_alone(&self, check: impl FnOnce(&mut Checks<'_>)) -> Result<()> {
        if self.selection.runs("preflight") {
            return Ok(());
        }
        let ignored = &self.input.config.init.node_registration.ignore_preflight_errors;
        let mut checks = Checks::without_name_check(&self.host, ignored);
        check(&mut checks);
        checks.finish()
    }

    /// A dry run's secrets open nothing, and would only mislead a script.
    pub(super) fn shows_token(&self) -> bool {
        !self.input.options.withhold_token && !self.host.is_dry_run()
    }

    pub(super) fn shows_certificate_key(&self) -> bool {
        !self.input.options.withhold_certificate_key && !self.host.is_dry_run()
    }

    pub(super) fn node_name(&self) -> &str {
        &self.input.config.init.node_registration.name
    }

    pub(super) fn pki(&self) -> Pki<'_> {
        Pki::new(&self.host, &self.input.config.cluster, &self.input.keys)
    }

    pub(super) fn kubeconfig_path(&self, file: KubeconfigFile) -> PathBuf {
        file.path(&self.input.options.kubeconfig_directory)
    }

    /// A patch that does not fit its target is bad input, and must show before any change.
    pub(super) fn try_patches(&self) -> Result<()> {
        let Init { config, patches, .. } = &self.input;
        static_pods::render_all(&config.cluster, &self.node_facts(), patches)?;
        kubelet::patched(kubelet::cluster_configuration(config), patches)?;
        coredns::objects(&config.cluster, patches)?;
        kube_proxy::objects(config, patches).map(drop)
    }

    pub(super) fn node_facts(&self) -> NodeFacts {
        let InitConfig { init, cluster, .. } = &self.input.config;
        NodeFacts::observe(&self.host, cluster, self.node_name(), &init.local_api_endpoint)
            .with_timeouts(&init.timeouts)
    }

    /// Writes the node's record. It comes before any change that would make the node look in use.
    pub(super) fn save_state(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let Init { config, patches, .. } = &self.input;
        let mut lasting = config.clone();
        // Left in, a token that was revoked since would look as if it had been asked for again.
        for entry in &mut lasting.init.bootstrap_tokens {
            (entry.token, entry.expires) = (None, None);
        }
        lasting.init.skip_phases.clear();
        lasting.init.certificate_key = None;
        lasting.init.patches.directory = None;
        // A phase that does not apply these must not make them look applied.
        if self.input.is_finished()
            && let Some(recorded) = Record::load(&self.host)?.registration()
        {
            let registration = &mut lasting.init.node_registration;
            if !self.selection.runs("kubelet-start") {
                registration.kubelet_extra_args = recorded.kubelet_extra_args;
            }
            if !self.selection.runs("mark-control-plane") {
                registration.taints = recorded.taints;
            }
        }
        let configuration = lasting.to_yaml()?;
        Record::update(&self.host, |record| {
            record.ca_file = Authority::Cluster.paths(&config.cluster.certificates_dir).certificate;
            if !self.input.is_finished() {
                record.begin_init(self.selection.is_whole());
            }
            if !self.keeps_what_exists() {
                // On a node that init did not set up, the configuration is mostly the cluster's own.
                if !self.input.is_finished() || record.configuration.is_some() {
                    record.configuration = Some(configuration);
                }
                record.patches = patches.clone();
            }
            change(record);
        })
    }

    /// Records a token or key, unless this is some other machine that only has a kubeconfig.
    pub(super) fn save_secret(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        if !node::is_control_plane(&self.host) || self.input.options.kubeconfig.is_some() {
            return Ok(());
        }
        Record::update(&self.host, change)
    }

    /// `--kubeconfig` as it is, or else admin.conf.
    pub(super) fn admin_kubeconfig(&self) -> Result<Kubeconfig> {
        let default = self.kubeconfig_path(KubeconfigFile::Admin);
        self.kubeconfig_at(self.input.options.kubeconfig.as_ref().unwrap_or(&default))
    }

    pub(super) async fn cluster(&self) -> Result<&Cluster> {
        self.input.cluster.get_or_try_init(|| self.connect_as_admin()).await
    }

    pub(super) async fn registered_node(&self) -> Result<Node> {
        let limit = self.input.config.init.timeouts.kubernetes_api_call;
        nodes::await_registration(&self.host, self.cluster().await?, self.node_name(), limit).await
    }

    async fn connect_as_admin(&self) -> Result<Cluster> {
        if self.host.is_dry_run() && self.input.options.config_source != ConfigSource::Live {
            let cluster = Cluster::in_memory(&self.events);
            if self.selection.is_whole() {
                tokens::allow_cluster_admins(&cluster).await?;
            }
            return Ok(cluster);
        }
        let cluster = self.connect(self.admin_kubeconfig()?).await?;
        let super_admin = self.kubeconfig_path(KubeconfigFile::SuperAdmin);
        // admin.conf has no rights until someone who needs none has granted them.
        match cluster.read("/api/v1/namespaces/kube-system").await {
            Err(error) if status_of(&error) == Some(403) && self.host.exists(&super_admin) => {
                let granter = self.connect(self.kubeconfig_at(&super_admin)?).await?;
                tokens::allow_cluster_admins(&granter).await?;
                tokens::await_admin_rights(&cluster).await?;
            }
            Err(error) if status_of(&error) == Some(403) => {}
            result => drop(result.context("cannot reach the cluster")?),
        }
        Ok(cluster)
    }

    async fn connect(&self, kubeconfig: Kubeconfig) -> Result<Cluster> {
        let timeout = self.input.config.init.timeouts.kubernetes_api_call;
        self.host.connect(&self.for_own_api_server(kubeconfig)?, timeout).await
    }

    /// A dry run runs no helm, and may have no admin.conf.
    pub(super) fn kubeconfig_for_helm(&self) -> Result<Kubeconfig> {
        if self.host.is_dry_run() {
            return Ok(Kubeconfig::cluster_info(
                &self.input.config.init.local_api_endpoint.endpoint().url(),
                b"",
            ));
        }
        self.for_own_api_server(self.admin_kubeconfig()?)
    }

    /// A load balancer may not be up before the cluster is.
    fn for_own_api_server(&self, mut kubeconfig: Kubeconfig) -> Result<Kubeconfig> {
        if let (None, Some(local)) =
            (&self.input.options.kubeconfig, node::api_endpoint(&self.host)?)
        {
            kubeconfig.set_server(&local.endpoint().url());
        }
        Ok(kubeconfig)
    }

    fn kubeconfig_at(&self, path: &Path) -> Result<Kubeconfig> {
        let missing = || {
            Failure::new(Code::Failed, format!("{} does not exist", path.display())).next_step(
                format!("run this on a control-plane node or pass --kubeconfig; on a node being set up, `{} init phase kubeconfig all` comes first", self.input.options.program),
            )
        };
        Ok(self.host.kubeconfig(path)?.ok_or_else(missing)?)
    }
}
