//! A control-plane node's certificates, keys and kubeconfigs, under kubeadm's names.

mod bundle;
mod ca;
mod catalog;
mod certificate;
mod expiry;
mod external;
mod files;
mod inventory;
mod key;
mod key_pool;
mod kubeconfigs;
mod kubelet_requests;
mod kubelets;
mod names;
mod organizations;
mod profile;
mod renewal;
mod requests;
mod rotation;
#[cfg(test)]
mod tests;

pub use bundle::{Succession, Trusted};
pub use catalog::{Authority, KubeconfigFile, Leaf};
pub use certificate::Certificate;
pub use expiry::{Expiry, NOTICE_DAYS};
pub use key_pool::KeyPool;
pub use kubeconfigs::Proof;
pub use kubelet_requests::{RequestedNames, kubelet_client_request, kubelet_serving_request};
pub use names::NameChange;
pub use profile::AltName;
pub use renewal::{Renewable, Renewal};
pub use requests::Requester;
pub use rotation::{Signer, key_id, probe_identity};

use crate::config::ClusterConfiguration;
use crate::io::host::Host;

/// Brings the node's files to what the configuration asks for, keeping those that are right.
pub struct Pki<'a> {
    host: &'a Host,
    cluster: &'a ClusterConfiguration,
    keys: &'a KeyPool,
    follows_old_certificates: bool,
}

impl<'a> Pki<'a> {
    pub fn new(host: &'a Host, cluster: &'a ClusterConfiguration, keys: &'a KeyPool) -> Self {
        Self { host, cluster, keys, follows_old_certificates: false }
    }

    /// For a cluster whose settings are unknown: a renewal keeps the kind of key and the validity.
    pub fn following_old_certificates(self, follows_old_certificates: bool) -> Self {
        Self { follows_old_certificates, ..self }
    }
}
