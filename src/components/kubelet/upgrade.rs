//! Readying the kubelet's files for a new version. The old kubelet may restart at any moment, so
//! each state on the way has to suit it too.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::Baseline;
use super::defaults::SOCKET_FIELD;
use super::flags_file::{self, PAUSE_FLAG, SOCKET_FLAG};
use super::node_files::{
    FILES, RENDERED_DOCUMENT, Resolver, Written, local_document, read_document, read_flags,
};
use crate::components::patches::Patches;
use crate::config::release::FeatureGate;
use crate::config::{ApiEndpoint, Arg, ClusterConfiguration, yaml};
use crate::io::host::{FileMode, Host, paths};

/// What a kubelet uses when nothing names a socket.
const KUBELETS_OWN_SOCKET: &str = "unix:///run/containerd/containerd.sock";

pub struct FileUpgrade<'a> {
    pub target: &'a ClusterConfiguration,
    pub patches: &'a Patches,
    pub baseline: &'a Baseline,
    /// If a file changes, the old ones are saved here.
    pub backup_directory: &'a Path,
}

impl FileUpgrade<'_> {
    /// Also returns the runtime's socket. The kubelet is not restarted: it reads the files when its
    /// package is upgraded. `annotated` is the socket that the Node names.
    pub async fn write(
        &self,
        host: &Host,
        cluster_wide: &Map<String, Value>,
        annotated: Option<&str>,
    ) -> Result<(Written, String)> {
        let Self { target, patches, baseline, backup_directory } = self;
        let old_flags = read_flags(host)?;
        let old_document = read_document(host, paths::KUBELET_CONFIG)?;
        let mut instance = read_document(host, paths::KUBELET_INSTANCE_CONFIG)?;
        let in_files = [&instance, &old_document].map(|document| document[SOCKET_FIELD].as_str());
        let named = [old_flags.get(SOCKET_FLAG), in_files[0], in_files[1], annotated];
        let socket = named.into_iter().flatten().find(|socket| !socket.is_empty());
        let socket = socket.unwrap_or(KUBELETS_OWN_SOCKET).to_owned();
        let socket_is_local = target.feature_enabled(FeatureGate::NodeLocalCriSocket);

        let resolver = Resolver::of(host, cluster_wide).await?;
        let rendered = local_document(cluster_wide, target, &socket, resolver, patches)?;
        let (document, edits) = baseline.carry(&old_document, &rendered);
        edits.accept(host.events())?;
        let flags = next_flags(&old_flags.0, target, &socket);

        // Whichever file takes over the socket is written before the one that gives it up.
        let mut files = Vec::new();
        if socket_is_local && instance[SOCKET_FIELD] != socket {
            instance[SOCKET_FIELD] = socket.as_str().into();
            files.push((paths::KUBELET_INSTANCE_CONFIG, yaml::to_string(&instance)?));
        }
        if document != old_document {
            files.push((paths::KUBELET_CONFIG, yaml::to_string(&document)?));
        }
        if flags != old_flags.0 {
            let text = host.read_text(paths::KUBELET_FLAGS)?.unwrap_or_default();
            let place = if socket_is_local { files.len() } else { 0 };
            files.insert(place, (paths::KUBELET_FLAGS, flags_file::replace(&text, &flags)?));
        }
        if !files.is_empty() {
            back_up(host, backup_directory)?;
        }
        for (path, content) in &files {
            host.write(path, content, FileMode::Public)?;
        }
        let rendered = [(RENDERED_DOCUMENT.to_owned(), rendered)].into();
        Ok((Written { has_changed: !files.is_empty(), rendered }, socket))
    }
}

/// Has a control plane's kubelet use its own node's API server from its next start, which is never
/// the older one. A server other than the shared endpoint is the operator's choice, and stays.
pub fn point_at_local_api_server(
    host: &Host,
    target: &ClusterConfiguration,
    local: &ApiEndpoint,
) -> Result<bool> {
    let Some(mut kubeconfig) = host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG)? else {
        return Ok(false);
    };
    let (shared, own) = (target.endpoint(local).url(), local.endpoint().url());
    let is_wanted = target.feature_enabled(FeatureGate::ControlPlaneKubeletLocalMode);
    if !is_wanted || shared == own || kubeconfig.server()? != shared {
        return Ok(false);
    }
    kubeconfig.set_server(&own);
    host.write(paths::KUBELET_KUBECONFIG, kubeconfig.to_yaml()?, FileMode::Private)
}

fn next_flags(old: &[Arg], target: &ClusterConfiguration, socket: &str) -> Vec<Arg> {
    let socket_is_local = target.feature_enabled(FeatureGate::NodeLocalCriSocket);
    let mut flags = old.to_vec();
    flags.retain(|flag| match flag.name.as_str() {
        SOCKET_FLAG => !socket_is_local,
        PAUSE_FLAG => target.release().pod_infra_container_image,
        _ => true,
    });
    if !socket_is_local && !flags.iter().any(|flag| flag.name == SOCKET_FLAG) {
        flags.insert(0, Arg::new(SOCKET_FLAG, socket));
    }
    flags
}

fn back_up(host: &Host, directory: &Path) -> Result<()> {
    for path in FILES {
        let copy = directory.join(Path::new(path).file_name().context("a file has a name")?);
        // A copy from an interrupted run is the older one.
        if let Some(content) = host.read(path)?.filter(|_| !host.exists(&copy)) {
            host.write(copy, content, FileMode::Private)?;
        }
    }
    Ok(())
}
