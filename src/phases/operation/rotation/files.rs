//! What each stage of a rotation changes on a node.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::cluster::operation::Rotation;
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::io::host::{FileMode, PlannedFile, paths};
use crate::phases::operation::local_node::{Change, LocalNode};
use crate::pki::{KubeconfigFile, Signer, Succession, Trusted};
use crate::report::error::{Code, Failure};

/// The controller manager signs only with a file that has one certificate, and ca.crt has two meanwhile.
const SIGNING_CERTIFICATE: &str = "signing.crt";

pub fn new_key(signer: Signer) -> String {
    format!("{signer}.key")
}

pub fn old_key(signer: Signer) -> String {
    format!("{signer}.old.key")
}

/// A component that reads other files would go on trusting only the old.
pub fn require_usual_flags(node: &LocalNode, signer: Signer) -> Result<()> {
    use Component::{ApiServer, ControllerManager, Etcd};
    let (public, key) = signer.files(&node.cluster.certificates_dir);
    let expected = match signer {
        Signer::Ca => vec![
            (ApiServer, "client-ca-file", &public),
            (ControllerManager, "root-ca-file", &public),
            (ControllerManager, "cluster-signing-key-file", &key),
        ],
        Signer::EtcdCa => vec![
            (ApiServer, "etcd-cafile", &public),
            (Etcd, "trusted-ca-file", &public),
            (Etcd, "peer-trusted-ca-file", &public),
        ],
        Signer::FrontProxyCa => vec![(ApiServer, "requestheader-client-ca-file", &public)],
        Signer::Sa => vec![
            (ApiServer, "service-account-key-file", &public),
            (ApiServer, "service-account-signing-key-file", &key),
        ],
    };
    for (component, flag, file) in expected {
        let manifest = node.manifest(component)?;
        let word = format!("--{flag}={}", file.display());
        if static_pods::command_line(&manifest).all(|it| it != word) {
            let message =
                format!("{signer} cannot be rotated: {component} does not run with {word}");
            bail!(
                Failure::new(Code::Preflight, message)
                    .next_step("leave it out with --only, or give the component that flag")
            );
        }
    }
    Ok(())
}

pub fn trusting(node: &LocalNode, rotation: &Rotation, trusted: Trusted) -> Result<Change> {
    let mut change = Change { components: readers(rotation), ..Change::default() };
    for (signer, succession) in &rotation.signers {
        change.files.extend(bundles(node, *signer, succession, trusted)?);
    }
    let Some(succession) = rotation.signers.get(&Signer::Ca) else { return Ok(change) };
    change.restarts_kubelet = true;
    for path in KubeconfigFile::ALL.map(|it| it.path(paths::KUBERNETES)) {
        if let Some((mut written, content)) =
            node.host.kubeconfig_as_written(&path)?.zip(node.host.kubeconfig(&path)?)
        {
            written
                .set_ca(succession.bundle(&content.ca()?.unwrap_or_default(), trusted).as_bytes());
            change.files.push(PlannedFile::new(path, written.to_yaml()?, FileMode::Private));
        }
    }
    if node.is_control_plane {
        let (bundle, single) = (
            Signer::Ca.files(&node.cluster.certificates_dir).0,
            node.key_directory().file(SIGNING_CERTIFICATE),
        );
        if trusted == Trusted::NewOnly {
            change.manifests = signing_with(node, &single, &bundle)?;
        } else {
            change.manifests = signing_with(node, &bundle, &single)?;
            change.files.insert(0, PlannedFile::new(single, &succession.old, FileMode::Public));
            // Until it is replaced, it could not start again.
            change.components.sort_by_key(|it| *it < Component::ControllerManager);
        }
    }
    Ok(change)
}

pub async fn issuing(node: &LocalNode, rotation: &Rotation) -> Result<Change> {
    let mut change = Change { components: readers(rotation), ..Change::default() };
    // etcd reads its own certificates at each connection.
    change.components.retain(|it| *it != Component::Etcd);
    for (&signer, succession) in &rotation.signers {
        let (key, key_file) = (
            node.key_directory().read(&new_key(signer))?,
            signer.files(&node.cluster.certificates_dir).1,
        );
        if let Some(authority) = signer.authority() {
            change.files.extend(node.pki().reissue_under(authority, &succession.new, &key).await?);
        }
        change.files.push(PlannedFile::new(key_file, String::from_utf8(key)?, FileMode::Private));
        change.files.extend(bundles(node, signer, succession, Trusted::NewThenOld)?);
        if signer == Signer::Ca {
            change.files.push(PlannedFile::new(
                node.key_directory().file(SIGNING_CERTIFICATE),
                &succession.new,
                FileMode::Public,
            ));
        }
    }
    Ok(change)
}

/// The components that read these signers' files, in the order in which they restart.
fn readers(rotation: &Rotation) -> Vec<Component> {
    let reads = |component: &Component| match component {
        Component::Etcd => rotation.has(Signer::EtcdCa),
        Component::ApiServer => true,
        Component::ControllerManager => rotation.has(Signer::Ca) || rotation.has(Signer::Sa),
        Component::Scheduler => rotation.has(Signer::Ca),
    };
    Component::ALL.into_iter().filter(reads).collect()
}

/// The signer's files of what is trusted, as far as this node has them.
fn bundles(
    node: &LocalNode,
    signer: Signer,
    succession: &Succession,
    trusted: Trusted,
) -> Result<Vec<PlannedFile>> {
    let mut places = BTreeSet::from_iter(
        node.is_control_plane.then(|| signer.files(&node.cluster.certificates_dir).0),
    );
    if signer == Signer::Ca {
        places.extend([
            PathBuf::from(paths::CLUSTER_CA),
            kubelet::client_ca_file(&kubelet::live_document(&node.host)?).to_owned(),
        ]);
    }
    let mut files = Vec::new();
    for path in places {
        let bundle = node.host.read(&path)?.map(|it| succession.bundle(&it, trusted));
        files.extend(bundle.map(|text| PlannedFile::new(path, text, FileMode::Public)));
    }
    Ok(files)
}

fn signing_with(node: &LocalNode, old: &Path, new: &Path) -> Result<BTreeMap<Component, Value>> {
    let live = node.manifest(Component::ControllerManager)?;
    let mut next = live.clone();
    for (flag, file) in static_pods::files_of_flags(&live) {
        if flag.starts_with("cluster-signing-") && Path::new(file) == old {
            static_pods::set_flag(&mut next, flag, &new.to_string_lossy());
        }
    }
    Ok([(Component::ControllerManager, next)].into())
}
