//! Whether a component would start again from the files that are there now. It has read them long ago.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::components::{kubelet, static_pods};
use crate::io::host::{Host, paths};
use crate::io::tls;

pub const PUT_BACK: &str =
    "put the right file back, from a backup in /etc/kubernetes/tmp, an archive or another node";
const NEVER_EMPTY: [&str; 4] = ["conf", "crt", "key", "pub"];

/// The files on the host that a static Pod reads.
pub fn inputs_of(manifest: &Value) -> Vec<PathBuf> {
    let named = static_pods::files_of_flags(manifest).into_iter();
    let inputs = named.filter(|(flag, _)| *flag != static_pods::AUDIT_LOG_FLAG);
    let mut files: Vec<_> =
        inputs.filter_map(|(_, path)| static_pods::path_on_host(manifest, path)).collect();
    files.extend(static_pods::files_read_at_start(manifest));
    files
}

pub fn inputs_of_kubelet(host: &Host) -> Result<Vec<PathBuf>> {
    let ca = kubelet::client_ca_file(&kubelet::live_document(host)?).to_owned();
    Ok(vec![paths::KUBELET_CONFIG.into(), paths::KUBELET_KUBECONFIG.into(), ca])
}

/// The first of one component's `files` that it could not use, and why.
pub fn unusable_input(host: &Host, files: &[PathBuf]) -> Option<String> {
    let fault = |file: &Path| {
        let ending = file.extension().and_then(|it| it.to_str()).unwrap_or_default();
        let certificate = file.with_extension("crt");
        if !host.exists(file) {
            Some("is missing".to_owned())
        } else if NEVER_EMPTY.contains(&ending) && host.read(file).ok()??.trim_ascii().is_empty() {
            Some("is empty".to_owned())
        } else if static_pods::is_document(file) {
            syntax_error(&host.read(file).ok()??)
        } else if ending == "key" && files.contains(&certificate) {
            tls::are_mismatched(&host.read(&certificate).ok()??, &host.read(file).ok()??)
                .then(|| format!("is not the key of {}", certificate.display()))
        } else {
            None
        }
    };
    files.iter().find_map(|file| Some(format!("{} {}", file.display(), fault(file)?)))
}

/// Kubernetes takes a repeated key in some of these files, so only the syntax counts.
fn syntax_error(bytes: &[u8]) -> Option<String> {
    serde_json::from_slice::<IgnoredAny>(bytes).err()?;
    let error =
        IgnoredAny::deserialize(serde_yaml::Deserializer::from_slice(bytes).next()?).err()?;
    Some(format!("is not valid YAML on line {}", error.location()?.line()))
}
