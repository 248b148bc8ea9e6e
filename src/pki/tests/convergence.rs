//! Running again over the files that a node may hold.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer};

use super::*;
use crate::config::{ApiEndpoint, ClusterConfiguration, Etcd, ExternalEtcd};
use crate::io::host::Host;
use crate::io::kube::{Credentials, Kubeconfig};
use crate::pki::ca::Ca;
use crate::pki::profile::{Profile, list};
use crate::pki::{Authority, KeyPool, KubeconfigFile, Leaf, Pki};
use crate::report::events::Recorder;

pub struct Node {
    pub directory: tempfile::TempDir,
    pub host: Host,
    pub said: Rc<Recorder>,
    pub cluster: ClusterConfiguration,
    pub keys: KeyPool,
    pub name: &'static str,
    pub local: ApiEndpoint,
}

impl Node {
    pub fn new() -> Self {
        let (directory, (events, said)) = (tempfile::tempdir().unwrap(), Recorder::start());
        let cluster = ClusterConfiguration {
            certificates_dir: directory.path().to_owned(),
            kubernetes_version: "1.34.3".parse().unwrap(),
            control_plane_endpoint: Some("api.test".parse().unwrap()),
            ..ClusterConfiguration::default()
        };
        let local = ApiEndpoint { advertise_address: [192, 0, 2, 10].into(), bind_port: 6443 };
        let keys = KeyPool::new(KeyAlgorithm::EcdsaP256);
        Self { directory, host: Host::new(&events), said, cluster, keys, name: "cp1", local }
    }

    pub async fn finished() -> Self {
        let node = Self::new();
        node.converge().await.unwrap();
        node
    }

    pub fn pki(&self) -> Pki<'_> {
        Pki::new(&self.host, &self.cluster, &self.keys)
    }

    /// Runs every phase, and gives the names of the files that changed.
    pub async fn converge(&self) -> Result<String> {
        let (pki, before) = (self.pki(), self.files());
        for authority in Authority::ALL {
            pki.ensure_authority(authority).await?;
        }
        for leaf in Leaf::ALL {
            pki.ensure_leaf(leaf, self.name, &self.local).await?;
        }
        pki.ensure_service_account_keys().await?;
        for file in KubeconfigFile::ALL {
            pki.ensure_kubeconfig(file, &self.directory, self.name, &self.local).await?;
        }
        let changed = self.files().into_iter().filter(|(name, now)| before.get(name) != Some(now));
        Ok(list(changed.map(|(name, _)| name)))
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let paths = ["", "etcd"].into_iter().flat_map(|f| self.host.list(self.path(f)).unwrap());
        let name =
            |path: &PathBuf| path.strip_prefix(&self.directory).unwrap().display().to_string();
        paths.filter(|path| path.is_file()).map(|p| (name(&p), fs::read(&p).unwrap())).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn remove(&self, names: &[&str]) {
        names.iter().for_each(|name| fs::remove_file(self.path(name)).unwrap());
    }

    pub fn key(&self, name: &str) -> PrivateKey {
        PrivateKey::parse(&self.read(name)).unwrap()
    }

    pub fn kubeconfig(&self, name: &str) -> Kubeconfig {
        Kubeconfig::parse(name, &self.read(name)).unwrap()
    }

    pub fn user_of(&self, name: &str) -> Profile {
        first(self.kubeconfig(name).client_certificate().unwrap().unwrap()).profile
    }

    pub fn keys_lacking(&self) -> usize {
        self.pki().keys_lacking(&KubeconfigFile::ALL, &self.directory)
    }

    pub fn api_server_profile(&self) -> Profile {
        Leaf::ApiServer.profile(&self.cluster, self.name, &self.local)
    }
}

#[tokio::test]
async fn a_new_node_gets_kubeadms_files_and_a_second_run_changes_none() {
    let node = Node::new();
    assert_eq!(node.keys_lacking(), 16);
    node.converge().await.unwrap();
    assert_eq!((node.files().len(), node.keys_lacking()), (27, 0));
    for name in node.files().keys() {
        let mode = fs::metadata(node.path(name)).unwrap().mode() & 0o777;
        assert_eq!(mode, if name.ends_with(".crt") { 0o644 } else { 0o600 }, "{name}");
    }
    let names = |file| list(first(node.read(file)).profile.alt_names);
    assert_eq!(
        names("apiserver.crt"),
        "api.test, cp1, kubernetes, kubernetes.default, kubernetes.default.svc, \
         kubernetes.default.svc.cluster.local, 10.96.0.1, 192.0.2.10"
    );
    assert_eq!(names("etcd/peer.crt"), "cp1, localhost, 127.0.0.1, 192.0.2.10, ::1");
    assert_eq!(node.user_of("admin.conf").organizations, ["kubeadm:cluster-admins"]);
    assert_eq!(node.converge().await.unwrap(), "");
}

#[test]
fn servers_and_groups_follow_the_release() {
    let Node { mut cluster, local, .. } = Node::new();
    let (shared, own) = ("https://api.test:6443", "https://192.0.2.10:6443");
    for (version, kubelet, groups) in
        [("1.32.3", shared, 1), ("1.33.4", own, 1), ("1.34.8", own, 0)]
    {
        cluster.kubernetes_version = version.parse().unwrap();
        let servers = KubeconfigFile::ALL.map(|file| file.server(&cluster, &local));
        assert_eq!(servers, [shared, shared, kubelet, own, own]);
        let profile = Leaf::ApiServerKubeletClient.profile(&cluster, "cp1", &local);
        assert_eq!(profile.organizations.len(), groups);
    }
}

#[tokio::test]
async fn a_key_without_its_certificate_is_used() {
    let node = Node::finished().await;
    node.remove(&["ca.crt", "etcd/peer.crt", "sa.pub"]);
    assert_eq!(node.converge().await.unwrap(), "ca.crt, etcd/peer.crt, sa.pub");
}

#[tokio::test]
async fn a_leaf_is_reissued_when_expired_parted_from_its_key_or_short_of_a_name() {
    let mut node = Node::finished().await;
    let (ca, key) = (node.pki().authority(Authority::Cluster).unwrap(), node.key("apiserver.key"));
    let expired = ca.issue(&node.api_server_profile(), &key, days_from_now(-2), DAY).unwrap();
    node.write("apiserver.crt", expired);
    assert_eq!(node.converge().await.unwrap(), "apiserver.crt");

    node.write("apiserver.key", new_key().pem());
    assert_eq!(node.converge().await.unwrap(), "apiserver.crt");
    node.remove(&["apiserver.key"]);
    assert_eq!(node.converge().await.unwrap(), "apiserver.crt, apiserver.key");

    node.cluster.api_server.cert_sans.push("more.test".to_owned());
    assert_eq!(node.converge().await.unwrap(), "apiserver.crt");
    for reason in ["expired at", "does not match its key", "does not name more.test"] {
        assert!(node.said.text().contains(reason), "{reason}");
    }
    node.cluster.api_server.cert_sans.clear();
    assert_eq!(node.converge().await.unwrap(), "");
}

#[tokio::test]
async fn another_clusters_files_are_refused_by_name_and_left_alone() {
    let other = Node::finished().await;
    for name in ["apiserver.crt", "etcd/server.crt", "admin.conf", "sa.key", "ca.key"] {
        let node = Node::finished().await;
        node.write(name, other.read(name));
        let before = node.files();
        assert_fails(node.converge().await, name);
        assert!(node.files() == before, "{name}");
    }
    other.remove(&["ca.crt", "ca.key"]);
    assert_fails(other.converge().await, "apiserver.crt is there, but not its CA");
}

#[tokio::test]
async fn a_kubeconfigs_server_and_identity_are_corrected() {
    let mut node = Node::finished().await;
    let key = node.kubeconfig("admin.conf").client_key().unwrap();
    node.cluster.control_plane_endpoint = Some("api.test:443".parse().unwrap());
    assert_eq!(node.converge().await.unwrap(), "admin.conf, super-admin.conf");
    assert_eq!(node.kubeconfig("admin.conf").server().unwrap(), "https://api.test:443");
    assert!(node.kubeconfig("admin.conf").client_key().unwrap() == key);

    node.name = "cp2";
    node.converge().await.unwrap();
    assert_eq!(node.user_of("kubelet.conf").common_name, "system:node:cp2");
}

#[tokio::test]
async fn the_kubelet_keeps_its_rotated_certificate_for_as_long_as_that_exists() {
    let mut node = Node::finished().await;
    let mut kubeconfig = node.kubeconfig("kubelet.conf");
    kubeconfig.set_credentials(Credentials::CertificateFile(node.path("current.pem")));
    node.write("kubelet.conf", kubeconfig.to_yaml().unwrap());
    node.write("current.pem", "the kubelet's own");
    node.local.bind_port = 7443;
    node.converge().await.unwrap();
    let kubeconfig = node.kubeconfig("kubelet.conf");
    assert_eq!(kubeconfig.server().unwrap(), "https://192.0.2.10:7443");
    assert_eq!(kubeconfig.client_certificate_file(), Some(&*node.path("current.pem")));

    node.remove(&["current.pem"]);
    assert_eq!(node.converge().await.unwrap(), "kubelet.conf");
    assert_eq!(node.user_of("kubelet.conf").common_name, "system:node:cp1");
}

#[tokio::test]
async fn under_an_external_ca_files_are_verified_and_never_made() {
    let mut node = Node::finished().await;
    node.remove(&["ca.key"]);
    node.cluster.api_server.cert_sans.push("more.test".to_owned());
    assert_eq!(node.converge().await.unwrap(), "");
    assert!(node.said.text().contains("external-certificate"));

    node.remove(&["apiserver.key", "scheduler.conf", "front-proxy-client.key"]);
    let missing = node.pki().missing_external_files(&KubeconfigFile::ALL, &node.directory);
    assert_eq!(missing, [node.path("apiserver.key"), node.path("scheduler.conf")]);
    assert_eq!(node.keys_lacking(), 1);
    assert_fails(node.converge().await, "apiserver.crt has no key");
    assert!(!node.path("apiserver.key").exists());
}

#[tokio::test]
async fn an_intermediate_counts_when_it_follows_the_leaf() {
    let node = Node::finished().await;
    let root = first(node.read("ca.crt"));
    let (root_key, key, now) = (node.key("ca.key"), new_key(), Timestamp::now());
    let issuer = Issuer::from_ca_cert_der(&root.der().into(), root_key.pair()).unwrap();
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let middle = parameters.signed_by(key.pair(), &issuer).unwrap().pem();
    let signer = Ca::new("middle.crt".into(), middle.clone().into(), Some(key), now).unwrap();
    let leaf = signer.issue(&node.api_server_profile(), &node.key("apiserver.key"), now, DAY);
    let leaf = leaf.unwrap();
    node.remove(&["ca.key"]);

    node.write("apiserver.crt", &leaf);
    assert_fails(node.converge().await, "apiserver.crt belongs to another CA");
    node.write("apiserver.crt", leaf + &middle);
    assert_eq!(node.converge().await.unwrap(), "");
}

#[tokio::test]
async fn an_external_etcd_gets_no_certificates() {
    let mut node = Node::new();
    let external: ExternalEtcd = serde_json::from_str(r#"{"endpoints": []}"#).unwrap();
    node.cluster.etcd = Etcd::External(external);
    assert_eq!(node.keys_lacking(), 11);
    assert!(!node.converge().await.unwrap().contains("etcd"));
}
