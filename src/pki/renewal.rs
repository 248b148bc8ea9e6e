//! Replacing a certificate with one that says the same, for a new key and a new period.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::files::{certificates_in, first_of};
use super::key::PrivateKey;
use super::profile::Profile;
use super::{Authority, KubeconfigFile, Leaf, Pki};
use crate::components::kubelet;
use crate::components::static_pods::Component;
use crate::config::{ApiEndpoint, ClusterConfiguration};
use crate::io::host::{FileMode, PlannedFile};

/// A certificate that is ours to renew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renewable {
    Leaf(Leaf),
    Kubeconfig(KubeconfigFile),
}

impl Renewable {
    /// Not among [`Self::ALL`]: the kubelet renews it by itself, as long as it has not expired.
    pub const KUBELET: Self = Self::Kubeconfig(KubeconfigFile::Kubelet);

    pub const ALL: [Self; 11] = [
        Self::Kubeconfig(KubeconfigFile::Admin),
        Self::Leaf(Leaf::ApiServer),
        Self::Leaf(Leaf::ApiServerEtcdClient),
        Self::Leaf(Leaf::ApiServerKubeletClient),
        Self::Kubeconfig(KubeconfigFile::ControllerManager),
        Self::Leaf(Leaf::EtcdHealthcheckClient),
        Self::Leaf(Leaf::EtcdPeer),
        Self::Leaf(Leaf::EtcdServer),
        Self::Leaf(Leaf::FrontProxyClient),
        Self::Kubeconfig(KubeconfigFile::Scheduler),
        Self::Kubeconfig(KubeconfigFile::SuperAdmin),
    ];

    pub fn all_and_the_kubelets() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().chain([Self::KUBELET])
    }

    /// Those that are renewed along with `component`.
    pub fn of(component: Component) -> &'static [Self] {
        match component {
            Component::Etcd => &[
                Self::Leaf(Leaf::EtcdServer),
                Self::Leaf(Leaf::EtcdPeer),
                Self::Leaf(Leaf::EtcdHealthcheckClient),
            ],
            Component::ApiServer => &[
                Self::Leaf(Leaf::ApiServer),
                Self::Leaf(Leaf::ApiServerKubeletClient),
                Self::Leaf(Leaf::FrontProxyClient),
                Self::Leaf(Leaf::ApiServerEtcdClient),
            ],
            Component::ControllerManager => &[Self::Kubeconfig(KubeconfigFile::ControllerManager)],
            Component::Scheduler => &[Self::Kubeconfig(KubeconfigFile::Scheduler)],
        }
    }

    /// Its name in `certs renew`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Leaf(leaf) => leaf.name(),
            Self::Kubeconfig(KubeconfigFile::Admin) => "admin.conf",
            Self::Kubeconfig(KubeconfigFile::SuperAdmin) => "super-admin.conf",
            Self::Kubeconfig(KubeconfigFile::Kubelet) => "kubelet.conf",
            Self::Kubeconfig(KubeconfigFile::ControllerManager) => "controller-manager.conf",
            Self::Kubeconfig(KubeconfigFile::Scheduler) => "scheduler.conf",
        }
    }

    pub fn authority(self) -> Authority {
        match self {
            Self::Leaf(leaf) => leaf.authority(),
            Self::Kubeconfig(_) => Authority::Cluster,
        }
    }

    pub(super) fn profile(
        self,
        cluster: &ClusterConfiguration,
        node: &str,
        local: &ApiEndpoint,
    ) -> Profile {
        match self {
            Self::Leaf(leaf) => leaf.profile(cluster, node, local),
            Self::Kubeconfig(file) => file.profile(node),
        }
    }

    /// The files that renewing it rewrites.
    pub fn files(
        self,
        certificates_dir: impl AsRef<Path>,
        kubeconfig_directory: impl AsRef<Path>,
    ) -> Vec<PathBuf> {
        match self {
            Self::Leaf(leaf) => {
                let paths = leaf.paths(certificates_dir.as_ref());
                vec![paths.certificate, paths.key]
            }
            Self::Kubeconfig(file) => vec![file.path(kubeconfig_directory)],
        }
    }
}

/// A new certificate and key that are not yet in place.
pub struct Renewal {
    /// In the order in which to write them.
    pub files: Vec<PlannedFile>,
    /// What to say once they are written.
    pub summary: String,
}

impl Pki<'_> {
    /// Returns whether it was renewed; if not, an event says why.
    pub async fn renew(
        &self,
        what: Renewable,
        kubeconfig_directory: impl AsRef<Path>,
    ) -> Result<bool> {
        let Some(renewal) = self.plan_renewal(what, &kubeconfig_directory).await? else {
            return Ok(false);
        };
        for PlannedFile { path, content, file_mode } in &renewal.files {
            kubelet::write_credential(self.host, path, content.as_bytes(), *file_mode)?;
        }
        self.host.events().step(renewal.summary);
        if what == Renewable::KUBELET {
            self.install_kubelets_certificate(kubeconfig_directory.as_ref())?;
        }
        Ok(true)
    }

    /// `None` if it cannot be renewed here; an event then says why.
    pub async fn plan_renewal(
        &self,
        what: Renewable,
        kubeconfig_directory: impl AsRef<Path>,
    ) -> Result<Option<Renewal>> {
        if self.leaves_to_external_etcd(what.authority(), what.name()) {
            return Ok(None);
        }
        match what {
            Renewable::Leaf(leaf) => self.renew_leaf(leaf).await,
            Renewable::Kubeconfig(file) => {
                self.renew_kubeconfig(file, kubeconfig_directory.as_ref()).await
            }
        }
    }

    /// Whether the kubeconfig is there and trusts only other CAs than this directory's.
    pub fn is_of_another_cluster(&self, file: KubeconfigFile, directory: &Path) -> Result<bool> {
        let path = file.path(directory);
        let Some(kubeconfig) = self.host.kubeconfig(&path)? else { return Ok(false) };
        let Some(pem) = kubeconfig.ca()? else { return Ok(false) };
        let trusted = certificates_in(&path, &pem)?;
        Ok(!self.authority(Authority::Cluster)?.is_trusted_by(&trusted))
    }

    /// The old key is never read, so a run killed between the two files is fixed by the next.
    async fn renew_leaf(&self, leaf: Leaf) -> Result<Option<Renewal>> {
        let paths = leaf.paths(self.directory());
        let Some(pem) = self.host.read(&paths.certificate)? else {
            return Ok(self.not_renewed(&paths.certificate, "it is missing"));
        };
        let Some((key, pem)) = self.successor(leaf.authority(), &paths.certificate, &pem).await?
        else {
            return Ok(None);
        };
        let files = vec![
            PlannedFile::new(&paths.key, std::str::from_utf8(key.pem())?, FileMode::Private),
            PlannedFile::new(&paths.certificate, &pem, FileMode::Public),
        ];
        renewal(&paths.certificate, &pem, files)
    }

    async fn renew_kubeconfig(
        &self,
        file: KubeconfigFile,
        directory: &Path,
    ) -> Result<Option<Renewal>> {
        let path = file.path(directory);
        let Some(mut kubeconfig) = self.host.kubeconfig_as_written(&path)? else {
            // Operators are told to move the one somewhere safe, and a directory of their own lacks the other.
            if matches!(file, KubeconfigFile::SuperAdmin | KubeconfigFile::Kubelet) {
                self.host
                    .events()
                    .step(format!("left out {}: it is not on this node", path.display()));
                return Ok(None);
            }
            return Ok(self.not_renewed(&path, "it is missing"));
        };
        if file == KubeconfigFile::Kubelet
            && let Some(link) = kubeconfig.client_certificate_file()
            && link.ends_with(kubelet::CURRENT_CERTIFICATE)
        {
            return self.renew_kubelets_own(&directory.join(link)).await;
        }
        let mut content = kubeconfig.clone();
        content.embed(|file| self.host.require(directory.join(file)))?;
        let Some(pem) = content.client_certificate()? else {
            return Ok(self.not_renewed(&path, "it has no client certificate"));
        };
        let Some((key, pem)) = self.successor(Authority::Cluster, &path, &pem).await? else {
            return Ok(None);
        };
        kubeconfig.replace_client_certificate(pem.as_bytes(), key.pem());
        let file = PlannedFile::new(&path, kubeconfig.to_yaml()?, FileMode::Private);
        renewal(&path, &pem, vec![file])
    }

    async fn renew_kubelets_own(&self, link: &Path) -> Result<Option<Renewal>> {
        let Some(pem) = self.host.read(link)? else {
            return Ok(self.not_renewed(link, "it is missing; join this node again, with a token"));
        };
        let Some((key, pem)) = self.successor(Authority::Cluster, link, &pem).await? else {
            return Ok(None);
        };
        let both = [&pem, std::str::from_utf8(key.pem())?].concat();
        renewal(link, &pem, vec![PlannedFile::new(link, both, FileMode::Private)])
    }

    /// A new key and certificate in place of `pem`, if this node can issue its like.
    async fn successor(
        &self,
        authority: Authority,
        file: &Path,
        pem: &[u8],
    ) -> Result<Option<(PrivateKey, String)>> {
        let old = first_of(file, pem)?;
        if self.is_external(authority) {
            let expiry = old.not_after;
            let reason =
                format!("its CA is external; it is valid until {expiry}, so replace it yourself");
            self.not_renewed(file, &reason);
            return Ok(None);
        }
        let ca = self.authority(authority)?;
        let followed = self.follows_old_certificates.then_some(&old);
        let algorithm =
            followed.and_then(|it| it.key_algorithm).unwrap_or(self.cluster.key_algorithm());
        let validity = followed.and_then(|it| ca.validity_of(it));
        let validity = validity.unwrap_or(self.cluster.certificate_validity_period);
        let key = self.keys.settle_on(algorithm).take().await?;
        let pem = ca.issue(&old.profile, &key, Timestamp::now(), validity)?;
        Ok(Some((key, pem)))
    }

    fn not_renewed(&self, file: &Path, reason: &str) -> Option<Renewal> {
        let message = format!("did not renew {}: {reason}", file.display());
        self.host.events().warn("certificate-not-renewed", message);
        None
    }
}

fn renewal(file: &Path, pem: &str, files: Vec<PlannedFile>) -> Result<Option<Renewal>> {
    let expiry = first_of(file, pem.as_bytes())?.not_after;
    let summary = format!("renewed {}, valid until {expiry}", file.display());
    Ok(Some(Renewal { files, summary }))
}
