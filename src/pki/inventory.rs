//! What a node has, and what it still lacks.

use std::path::{Path, PathBuf};

use super::files::SERVICE_ACCOUNT_KEY;
use super::{Authority, KubeconfigFile, Pki};
use super::{Leaf, Renewable};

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
        let pairs = Authority::ALL
            .map(|it| it.paths(self.directory()))
            .into_iter()
            .chain(Leaf::ALL.map(|it| it.paths(self.directory())));
        let pairs = pairs.filter(|pair| {
            match (self.certificate_in(&pair.certificate), self.read_key(&pair.key)) {
                (Ok(Some(certificate)), Ok(Some(key))) => certificate.belongs_to(&key),
                _ => false,
            }
        });
        let opens = |file: &KubeconfigFile| {
            self.certificate_of(Renewable::Kubeconfig(*file), &kubeconfig_directory)
                .is_ok_and(|it| it.is_some())
        };
        let kubeconfigs = KubeconfigFile::ALL
            .into_iter()
            .filter(opens)
            .map(|file| file.path(&kubeconfig_directory));
        pairs.flat_map(|pair| [pair.certificate, pair.key]).chain(kubeconfigs).collect()
    }

    pub(super) fn authorities(&self) -> impl Iterator<Item = Authority> {
        Authority::ALL.into_iter().filter(|authority| authority.is_used_by(self.cluster))
    }
}
