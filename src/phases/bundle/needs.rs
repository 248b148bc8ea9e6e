//! The images that Kubernetes itself needs.

use anyhow::Result;

use crate::cluster::addons::{coredns, images, kube_proxy};
use crate::cluster::versions::etcd_rules;
use crate::components::patches::Patches;
use crate::components::static_pods;
use crate::config::release::Version;
use crate::config::{Addon, ImageName, InitConfig};
use crate::node::bundle::ImageUse;

/// For one version, with what the patches change or add.
pub fn images(
    config: &InitConfig,
    patches: &Patches,
    version: &Version,
) -> Result<Vec<(ImageName, ImageUse)>> {
    let config = InitConfig { cluster: config.cluster.upgraded_to(version), ..config.clone() };
    let cluster = &config.cluster;
    let pods = static_pods::render_all(cluster, &Default::default(), patches)?;
    let mut control_plane = images::of(pods.iter().map(|(_, pod)| pod));
    let mut every_node = vec![cluster.pause_image()];
    if cluster.lists(&Addon::CoreDns) {
        every_node.extend(images::of(coredns::objects(cluster, patches)?.iter()));
    }
    if cluster.lists(&Addon::KubeProxy) {
        every_node.extend(images::of(kube_proxy::objects(&config, patches)?.iter()));
    }
    // Preflight asks for these, even where a patch has put others in their place.
    control_plane.extend(cluster.images());
    let mut needs: Vec<(ImageName, _)> = Vec::new();
    for (names, used_by) in
        [(every_node, ImageUse::EveryNode), (control_plane, ImageUse::ControlPlane)]
    {
        for name in names {
            let name = name.parse()?;
            if needs.iter().all(|(known, _)| *known != name) {
                needs.push((name, used_by));
            }
        }
    }
    Ok(needs)
}

/// Only an upgrade to `version` from an older etcd needs this one.
pub fn intermediate_etcd(config: &InitConfig, version: &Version) -> Option<ImageName> {
    let cluster = config.cluster.upgraded_to(version);
    cluster.etcd.local()?;
    etcd_rules::intermediate_image(&cluster.etcd_image())?.parse().ok()
}
