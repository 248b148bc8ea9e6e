//! The stages of a rotation that concern the cluster's objects.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};

use crate::cluster::discovery::cluster_info;
use crate::cluster::operation::{Operation, Rotation};
use crate::cluster::{config_maps, workloads};
use crate::io::kube::{ResourceExt, SYSTEM};
use crate::io::wait::{PollResult, Wait};
use crate::phases::operation::local_node::LocalNode;
use crate::pki::{Signer, Succession, Trusted};
use crate::report::text::some_of;

/// Where API servers publish whom aggregated servers are to trust. They only ever add to it.
const AUTHENTICATION: &str = "extension-apiserver-authentication";
const KEYS_IN_AUTHENTICATION: [(Signer, &str); 2] =
    [(Signer::Ca, "client-ca-file"), (Signer::FrontProxyCa, "requestheader-client-ca-file")];
/// A controller manager may first have to win its election.
const LONGEST_DELAY: Duration = Duration::from_secs(3 * 60);

pub async fn publish(
    node: &LocalNode,
    operation: &Operation,
    rotation: &Rotation,
) -> Result<Vec<String>> {
    publish_bundles(node, rotation, Trusted::OldThenNew).await?;
    if !rotation.has(Signer::Ca) {
        return Ok(Vec::new());
    }
    let published = Timestamp::now();
    restart_addons(node, operation).await?;
    who_needs_both(node, published).await
}

pub async fn restart_addons(node: &LocalNode, operation: &Operation) -> Result<()> {
    workloads::restart(
        &node.api,
        &workloads::of_the_cluster(&node.api).await?,
        &operation.stage_id(),
    )
    .await
}

pub async fn finish(node: &LocalNode, rotation: &Rotation) -> Result<()> {
    node.api.delete::<ConfigMap>(SYSTEM, AUTHENTICATION).await?;
    publish_bundles(node, rotation, Trusted::NewOnly).await
}

/// Whoever trusts only the old CA, and so is cut off once the API servers have new certificates.
pub async fn who_needs_both(node: &LocalNode, published: Timestamp) -> Result<Vec<String>> {
    let (bundle, _) = Signer::Ca.files(&node.cluster.certificates_dir);
    let users = format!(
        "Users' kubeconfigs fail from the stage issue on. They last until the stage drop if they get both CAs, which {} has from the stage trust on.",
        bundle.display()
    );
    Ok([users].into_iter().chain(older_pods(node, published).await?).collect())
}

/// Those that the operation does not restart.
async fn older_pods(node: &LocalNode, time: Timestamp) -> Result<Option<String>> {
    let restarted = workloads::of_the_cluster(&node.api).await?;
    let mut pods = workloads::older_pods(&node.api, time).await?;
    pods.retain(|pod| {
        restarted.iter().all(|it| {
            !pod.starts_with(&format!(
                "{}/{}-",
                it.namespace.as_deref().unwrap_or_default(),
                it.name
            ))
        })
    });
    Ok(some_of(pods.iter().map(String::as_str)).map(|names| {
        format!("Most programs read the CA only once. If these Pods call the API, they fail from the stage issue on, unless they restart after the stage publish: {names}.")
    }))
}

/// The paths of those that are available.
pub async fn aggregated_apis(node: &LocalNode) -> Result<Vec<String>> {
    let list =
        node.api.read("/apis/apiregistration.k8s.io/v1/apiservices").await?.unwrap_or_default();
    let path = |service: &serde_json::Value| {
        let is_available =
            service["status"]["conditions"].as_array()?.iter().any(|it| it["status"] == "True");
        let (group, version) =
            (service["spec"]["group"].as_str()?, service["spec"]["version"].as_str()?);
        (is_available && service["spec"]["service"].is_object())
            .then(|| format!("/apis/{group}/{version}"))
    };
    Ok(list["items"].as_array().into_iter().flatten().filter_map(path).collect())
}

async fn publish_bundles(node: &LocalNode, rotation: &Rotation, trusted: Trusted) -> Result<()> {
    let wait = |what: &str| Wait::new(node.host.events(), what, LONGEST_DELAY);
    for (signer, key) in KEYS_IN_AUTHENTICATION {
        let Some(succession) = rotation.signers.get(&signer) else { continue };
        let poll = async || {
            let bundle =
                config_maps::read(&node.api, AUTHENTICATION).await?.remove(key).unwrap_or_default();
            Ok(PollResult::<()>::ready_if(
                succession.is_in(bundle.as_bytes(), trusted),
                format!("its {key} has other CAs"),
            ))
        };
        wait(&format!("ConfigMap {SYSTEM}/{AUTHENTICATION}")).until(poll).await?;
    }
    let Some(succession) = rotation.signers.get(&Signer::Ca) else { return Ok(()) };
    cluster_info::edit(&node.api, |kubeconfig| {
        kubeconfig
            .set_ca(succession.bundle(&kubeconfig.ca()?.unwrap_or_default(), trusted).as_bytes());
        Ok(())
    })
    .await?;
    let poll = async || {
        let behind =
            some_of(namespaces_behind(node, succession, trusted).await?.iter().map(String::as_str));
        Ok(behind.map_or(PollResult::Ready(()), |names| {
            PollResult::Pending(format!("it has other CAs in {names}"))
        }))
    };
    wait("ConfigMap kube-root-ca.crt").until(poll).await
}

/// One that is being deleted gets no update.
async fn namespaces_behind(
    node: &LocalNode,
    succession: &Succession,
    trusted: Trusted,
) -> Result<Vec<String>> {
    let if_behind = |map: ConfigMap| {
        let bundle = map.data.as_ref().and_then(|it| it.get("ca.crt")).map_or("", String::as_str);
        map.namespace().filter(|_| !succession.is_in(bundle.as_bytes(), trusted))
    };
    let behind = node
        .api
        .list_as("", &[("fieldSelector", "metadata.name=kube-root-ca.crt")], if_behind)
        .await?;
    let ending = node
        .api
        .list_as("", &[("fieldSelector", "status.phase=Terminating")], |it: Namespace| {
            it.name_any()
        })
        .await?;
    Ok(behind.into_iter().flatten().filter(|it| !ending.contains(it)).collect())
}
