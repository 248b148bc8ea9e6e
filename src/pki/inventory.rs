//! What a node has, and what it still lacks.

use std::path::{Path, PathBuf};

use super::files::SERVICE_ACCOUNT_KEY;
use super::{Authority, KubeconfigFile, Leaf, Pki, Renewable};

impl Pki<'_> {
    /// Whether the CA's certificate is here without its key.
    pub fn is_external(&self, authority: Authority) -> bool {
        let paths = authority.paths(self.directory());
        self.host.exists(paths.certificate) && !self.host.exists(paths.key)
    }

    /// Every file that only an external CA can provide and that is not there.
    pub fn missing_external_files(
        &self,
        kubeconfigs: &[KubeconfigFile],
        directory: impl AsRef<Path>,
    ) -> Vec<PathBuf> {
        self.missing_external_files_given(kubeconfigs, directory, |path| self.host.exists(path))
    }

    /// The same for a node that is yet to receive some files.
    pub fn missing_external_files_given(
        &self,
        kubeconfigs: &[KubeconfigFile],
        directory: impl AsRef<Path>,
        has: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let is_external = |authority: &Authority| {
            let paths = authority.paths(self.directory());
            has(&paths.certificate) && !has(&paths.key)
        };
        let mut needed = Vec::new();
        for authority in self.authorities().filter(is_external) {
            let leaves = authority.leaves().map(|leaf| leaf.paths(self.directory()));
            needed.extend(leaves.flat_map(|paths| [paths.certificate, paths.key]));
            if authority == Authority::Cluster {
                needed.extend(kubeconfigs.iter().map(|file| file.path(&directory)));
            }
        }
        needed.retain(|path| !has(path));
        needed
    }

    /// How many keys the certificates and these kubeconfigs will take from the pool.
    pub fn keys_lacking(
        &self,
        kubeconfigs: &[KubeconfigFile],
        directory: impl AsRef<Path>,
    ) -> usize {
        let mut needed = vec![self.directory().join(SERVICE_ACCOUNT_KEY)];
        for authority in self.authorities().filter(|authority| !self.is_external(*authority)) {
            needed.push(authority.paths(self.directory()).key);
            needed.extend(authority.leaves().map(|leaf| leaf.paths(self.directory()).key));
            if authority == Authority::Cluster {
                needed.extend(kubeconfigs.iter().map(|file| file.path(&directory)));
            }
        }
        needed.iter().filter(|path| !self.host.exists(path)).count()
    }

    /// The files of each certificate that can be read, and whose key is beside it.
    pub fn intact_credentials(&self, kubeconfig_directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let authorities = Authority::ALL.map(|it| it.paths(self.directory()));
        let leaves = Leaf::ALL.map(|it| it.paths(self.directory()));
        let mut intact = Vec::new();
        for pair in authorities.into_iter().chain(leaves) {
            if let Ok(Some(certificate)) = self.certificate_in(&pair.certificate)
                && let Ok(Some(key)) = self.read_key(&pair.key)
                && certificate.belongs_to(&key)
            {
                intact.extend([pair.certificate, pair.key]);
            }
        }
        for file in KubeconfigFile::ALL {
            let found = self.certificate_of(Renewable::Kubeconfig(file), &kubeconfig_directory);
            if let Ok(Some(_)) = found {
                intact.push(file.path(&kubeconfig_directory));
            }
        }
        intact
    }

    pub(super) fn authorities(&self) -> impl Iterator<Item = Authority> {
        Authority::ALL.into_iter().filter(|authority| authority.is_used_by(self.cluster))
    }
}
