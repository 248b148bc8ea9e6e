//! Replacing CAs and the service-account key: everyone trusts the new ones, then they sign, and only
//! once nothing needs the old ones are those dropped.

mod cluster;
mod files;
mod kubelets;
mod proofs;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::local_node::LocalNode;
use super::progress;
use crate::cluster::operation::{Operation, Procedure, Rotation, Stage};
use crate::io::kube::ResourceExt;
use crate::pki::{Signer, Succession, Trusted};
use crate::report::error::{Code, Failure};
use crate::report::text::some_of;
use crate::rollout::Rollout;

/// With the public halves of what is replaced, as their fingerprint.
pub async fn draft(node: &LocalNode, only: &[Signer]) -> Result<(Procedure, String)> {
    let is_used = |it: &Signer| it.authority().is_none_or(|it| it.is_used_by(&node.cluster));
    if let Some(signer) = only.iter().find(|it| !is_used(it)) {
        bail!(Failure::new(
            Code::Preflight,
            format!("etcd is external, so {signer} is not the cluster's to rotate")
        ));
    }
    let mut rotation = Rotation { signers: Default::default(), aggregated: Vec::new() };
    for signer in
        Signer::ALL.into_iter().filter(|it| is_used(it) && (only.is_empty() || only.contains(it)))
    {
        rotation.signers.insert(
            signer,
            Succession { old: node.pki().public_half(signer)?, new: String::new() },
        );
        files::require_usual_flags(node, signer)?;
    }
    if rotation.has(Signer::FrontProxyCa) {
        rotation.aggregated = cluster::aggregated_apis(node).await?;
    }
    let fingerprint = json!(rotation.signers).to_string();
    Ok((Procedure::Rotation(rotation), fingerprint))
}

/// What stops working, and is not the operation's to fix.
pub async fn notes(
    node: &LocalNode,
    operation: &Operation,
    rotation: &Rotation,
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    if rotation.has(Signer::Ca) {
        notes.push("Users need new kubeconfigs, and copies of admin.conf stop working. So do saved join commands and discovery files.".to_owned());
        if !progress::has_ended(operation, Stage::Issue) {
            notes.extend(cluster::who_needs_both(node, jiff::Timestamp::now()).await?);
        }
    }
    if rotation.has(Signer::Sa) {
        let selector = [("fieldSelector", "type=kubernetes.io/service-account-token")];
        let name = |it: Secret| format!("{}/{}", it.namespace().unwrap_or_default(), it.name_any());
        let secrets =
            some_of(node.api.list_as("", &selector, name).await?.iter().map(String::as_str));
        notes.push("Service account tokens that were handed out, or that a program reads only once, stop working.".to_owned());
        notes.extend(secrets.map(|names| {
            format!("These Secrets hold such tokens, and have to be made anew: {names}.")
        }));
    }
    if rotation.has(Signer::EtcdCa) {
        notes.push(
            "Your own clients of etcd, as for monitoring or backups, need new certificates."
                .to_owned(),
        );
    }
    notes.push("A snapshot from before has the old keys, so take a new one afterwards.".to_owned());
    Ok(notes)
}

pub async fn make_keys(
    node: &LocalNode,
    rotation: &mut Rotation,
) -> Result<Vec<(String, Vec<u8>)>> {
    let mut keys = Vec::new();
    for (signer, succession) in &mut rotation.signers {
        let (key, public) = node.pki().make_successor(*signer).await?;
        succession.new = public;
        keys.push((files::new_key(*signer), key));
    }
    Ok(keys)
}

/// For the proof that they are refused in the end.
pub fn keep_old_keys(node: &LocalNode, rotation: &Rotation) -> Result<()> {
    for (signer, succession) in &rotation.signers {
        if node.pki().public_half(*signer)? != succession.old {
            let step =
                "copy it from another control-plane node, or run `kubestrap operation cancel`";
            bail!(
                Failure::new(
                    Code::Preflight,
                    format!("this node has another {signer} than the one that is replaced")
                )
                .next_step(step)
            );
        }
        let (_, key) = signer.files(&node.cluster.certificates_dir);
        node.key_directory().write(&files::old_key(*signer), &node.host.require(key)?)?;
    }
    Ok(())
}

/// Returns what the operator should see to before the next stage.
pub async fn run(
    node: &LocalNode,
    rollout: &Rollout,
    operation: &Operation,
    rotation: &Rotation,
) -> Result<Vec<String>> {
    match operation.stage {
        Stage::Trust => {
            node.apply(rollout, files::trusting(node, rotation, Trusted::OldThenNew)?).await?;
            proofs::trust(node, rotation, Trusted::OldThenNew).await?;
        }
        Stage::Publish => return cluster::publish(node, operation, rotation).await,
        Stage::Issue => {
            node.apply(rollout, files::issuing(node, rotation).await?).await?;
            proofs::issue(node, rotation).await?;
        }
        Stage::Kubelets => {
            node.apply(
                rollout,
                kubelets::with_new_client_certificate(node, operation, rotation).await?,
            )
            .await?
        }
        Stage::Serving => {
            node.apply(
                rollout,
                kubelets::with_new_serving_certificate(node, operation, rotation).await?,
            )
            .await?
        }
        Stage::Tokens => cluster::restart_addons(node, operation).await?,
        Stage::Drop => {
            node.apply(rollout, files::trusting(node, rotation, Trusted::NewOnly)?).await?;
            proofs::trust(node, rotation, Trusted::NewOnly).await?;
        }
        Stage::Finish => cluster::finish(node, rotation).await?,
        other => bail!("a rotation has no stage {other}"),
    }
    Ok(Vec::new())
}
