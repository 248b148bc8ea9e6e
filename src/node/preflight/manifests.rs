//! Whether a static Pod can start with its flags, and sees the files that it needs.

use serde_json::Value;

use super::{Checks, Finding};
use crate::components::static_pods::{self, Component};

impl Checks<'_> {
    /// What a static Pod mounts, and the kubelet will not create.
    pub fn mounts(&mut self, manifest: &Value) {
        for volume in manifest["spec"]["volumes"].as_array().into_iter().flatten() {
            let Some(path) = volume["hostPath"]["path"].as_str() else { continue };
            let kind = volume["hostPath"]["type"].as_str().unwrap_or_default();
            let is_required = !kind.is_empty() && !kind.ends_with("OrCreate");
            if is_required && !self.host.exists(path) {
                let message = format!("{path} is to be mounted, and does not exist");
                self.fail("ExtraVolumes", message, "put it on this node");
            }
        }
    }

    pub fn flags(&mut self, manifest: &Value) {
        self.files_of_flags(manifest);
        if manifest["metadata"]["name"] == Component::Etcd.name()
            && let Err(failure) = static_pods::check_etcd_flags(manifest)
        {
            self.add([Finding::of_error("EtcdFlags", &failure.into())]);
        }
    }

    /// A component reads and writes inside its container, whatever is on the host.
    fn files_of_flags(&mut self, manifest: &Value) {
        let mut manifest = manifest.clone();
        static_pods::mount_audit_log(&mut manifest);
        let component = manifest["metadata"]["name"].as_str().unwrap_or_default();
        for (flag, path) in static_pods::files_of_flags(&manifest) {
            if static_pods::is_mounted(&manifest, path) {
                continue;
            }
            let fix = match flag {
                static_pods::AUDIT_LOG_FLAG => {
                    "put the log under /var/log, where it gets one".to_owned()
                }
                _ => format!(
                    "add to its extraVolumes: {{name: {flag}, hostPath: {path:?}, mountPath: {path:?}, pathType: File}}"
                ),
            };
            let message = format!("{component} has --{flag}={path}, which no volume covers");
            self.fail("ExtraVolumes", message, fix);
        }
    }
}
