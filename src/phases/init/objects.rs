//! The objects that init's phases make, and that the cluster needs from then on.

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde_json::Value;

use crate::cluster::addons::{self, coredns, kube_proxy};
use crate::cluster::discovery::cluster_info;
use crate::cluster::{kubelets, stored_config, tokens};
use crate::components::patches::Patches;
use crate::config::{Addon, InitConfig};
use crate::io::kube::{Cluster, ObjectId, PUBLIC, SYSTEM, meta};

/// Kubernetes' documentation has operators delete these, to approve joins by hand or to hide cluster-info.
const MAY_BE_DELETED: [&str; 2] =
    ["kubeadm:node-autoapprove-bootstrap", "kubeadm:bootstrap-signer-clusterinfo"];

#[derive(Clone, Copy)]
pub enum ObjectGroup<'a> {
    ClusterSettings,
    KubeletSettings,
    BootstrapToken,
    Addon(&'a Addon),
}

pub struct Missing {
    pub id: ObjectId,
    object: Value,
}

impl Missing {
    pub fn may_be_deleted(&self) -> bool {
        MAY_BE_DELETED.contains(&self.id.name.as_str())
    }
}

impl ObjectGroup<'_> {
    /// As it is typed after `init phase`.
    pub fn phase(self) -> String {
        match self {
            Self::ClusterSettings => "upload-config kubeadm".to_owned(),
            Self::KubeletSettings => "upload-config kubelet".to_owned(),
            Self::BootstrapToken => "bootstrap-token".to_owned(),
            Self::Addon(addon) => format!("addon {addon}"),
        }
    }

    /// Nothing for an addon that is not installed at all.
    pub async fn missing(self, cluster: &Cluster, config: &InitConfig) -> Result<Vec<Missing>> {
        if let Self::Addon(addon) = self
            && !addons::is_installed(cluster, addon).await?
        {
            return Ok(Vec::new());
        }
        let poll = async |object: Value| {
            let id = ObjectId::of(&object)?;
            anyhow::Ok(cluster.get_any(&id).await?.is_none().then_some(Missing { id, object }))
        };
        let missing = try_join_all(self.objects(config)?.into_iter().map(poll)).await?;
        Ok(missing.into_iter().flatten().collect())
    }

    /// Makes them again, and changes none that is there. Returns whether any was missing.
    /// The caller has seen to the ConfigMaps, whose content is not known here.
    pub async fn restore(self, cluster: &Cluster, config: &InitConfig) -> Result<bool> {
        let missing = self.missing(cluster, config).await?;
        for entry in &missing {
            let (id, events) = (&entry.id, cluster.events());
            if entry.may_be_deleted() {
                let step = format!("`kubestrap init phase {}` makes it", self.phase());
                events.warn(
                    "object-missing",
                    format!("{id} is missing, so joins need help, and is left so; {step}"),
                );
            } else {
                cluster.apply(&entry.object).await?;
                events.step(format!("{id} was missing, and is made again"));
            }
        }
        Ok(!missing.is_empty())
    }

    fn objects(self, config: &InitConfig) -> Result<Vec<Value>> {
        let config_map =
            |namespace, name| ConfigMap { metadata: meta(namespace, name), ..Default::default() };
        match self {
            Self::ClusterSettings => listed(stored_config::permissions()),
            Self::KubeletSettings => {
                let (role, binding) = kubelets::permissions();
                listed((config_map(SYSTEM, "kubelet-config"), role, binding))
            }
            Self::BootstrapToken => {
                let (role, binding) = cluster_info::permissions();
                let (get_nodes, bindings) = tokens::join_permissions();
                let for_api_server =
                    tokens::kubelet_client_binding(&config.cluster.kubernetes_version);
                let first = listed((config_map(PUBLIC, "cluster-info"), role, binding, get_nodes))?;
                Ok([first, listed(bindings)?, listed(for_api_server.as_slice())?].concat())
            }
            Self::Addon(Addon::CoreDns) => coredns::objects(&config.cluster, &Patches::default()),
            Self::Addon(_) => kube_proxy::objects(config, &Patches::default()),
        }
    }
}

/// Of a tuple or an array of objects.
fn listed(objects: impl Serialize) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(serde_json::to_value(objects)?)?)
}
