//! Whether the places that we are about to fill belong to nobody else.

use std::path::Path;

use super::finding::{Finding, name_for_path};
use crate::config::ExternalEtcd;
use crate::io::host::{Host, is_kept_data};

const RESET: &str = "run `kubestrap reset` if this node is to leave the cluster it was in";

pub fn file_available(host: &Host, path: &Path) -> Option<Finding> {
    let message = format!("{} already exists", path.display());
    host.exists(path)
        .then(|| Finding::failure(name_for_path("FileAvailable", path), message).next_step(RESET))
}

pub fn etcd_directory_available(host: &Host, directory: &Path) -> Option<Finding> {
    let name = name_for_path("DirAvailable", directory);
    match host.list(directory) {
        Err(error) => Some(Finding::of_error(name, &error)),
        Ok(entries) if entries.iter().any(|entry| entry.ends_with("member")) => {
            let directory = directory.display();
            let message = format!("{directory} is not empty and may hold a cluster's data");
            let step = format!("move it aside, or {RESET}");
            Some(Finding::failure(name, message).next_step(step))
        }
        Ok(entries) => {
            // On a file system of its own, it comes with the one, and is the only place for the other.
            let is_expected = |entry: &Path| entry.ends_with("lost+found") || is_kept_data(entry);
            let foreign = entries.iter().find(|entry| !is_expected(entry))?.display();
            let message = format!("{} is not empty", directory.display());
            let step = format!("move {foreign} elsewhere");
            Some(Finding::failure(name, message).next_step(step))
        }
    }
}

/// An existing CA file may stay if it trusts nothing that the cluster does not, and the reverse.
pub fn same_ca(host: &Host, path: &Path, cluster_ca: &[u8]) -> Option<Finding> {
    let name = name_for_path("FileAvailable", path);
    let found = match host.read(path) {
        Ok(found) => certificates(&found?),
        Err(error) => return Some(Finding::of_error(name, &error)),
    };
    let fault = if found.is_empty() {
        "holds no certificate"
    } else if found != certificates(cluster_ca) {
        "is not the CA of the cluster being joined"
    } else {
        return None;
    };
    let message = format!("{} {fault}", path.display());
    Some(Finding::failure(name, message).next_step(format!("remove it, or {RESET}")))
}

fn certificates(text: &[u8]) -> std::collections::BTreeSet<Vec<u8>> {
    let blocks = pem::parse_many(text).unwrap_or_default().into_iter();
    blocks.filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect()
}

pub fn external_etcd_files(host: &Host, etcd: &ExternalEtcd) -> Vec<Finding> {
    let files =
        [("caFile", &etcd.ca_file), ("certFile", &etcd.cert_file), ("keyFile", &etcd.key_file)];
    let check = |(field, path): (&str, &Option<std::path::PathBuf>)| {
        let path = path.as_ref().filter(|path| !host.exists(path))?.display();
        let message = format!("{path} does not exist");
        let step = format!("copy it here, or correct etcd.external.{field}");
        Some(Finding::failure("ExternalEtcdClientCertificates", message).next_step(step))
    };
    files.into_iter().filter_map(check).collect()
}
