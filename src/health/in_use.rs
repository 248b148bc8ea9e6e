//! Whether a component still runs with a file that has been replaced since it started.

use std::path::PathBuf;

use crate::host::{Host, paths};
use crate::node;
use crate::pki::Renewable;
use crate::static_pods::Component;

pub struct Outdated {
    pub message: String,
    pub next_step: String,
}

/// `None` if it does not run, or the runtime cannot be asked.
pub async fn started_before(host: &Host, component: Component, files: &[PathBuf]) -> Option<bool> {
    let runtime = host.runtime(&node::cri_socket(host).ok()?).await.ok()?;
    let started = runtime.running_containers(component.name()).await.ok()?.first()?.created;
    Some(files.iter().filter_map(|file| host.replaced(file)).any(|replaced| replaced > started))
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
