//! The certificates and keys that all control-plane nodes have in common, and the encrypted
//! Secret that carries them to a joining one.

mod cipher;
mod upload;

use std::path::PathBuf;

pub use cipher::{generate_key, open, seal};
pub use upload::{download, is_current, upload, withdraw};

use crate::config::ClusterConfiguration;
use crate::io::host::FileMode;
use crate::pki::Authority;

pub const UPLOAD_COMMAND: &str = "kubestrap init phase upload-certs --upload-certs";

#[derive(Clone, Debug)]
pub struct SharedFile {
    /// Its key in the Secret.
    name: String,
    pub path: PathBuf,
    pub file_mode: FileMode,
    /// A CA's key is not, since the CA may be external.
    pub is_required: bool,
}

/// Each key comes before its certificate, so that a CA never looks external while they are written.
pub fn files(cluster: &ClusterConfiguration) -> Vec<SharedFile> {
    let file = |name: &str, path: PathBuf, is_required| {
        let is_public = name.ends_with(".crt");
        let file_mode = if is_public { FileMode::Public } else { FileMode::Private };
        SharedFile { name: name.to_owned(), path, file_mode, is_required }
    };
    let directory = &cluster.certificates_dir;
    let mut files =
        Vec::from(["sa.key", "sa.pub"].map(|name| file(name, directory.join(name), true)));
    for authority in Authority::ALL.into_iter().filter(|authority| authority.is_used_by(cluster)) {
        let (name, paths) = (authority.name(), authority.paths(directory));
        files.push(file(&format!("{name}.key"), paths.key, false));
        files.push(file(&format!("{name}.crt"), paths.certificate, true));
    }
    if cluster.has_managed_encryption() {
        files.push(file(ENCRYPTION_NAME, cluster.encryption_file(), true));
    }
    if let Some(etcd) = cluster.etcd.external() {
        let paths = [&etcd.key_file, &etcd.cert_file, &etcd.ca_file];
        for (name, path) in EXTERNAL_ETCD_NAMES.into_iter().zip(paths) {
            files.extend(path.clone().map(|path| file(name, path, true)));
        }
    }
    files
}

/// The one file that is not PEM. kubeadm passes over it.
const ENCRYPTION_NAME: &str = ClusterConfiguration::ENCRYPTION_FILE;
const EXTERNAL_ETCD_NAMES: [&str; 3] =
    ["external-etcd.key", "external-etcd.crt", "external-etcd-ca.crt"];
