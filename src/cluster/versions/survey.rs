//! Which versions run where.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::cluster::nodes;
use crate::components::static_pods::{Component, MIRROR_ANNOTATION};
use crate::config::release::Version;
use crate::io::kube::{Cluster, SYSTEM};

#[derive(Clone, Debug)]
pub struct Survey {
    /// Of the one API server that answered.
    pub api_server: Version,
    /// In name order.
    pub nodes: Vec<SurveyedNode>,
}

#[derive(Clone, Debug, Default)]
pub struct SurveyedNode {
    pub name: String,
    pub is_control_plane: bool,
    pub is_ready: bool,
    pub cordon: Option<nodes::Cordon>,
    pub kubelet: Option<Version>,
    pub os_image: String,
    /// By component name, from the mirror Pods.
    pub images: BTreeMap<String, String>,
}

struct Mirror {
    node: String,
    component: String,
    image: String,
}

impl Survey {
    /// Needs an administrator's credentials: a kubelet may not list other Nodes.
    pub async fn take(cluster: &Cluster) -> Result<Self> {
        let answer = cluster.read("/version").await?.unwrap_or_default();
        let api_server: Version = (answer["gitVersion"].as_str().unwrap_or_default().parse())
            .context("cannot tell the API server's version")?;
        let mut nodes = cluster.list_as("", &[], SurveyedNode::of).await?;
        let selector = [("labelSelector", "tier=control-plane")];
        for mirror in cluster.list_as(SYSTEM, &selector, Mirror::of).await?.into_iter().flatten() {
            if let Some(node) = nodes.iter_mut().find(|node| node.name == mirror.node) {
                node.is_control_plane |= mirror.component == Component::ApiServer.name();
                node.images.insert(mirror.component, mirror.image);
            }
        }
        Ok(Self { api_server: api_server.upstream(), nodes })
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &SurveyedNode> {
        self.nodes.iter().filter(|node| node.is_control_plane)
    }

    pub fn control_planes_not_ready(&self) -> Vec<String> {
        self.control_planes().filter(|node| !node.is_ready).map(|node| node.name.clone()).collect()
    }

    /// The other nodes whose API server is older than `target`. This node's mirror Pod may lag.
    pub fn control_planes_behind(&self, target: &Version, own_node: &str) -> Vec<String> {
        let others = self.control_planes().filter(|node| node.name != own_node);
        let is_behind = |version: Version| version < target.upstream();
        let behind = others.filter(|node| {
            let is_unknown = !node.images.contains_key(Component::ApiServer.name());
            is_unknown || node.version(Component::ApiServer).is_some_and(is_behind)
        });
        behind.map(|node| node.name.clone()).collect()
    }

    /// The oldest and the newest API server.
    pub fn api_server_range(&self) -> (Version, Version) {
        let versions = self.nodes.iter().filter_map(|node| node.version(Component::ApiServer));
        versions.fold((self.api_server.clone(), self.api_server.clone()), |(oldest, newest), it| {
            (oldest.min(it.clone()), newest.max(it))
        })
    }
}

impl SurveyedNode {
    fn of(node: Node) -> Self {
        let (is_control_plane, is_ready) = (nodes::is_marked(&node), nodes::is_ready(&node));
        let cordon = nodes::Cordon::of(&node);
        let info = node.status.and_then(|status| status.node_info).unwrap_or_default();
        Self {
            name: node.metadata.name.unwrap_or_default(),
            is_control_plane,
            is_ready,
            cordon,
            kubelet: info.kubelet_version.parse().ok().as_ref().map(Version::upstream),
            os_image: info.os_image,
            images: BTreeMap::new(),
        }
    }

    /// `None` if the component does not run here, or its image's tag is no version.
    pub fn version(&self, component: Component) -> Option<Version> {
        Some(Version::of_image(self.images.get(component.name())?)?.upstream())
    }
}

impl Mirror {
    fn of(pod: Pod) -> Option<Self> {
        pod.metadata.annotations?.get(MIRROR_ANNOTATION)?;
        let (component, spec) = (pod.metadata.labels?.remove("component")?, pod.spec?);
        let image = spec.containers.into_iter().find(|it| it.name == component)?.image?;
        Some(Self { node: spec.node_name?, component, image })
    }
}

#[cfg(test)]
impl Survey {
    /// Each node is a name, its API server's tag (empty on a worker) and its kubelet's version.
    pub fn sample(nodes: &[(&str, &str, &str)]) -> Self {
        let node = |&(name, tag, kubelet): &(&str, &str, &str)| SurveyedNode {
            name: name.into(),
            is_control_plane: !tag.is_empty(),
            is_ready: true,
            cordon: None,
            kubelet: kubelet.parse().ok(),
            os_image: "Debian GNU/Linux 13 (trixie)".into(),
            images: (Component::ALL.iter().filter(|it| **it != Component::Etcd && !tag.is_empty()))
                .map(|it| (it.name().to_owned(), format!("{name}.example/{it}:{tag}")))
                .collect(),
        };
        Self { api_server: nodes[0].1.parse().unwrap(), nodes: nodes.iter().map(node).collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn being_behind_goes_by_version_and_leaves_out_this_node() {
        let survey = Survey::sample(&[
            ("own", "v1.33.4", ""),
            ("pinned", "v1.34.3@sha256:00", ""),
            ("vendor", "v1.34.3-acme.1", ""),
            ("old", "v1.34.2", ""),
            ("worker", "", "v1.32.3"),
        ]);
        assert_eq!(survey.control_planes_behind(&Version::new(1, 34, 3), "own"), ["old"]);
    }

    #[test]
    fn a_control_plane_whose_kubelet_went_silent_is_not_ready() {
        let node = |name, ready| {
            let metadata =
                json!({"name": name, "labels": {"node-role.kubernetes.io/control-plane": ""}});
            let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
            SurveyedNode::of(from_value(json!({"metadata": metadata, "status": status})).unwrap())
        };
        let nodes = vec![node("a", "True"), node("b", "Unknown"), SurveyedNode::default()];
        let survey = Survey { api_server: Version::new(1, 34, 3), nodes };
        assert_eq!(survey.control_planes_not_ready(), ["b"]);
    }
}
