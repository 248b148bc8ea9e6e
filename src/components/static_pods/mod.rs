//! The control plane's four static Pods, rendered as kubeadm of the same minor renders them.

mod api_server;
mod controller_manager;
mod etcd;
mod etcd_flags;
mod facts;
mod flag_files;
mod pod;
mod probes;
mod scheduler;
#[cfg(test)]
mod tests;
mod volumes;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use api_server::ENDPOINT_ANNOTATION;
pub use etcd::{CLIENT_URLS_ANNOTATION, client_url, data_directory, peer_url};
pub use etcd_flags::check_etcd_flags;
pub use facts::{NodeFacts, OPTIONAL_CA_DIRECTORIES};
pub use flag_files::{
    AUDIT_LOG_FLAG, audit_log_volume, files_of_flags, files_read_at_start, is_document, is_mounted,
    mount_audit_log,
};
pub use probes::{health_url, time_to_start};

use crate::components::patches::{Patches, Target};
pub use crate::config::ENCRYPTION_FLAG;
use crate::config::release::Version;
use crate::config::yaml::{self, Limits};
use crate::config::{ClusterConfiguration, Timeouts};
use crate::io::host::{FileMode, Host, paths};

/// Put on a manifest only to make the kubelet restart its Pod.
pub const HANDOVER_ANNOTATION: &str = "kubestrap.io/handover";
/// On the Pod that stands for a static one in the API.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{}", self.name())]
pub enum Component {
    #[serde(rename = "etcd")]
    Etcd,
    #[serde(rename = "kube-apiserver")]
    ApiServer,
    #[serde(rename = "kube-controller-manager")]
    ControllerManager,
    #[serde(rename = "kube-scheduler")]
    Scheduler,
}

impl Component {
    /// Each needs those before it.
    pub const ALL: [Self; 4] =
        [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    /// Those without which it cannot be healthy.
    pub fn dependencies(self) -> &'static [Self] {
        match self {
            Self::Etcd => &[],
            Self::ApiServer => &[Self::Etcd],
            _ => &[Self::Etcd, Self::ApiServer],
        }
    }

    /// The name of its Pod, its container and its program.
    pub fn name(self) -> &'static str {
        self.patch_target().name()
    }

    pub fn manifest_path(self) -> PathBuf {
        Path::new(paths::MANIFESTS).join(format!("{self}.yaml"))
    }

    fn patch_target(self) -> Target {
        match self {
            Self::Etcd => Target::Etcd,
            Self::ApiServer => Target::ApiServer,
            Self::ControllerManager => Target::ControllerManager,
            Self::Scheduler => Target::Scheduler,
        }
    }
}

/// A control-plane node stays one while some of its manifests are missing. etcd's alone may be an
/// operator's own.
pub fn has_any_kubernetes_manifest(host: &Host) -> bool {
    Component::ALL[1..].iter().any(|it| host.exists(it.manifest_path()))
}

/// A tree, not a `Pod`, because patches may add fields newer than our Kubernetes types.
pub fn render(
    component: Component,
    config: &ClusterConfiguration,
    node: &NodeFacts,
    patches: &Patches,
) -> Result<Value> {
    let blueprint = match (component, config.etcd.local()) {
        (Component::Etcd, Some(local)) => etcd::blueprint(config, local, node),
        (Component::Etcd, None) => bail!("etcd is external, so it has no static Pod"),
        (Component::ApiServer, _) => api_server::blueprint(config, node),
        (Component::ControllerManager, _) => controller_manager::blueprint(config, node),
        (Component::Scheduler, _) => scheduler::blueprint(config, node),
    };
    let time_to_start =
        node.time_to_start.unwrap_or(Timeouts::default().control_plane_component_health_check);
    let pod = blueprint.pod(component, &config.kubernetes_version, time_to_start)?;
    let mut manifest = serde_json::to_value(pod)?;
    patches.apply(component.patch_target(), &mut manifest)?;
    Ok(manifest)
}

/// The manifest of every component that this cluster runs on its control-plane nodes, in order.
pub fn render_all(
    config: &ClusterConfiguration,
    node: &NodeFacts,
    patches: &Patches,
) -> Result<Vec<(Component, Value)>> {
    let runs_here =
        |component: &Component| *component != Component::Etcd || config.etcd.local().is_some();
    let rendered = |component| Ok((component, render(component, config, node, patches)?));
    Component::ALL.into_iter().filter(runs_here).map(rendered).collect()
}

/// Returns whether the manifest changed, which makes the kubelet restart the component.
pub fn write(host: &Host, component: Component, manifest: &Value) -> Result<bool> {
    // Left to the kubelet, the directory would be readable by everyone.
    if let Some(data) = etcd::data_directory(manifest) {
        host.create_directory(data, FileMode::Private)?;
    }
    host.create_directory(paths::MANIFESTS, FileMode::Private)?;
    host.write(component.manifest_path(), yaml::to_string(manifest)?, FileMode::Private)
}

/// The kubelet takes the result for another Pod.
pub fn mark_for_restart(manifest: &mut Value) {
    manifest["metadata"]["annotations"][HANDOVER_ANNOTATION] =
        jiff::Timestamp::now().to_string().into();
}

pub fn read(host: &Host, component: Component) -> Result<Option<Value>> {
    let path = component.manifest_path();
    let Some(bytes) = host.read(&path)? else { return Ok(None) };
    let manifest = parse(&path, &bytes)?;
    host.events().learn_secrets(&manifest);
    Ok(Some(manifest))
}

pub fn parse(path: &Path, bytes: &[u8]) -> Result<Value> {
    let name = path.display().to_string();
    let documents = yaml::documents(&name, bytes, Limits::CONFIGURATION)?;
    let pod = documents.into_iter().find(|document| document["kind"] == "Pod");
    pod.with_context(|| format!("{name} holds no Pod"))
}

/// The component's own container; a patch may have put others before it.
pub fn main_container(manifest: &Value) -> Option<&Value> {
    let containers = manifest["spec"]["containers"].as_array()?;
    let name = &manifest["metadata"]["labels"]["component"];
    containers.iter().find(|container| container["name"] == *name).or(containers.first())
}

/// The value that the component is started with for `--name`. Of several, the last counts.
pub fn flag_value<'a>(manifest: &'a Value, name: &str) -> Option<&'a str> {
    let prefix = format!("--{name}=");
    command_line(manifest).rev().find_map(|word| word.strip_prefix(&prefix))
}

/// Gives the component this flag, in place of any of that name.
pub fn set_flag(manifest: &mut Value, name: &str, value: &str) {
    let (prefix, mut is_set) = (format!("--{name}="), false);
    let Some(container) = main_container_mut(manifest) else { return };
    for list in ["command", "args"] {
        let words = container.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for word in words.filter(|it| it.as_str().is_some_and(|it| it.starts_with(&prefix))) {
            (*word, is_set) = (format!("{prefix}{value}").into(), true);
        }
    }
    if let Some(command) = container["command"].as_array_mut().filter(|_| !is_set) {
        command.push(format!("{prefix}{value}").into());
    }
}

/// The words that the component is started with.
pub fn command_line(manifest: &Value) -> impl DoubleEndedIterator<Item = &str> {
    let container = main_container(manifest).unwrap_or(&Value::Null);
    let lists = ["command", "args"].into_iter().filter_map(|list| container[list].as_array());
    lists.flatten().filter_map(Value::as_str)
}

fn volume_mounts(manifest: &Value) -> impl Iterator<Item = &Value> {
    main_container(manifest).and_then(|it| it["volumeMounts"].as_array()).into_iter().flatten()
}

/// The place on the host that the manifest's volume of this name shows.
pub fn host_path<'a>(manifest: &'a Value, volume: &str) -> Option<&'a Path> {
    let volume = manifest["spec"]["volumes"].as_array()?.iter().find(|it| it["name"] == volume)?;
    volume["hostPath"]["path"].as_str().map(Path::new)
}

/// Where on the host the file is that the component sees at `inside`.
pub fn path_on_host(manifest: &Value, inside: &str) -> Option<PathBuf> {
    let through = |mount: &Value| {
        let rest = Path::new(inside).strip_prefix(mount["mountPath"].as_str()?).ok()?;
        Some((rest.components().count(), host_path(manifest, mount["name"].as_str()?)?.join(rest)))
    };
    let (_, path) = volume_mounts(manifest).filter_map(through).min()?;
    Some(path.components().collect())
}

pub fn image(manifest: &Value) -> Option<&str> {
    main_container(manifest)?["image"].as_str()
}

pub fn image_version(manifest: &Value) -> Option<Version> {
    Version::of_image(image(manifest)?)
}

/// The image of the same repository with another tag, and no digest.
pub fn with_tag(image: &str, tag: &str) -> String {
    let tagged = image.split('@').next().unwrap_or(image);
    format!("{}:{tag}", tagged.rsplit_once(':').map_or(tagged, |(name, _)| name))
}

pub fn with_image(manifest: &Value, image: &str) -> Value {
    let mut changed = manifest.clone();
    if let Some(container) = main_container_mut(&mut changed) {
        container["image"] = image.into();
    }
    changed
}

fn main_container_mut(manifest: &mut Value) -> Option<&mut Value> {
    let name = main_container(manifest)?["name"].clone();
    manifest["spec"]["containers"].as_array_mut()?.iter_mut().find(|it| it["name"] == name)
}

/// Where on the host the API server of this manifest has its encryption keys.
pub fn encryption_config(manifest: &Value) -> Option<PathBuf> {
    path_on_host(manifest, flag_value(manifest, ENCRYPTION_FLAG)?)
}

/// The directory of certificates that the API server of this manifest uses.
pub fn certificates_directory(manifest: &Value) -> Option<&Path> {
    host_path(manifest, "k8s-certs")
}

/// Whether the API server of this manifest keeps its data in an etcd on loopback.
pub fn uses_local_etcd(manifest: &Value) -> bool {
    let servers = flag_value(manifest, "etcd-servers").unwrap_or_default();
    ["https://127.0.0.1:", "https://[::1]:"].iter().any(|start| servers.starts_with(start))
        && !servers.contains(',')
}

fn certificate_path(config: &ClusterConfiguration, file: &str) -> String {
    config.certificates_dir.join(file).display().to_string()
}
