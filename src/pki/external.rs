//! Checking the certificates that an operator's CA has signed, before anything depends on them.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::ca::Ca;
use super::files::{key_in, unusable};
use super::profile::Profile;
use super::{Certificate, Pki, Renewable};
use crate::config::ApiEndpoint;

impl Pki<'_> {
    /// What is wrong with each certificate of an external CA that this node has. `read` gives a
    /// CA's file, which may be yet to arrive.
    pub fn external_faults(
        &self,
        kubeconfig_directory: &Path,
        node: &str,
        local: &ApiEndpoint,
        read: impl Fn(&Path) -> Option<Vec<u8>>,
    ) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        for authority in self.authorities() {
            let paths = authority.paths(self.directory());
            let (Some(pem), None) = (read(&paths.certificate), read(&paths.key)) else { continue };
            let ca = Ca::new(paths.certificate, pem, None, Timestamp::now())?;
            for what in Renewable::all_and_the_kubelets().filter(|it| it.authority() == authority) {
                let wanted = what.profile(self.cluster, node, local);
                faults.extend(self.fault_under(&ca, what, kubeconfig_directory, &wanted)?);
            }
        }
        Ok(faults)
    }

    /// For one that takes the place of a certificate in use.
    pub fn fault_of_replacement(
        &self,
        what: Renewable,
        kubeconfig_directory: &Path,
        node: &str,
        local: &ApiEndpoint,
    ) -> Result<Option<String>> {
        // The node's name is read from kubelet.conf, which may now be another node's.
        let in_use =
            self.kubelets_own_copy(kubeconfig_directory)?.filter(|_| what == Renewable::KUBELET);
        let wanted =
            in_use.map_or_else(|| what.profile(self.cluster, node, local), |it| it.profile);
        self.fault_under(&self.authority(what.authority())?, what, kubeconfig_directory, &wanted)
    }

    fn fault_under(
        &self,
        ca: &Ca,
        what: Renewable,
        directory: &Path,
        wanted: &Profile,
    ) -> Result<Option<String>> {
        let files = what.files(self.directory(), directory);
        let file = &files[0];
        let (pem, key) = match what {
            Renewable::Leaf(_) => (self.host.read(file)?, self.host.read(&files[1])?),
            Renewable::Kubeconfig(_) => {
                let Some(kubeconfig) = self.host.kubeconfig(file)? else { return Ok(None) };
                let pem = kubeconfig.client_certificate()?.unwrap_or_default();
                (Some(pem), kubeconfig.client_key()?)
            }
        };
        let Some(pem) = pem else { return Ok(None) };
        let key = key_in(file, key)?;
        let fault = match Certificate::parse_bundle(&pem) {
            Err(_) => Some("holds no certificate".to_owned()),
            Ok(chain) => match ca.path_from(&chain) {
                None => Some("is signed by another CA".to_owned()),
                Some(path) => unusable(&path, key.as_ref())
                    .or_else(|| chain[0].profile.shortfall(&essentials(wanted, &chain[0].profile))),
            },
        };
        let (file, signer) = (file.display(), ca.path.display());
        Ok(fault.map(|fault| format!("{file} {fault}; have the CA {signer} sign it")))
    }
}

/// An operator's CA may have its own rules for subjects. Only Kubernetes' own users must keep theirs.
fn essentials(wanted: &Profile, given: &Profile) -> Profile {
    if wanted.common_name.starts_with("system:") {
        return wanted.clone();
    }
    Profile { common_name: given.common_name.clone(), organizations: Vec::new(), ..wanted.clone() }
}
