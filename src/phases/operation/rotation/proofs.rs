//! What a node really serves after a stage of a rotation.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::files;
use crate::cluster::operation::Rotation;
use crate::etcd::{Credentials, Etcd};
use crate::io::kube::{Http, Trust};
use crate::io::wait::{PollResult, Wait};
use crate::node::{self, health};
use crate::phases::operation::local_node::LocalNode;
use crate::pki::{self, Signer, Succession, Trusted};

/// An aggregated server has to notice the new CA in its ConfigMap.
const LONGEST_DELAY: Duration = Duration::from_secs(2 * 60);

/// The new credentials are accepted, and the old ones exactly until they are dropped.
pub async fn trust(node: &LocalNode, rotation: &Rotation, trusted: Trusted) -> Result<()> {
    for (&signer, Succession { old, new }) in rotation
        .signers
        .iter()
        .filter(|(it, _)| node.is_control_plane && **it != Signer::FrontProxyCa)
    {
        ensure!(
            accepts(node, signer, new, &files::new_key(signer)).await?,
            "this node does not accept what the new {signer} signs"
        );
        let accepts_old = accepts(node, signer, old, &files::old_key(signer)).await?;
        let verb = if accepts_old { "accepts" } else { "refuses" };
        ensure!(
            accepts_old == (trusted != Trusted::NewOnly),
            "this node {verb} what the old {signer} signs"
        );
        node.host.events().step(format!("this node accepts the new {signer}, and {verb} the old"));
    }
    Ok(())
}

/// A server that does not answer proves neither.
async fn accepts(node: &LocalNode, signer: Signer, public: &str, key_file: &str) -> Result<bool> {
    let poll = async || Ok(PollResult::retry_on_error(ask(node, signer, public, key_file).await));
    Wait::new(
        node.host.events(),
        format!("an answer to what the {signer} signs"),
        node.api.timeout(),
    )
    .until(poll)
    .await
}

async fn ask(node: &LocalNode, signer: Signer, public: &str, key_file: &str) -> Result<bool> {
    if signer == Signer::Sa {
        let listed =
            node.api.read("/openid/v1/jwks").await?.context("the API server lists no keys")?;
        return Ok(listed["keys"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["kid"] == pki::key_id(public)));
    }
    let (certificate, key) = pki::probe_identity(public, &node.key_directory().read(key_file)?)?;
    let ca = node.host.require(signer.files(&node.cluster.certificates_dir).0)?;
    if let Some(etcd) = Etcd::on_this_node(&node.host)?.filter(|_| signer == Signer::EtcdCa) {
        return etcd.admits(Credentials::new(ca, certificate, key)).await;
    }
    let http = Http::with_identity(
        node::admin_kubeconfig(&node.host)?.server()?,
        Trust::Ca(ca),
        &certificate,
        &key,
    )?;
    match http.get("/apis").await?.status {
        200 | 403 => Ok(true),
        401 => Ok(false),
        status => bail!("the API server answers {status}"),
    }
}

pub async fn issue(node: &LocalNode, rotation: &Rotation) -> Result<()> {
    health::await_served_certificates(&node.host, LONGEST_DELAY).await?;
    for path in &rotation.aggregated {
        let poll = async || Ok(PollResult::retry_on_error(node.api.read(path).await.map(drop)));
        Wait::new(node.host.events(), format!("the aggregated API {path}"), LONGEST_DELAY)
            .next_step("restart its server, which may read the front proxy's CA only once, and run this command again")
            .until(poll)
            .await?;
    }
    Ok(())
}
