//! Whether a component still runs with a file that has been replaced since it started.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use crate::components::static_pods::{self, Component};
use crate::io::host::{Host, paths};
use crate::node;
use crate::pki::Renewable;

pub struct Outdated {
    pub message: String,
    pub next_step: String,
}

/// `None` if it does not run, or the runtime cannot be asked.
pub async fn started_before(host: &Host, component: Component, files: &[PathBuf]) -> Option<bool> {
    let started = start_of(host, component).await?;
    Some(files.iter().filter_map(|file| host.replaced(file)).any(|replaced| replaced > started))
}

async fn start_of(host: &Host, component: Component) -> Option<Timestamp> {
    let runtime = host.runtime(&node::cri_socket(host).ok()?).await.ok()?;
    Some(runtime.running_containers(component.name()).await.ok()?.first()?.created)
}

/// A file of settings, such as an audit policy, that has changed since the component read it.
pub async fn changed_setting_file(
    host: &Host,
    component: Component,
    manifest: &Value,
) -> Option<PathBuf> {
    let files = static_pods::files_read_at_start(manifest);
    if files.is_empty() {
        return None;
    }
    let started = start_of(host, component).await?;
    // A time still to come is a wrong clock's, and no restart would get past it.
    let is_since = |time| started < time && time <= Timestamp::now();
    files.into_iter().find(|file| host.changed(file).is_some_and(is_since))
}

/// The API server and etcd read new certificates by themselves. These two never do.
pub async fn with_replaced_kubeconfig(host: &Host) -> Option<Outdated> {
    let mut names = Vec::new();
    for component in [Component::ControllerManager, Component::Scheduler] {
        let files = Renewable::of(component)[0].files(paths::PKI, paths::KUBERNETES);
        if host.exists(component.manifest_path())
            && started_before(host, component, &files).await == Some(true)
        {
            names.push(component.name());
        }
    }
    (!names.is_empty()).then(|| Outdated {
        message: format!(
            "these still use the certificate that their kubeconfig had when they started, whose end is unknown: {}",
            names.join(", ")
        ),
        next_step: format!("run `kubestrap restart {}`", names.join(" ")),
    })
}
