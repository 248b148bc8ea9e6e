//! The kubelet's part in a rotation. It looks only at when its certificates end, not at who has
//! signed them, so they are replaced for it.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cluster::access;
use crate::cluster::kubelets::{renewal, serving};
use crate::cluster::operation::{Operation, Rotation};
use crate::components::kubelet;
use crate::io::host::{FileMode, PlannedFile, paths};
use crate::io::kube::Cluster;
use crate::phases::operation::local_node::{Change, LocalNode};
use crate::pki::{Signer, Succession};

/// A kubelet that restarts also gives its Pods new tokens.
pub async fn with_new_client_certificate(
    node: &LocalNode,
    operation: &Operation,
    rotation: &Rotation,
) -> Result<Change> {
    let (host, mut change) = (&node.host, Change { restarts_kubelet: true, ..Change::default() });
    let Some(succession) = rotation.signers.get(&Signer::Ca) else { return Ok(change) };
    let api = as_kubelet(node).await?;
    let (certificate, key) = renewal::client_certificate(&api, &node.name).await?;
    let own = pair_file(kubelet::own_certificate(host)?, succession, (&certificate, &key))?;
    let written = host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG)?;
    if let Some(mut kubeconfig) =
        written.filter(|it| it.client_certificate_file() != Some(&own.path))
    {
        kubeconfig.replace_client_certificate(&certificate, &key);
        change.files.push(PlannedFile::new(
            paths::KUBELET_KUBECONFIG,
            kubeconfig.to_yaml()?,
            FileMode::Private,
        ));
    }
    change.files.extend(host.exists(&own.path).then_some(own));
    // It is approved before the next stage. The present one serves until then.
    if let Some((_, present)) = old_serving_certificate(node, succession)? {
        renewal::ask_for_serving_certificate(&api, &request_name(node, operation), &present)
            .await?;
    }
    Ok(change)
}

pub async fn with_new_serving_certificate(
    node: &LocalNode,
    operation: &Operation,
    rotation: &Rotation,
) -> Result<Change> {
    let Some(succession) = rotation.signers.get(&Signer::Ca) else { return Ok(Change::default()) };
    let Some((path, present)) = old_serving_certificate(node, succession)? else {
        return Ok(Change::default());
    };
    let (api, name) = (as_kubelet(node).await?, request_name(node, operation));
    let (certificate, key) = renewal::serving_certificate(&api, &name, &present).await?;
    let files = vec![pair_file(path, succession, (&certificate, &key))?];
    Ok(Change { files, restarts_kubelet: true, ..Change::default() })
}

/// A kubelet that signs its own needs no new one.
fn old_serving_certificate(
    node: &LocalNode,
    succession: &Succession,
) -> Result<Option<(PathBuf, Vec<u8>)>> {
    let Some(path) = serving::requested_certificate(&node.host)? else { return Ok(None) };
    Ok(node.host.read(&path)?.filter(|it| !succession.has_signed(it)).map(|it| (path, it)))
}

fn pair_file(
    path: PathBuf,
    succession: &Succession,
    (certificate, key): (&[u8], &[u8]),
) -> Result<PlannedFile> {
    ensure!(
        succession.has_signed(certificate),
        "the controller manager still signs with another CA than the new one"
    );
    Ok(PlannedFile::new(path, String::from_utf8([certificate, key].concat())?, FileMode::Private))
}

fn request_name(node: &LocalNode, operation: &Operation) -> String {
    format!("{}-serving-{}", node.name, operation.started.as_second())
}

async fn as_kubelet(node: &LocalNode) -> Result<Cluster> {
    node.host.connect(&access::as_kubelet(&node.host)?, node.api.timeout()).await
}
