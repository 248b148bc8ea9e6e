//! What every `upgrade` command starts from: its own settings, and the cluster as it is.

use std::path::Path;

use anyhow::Result;

use crate::cli::configuration::Binding;
use crate::cli::flags::KUBECONFIG;
use crate::cli::{Call, stored};
use crate::cluster::{Cluster, Kubeconfig};
use crate::config::{InitConfig, Kind, Sources, Timeouts, UpgradeConfiguration};
use crate::error::{Code, Failure};
use crate::host::{Host, paths};
use crate::patches::Patches;
use crate::workflow::Record;
use crate::{etcd, node, stored_config};

/// `section` is the part of UpgradeConfiguration that the VERSION argument goes to.
pub fn settings(call: &Call, bindings: &[Binding], section: &str) -> Result<UpgradeConfiguration> {
    let mut sources = call.sources(bindings)?;
    if let Some(version) = call.arguments.operands().pop() {
        sources.flag(
            Kind::Upgrade,
            &format!("{section}.kubernetesVersion"),
            "the VERSION argument",
            version,
        );
    }
    call.accept(sources.upgrade())
}

/// `--kubeconfig`; else admin.conf towards this node's own API server; else, on a worker, kubelet.conf.
pub fn kubeconfig(call: &Call, host: &Host) -> Result<Kubeconfig> {
    let (given, local) = (call.arguments.path(KUBECONFIG), node::api_endpoint(host)?);
    let is_admin = node::is_control_plane(host) || !host.exists(paths::KUBELET_KUBECONFIG);
    let path = given.as_deref().unwrap_or(Path::new(if is_admin {
        paths::ADMIN_KUBECONFIG
    } else {
        paths::KUBELET_KUBECONFIG
    }));
    let missing = || {
        Failure::new(Code::Failed, format!("{} does not exist", path.display()))
            .next_step("run this as root on a node of the cluster")
    };
    let mut kubeconfig = host.kubeconfig(path)?.ok_or_else(missing)?;
    if let (None, Some(local)) = (&given, local) {
        kubeconfig.set_server(&local.endpoint().url());
    }
    Ok(kubeconfig)
}

pub struct Current {
    pub kubeconfig: Kubeconfig,
    pub cluster: Cluster,
    /// The stored configuration with this node's facts. A worker may not read the addons' part.
    pub config: InitConfig,
    pub is_control_plane: bool,
}

impl Current {
    pub async fn read(call: &Call, host: &Host, timeouts: &Timeouts) -> Result<Self> {
        let (kubeconfig, is_control_plane) =
            (kubeconfig(call, host)?, node::is_control_plane(host));
        etcd::require_quorum(host).await?;
        let cluster = host.connect(&kubeconfig, timeouts.kubernetes_api_call).await?;
        let stored = stored_config::require(&cluster).await?;
        let documents = match is_control_plane || call.arguments.text(KUBECONFIG).is_some() {
            true => stored_config::documents(&cluster).await?,
            false => vec![(stored_config::ORIGIN.to_owned(), stored.cluster_yaml)],
        };
        let mut sources = Sources::new();
        stored::add_documents(&mut sources, &documents, &Record::default());
        stored::add_registration(&mut sources, host, Kind::Init)?;
        stored::add_kubelet_args(&mut sources, host, Kind::Init)?;
        stored::add_api_endpoint(&mut sources, host, Kind::Init, "localAPIEndpoint")?;
        call.detect_registration(&mut sources, Kind::Init)?;
        let mut config = call.accept(sources.init())?;
        config.init.timeouts = timeouts.clone();
        Ok(Self { kubeconfig, cluster, config, is_control_plane })
    }
}

/// The given folder, or else the patches that this node was last given.
pub fn patches(call: &Call, host: &Host, folder: Option<&Path>) -> Result<Patches> {
    if folder.is_some() {
        return Patches::load(host, folder);
    }
    let remembered = Record::load(host)?.patches;
    if remembered != Patches::default() {
        call.events.note("using the patches that this node was last given; --patches with an empty folder drops them");
    }
    Ok(remembered)
}
