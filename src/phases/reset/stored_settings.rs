//! What reset's configuration takes from the node's files.

use anyhow::Result;

use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::{Kind, Sources};
use crate::io::host::Host;
use crate::node::record::Record;
use crate::node::settings;

pub fn add(host: &Host, sources: &mut Sources) -> Result<()> {
    // A node is often reset because its files are broken, and that must not stand in the way.
    if let Some(socket) = kubelet::stored_node(host).ok().and_then(|node| node.cri_socket) {
        sources.fallback(Kind::Reset, "criSocket", socket.to_string());
    }
    if let Some(directory) = certificates_directory(host) {
        sources.fallback(Kind::Reset, "certificatesDir", directory);
    }
    settings::detect_cri_socket(sources, host, Kind::Reset, "criSocket")
}

/// The directory that this node's API server uses. The record outlives the manifest in a killed reset.
fn certificates_directory(host: &Host) -> Option<String> {
    let recorded = || Record::load(host).ok()?.manifests.remove(Component::ApiServer.name());
    let manifest =
        static_pods::read(host, Component::ApiServer).ok().flatten().or_else(recorded)?;
    Some(static_pods::certificates_directory(&manifest)?.display().to_string())
}
