//! A control-plane node's certificates, keys and kubeconfigs, under kubeadm's names.

mod ca;
mod catalog;
mod certificate;
mod expiry;
mod files;
mod inventory;
mod key;
mod key_pool;
mod kubeconfigs;
mod names;
mod organizations;
mod profile;
mod renewal;
mod requests;
#[cfg(test)]
mod tests;
mod users;

pub use catalog::{Authority, KubeconfigFile, Leaf};
pub use certificate::Certificate;
pub use expiry::Expiry;
pub use key_pool::KeyPool;
pub use names::NameChange;
pub use renewal::{Renewable, Renewal};
pub use users::Proof;

use crate::config::ClusterConfiguration;
use crate::host::Host;

/// Brings the node's files to what the configuration asks for, keeping those that are right.
pub struct Pki<'a> {
    host: &'a Host,
    cluster: &'a ClusterConfiguration,
    keys: &'a KeyPool,
}

impl<'a> Pki<'a> {
    pub fn new(host: &'a Host, cluster: &'a ClusterConfiguration, keys: &'a KeyPool) -> Self {
        Self { host, cluster, keys }
    }
}
