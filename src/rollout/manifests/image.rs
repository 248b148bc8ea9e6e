//! What a manifest's image says about how it was rendered.

use serde_json::Value;

use super::node::LiveNode;
use crate::components::static_pods::{Component, image, image_version};
use crate::config::{ClusterConfiguration, DEFAULT_IMAGE_REPOSITORY, Etcd};

/// `config`, changed to give the image that `component` runs, as far as a configuration may have
/// chosen that image. What is left over is a hand edit.
pub fn running_configuration(
    node: &LiveNode,
    component: Component,
    mut config: ClusterConfiguration,
    recorded: Option<&Value>,
) -> ClusterConfiguration {
    let live = &node.manifests[&component];
    // A configuration gives all components one repository and one version; a hand edit stands out.
    let others =
        node.manifests.iter().filter(|(other, _)| ![component, Component::Etcd].contains(other));
    let references: Vec<_> = others.map(|(_, manifest)| manifest).chain(recorded).collect();
    let repository = repository(live).filter(|own| {
        *own == DEFAULT_IMAGE_REPOSITORY
            || references.iter().any(|other| repository(other) == Some(own))
    });
    let version = image_version(live).filter(|own| {
        component != Component::Etcd
            && (own.pre_release().is_none()
                || references.iter().any(|other| tag(other) == tag(live)))
    });
    if let Some(version) =
        version.or_else(|| references.iter().find_map(|other| image_version(other)))
    {
        config.kubernetes_version = version;
    }
    if let Some(repository) = repository {
        config.image_repository = repository.to_owned();
    }
    if let (Component::Etcd, Etcd::Local(local)) = (component, &mut config.etcd) {
        local.image_tag = tag(live).map(String::from);
        local.image_repository.take_if(|_| repository.is_some());
    }
    config
}

fn repository(manifest: &Value) -> Option<&str> {
    Some(image(manifest)?.rsplit_once('/')?.0)
}

/// With the digest, if one follows it.
fn tag(manifest: &Value) -> Option<&str> {
    let (name, tag) = image(manifest)?.rsplit('/').next()?.split_once(':')?;
    (!name.contains('@')).then_some(tag)
}

/// `config` with the etcd that runs, unless it names one: only an upgrade follows the release's.
pub fn keeping_etcd(node: &LiveNode, config: &ClusterConfiguration) -> ClusterConfiguration {
    let mut config = config.clone();
    if let (Etcd::Local(local), Some(live)) =
        (&mut config.etcd, node.manifests.get(&Component::Etcd))
    {
        local.image_tag = local.image_tag.take().or(tag(live).map(String::from));
    }
    config
}
