//! Kubelets' serving certificates. With `serverTLSBootstrap`, each needs someone's approval.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestCondition,
};
use k8s_openapi::api::core::v1::Node;

use crate::cluster::nodes;
use crate::components::kubelet::{live_document, own_certificate, read_flags};
use crate::io::host::{Host, paths};
use crate::io::kube::Cluster;
use crate::pki::Certificate;

pub const APPROVE: &str = "run `kubestrap certs approve-kubelets --config FILE` with the cluster's Inventory; or check the names with \
    `kubectl describe csr`, and use `kubectl certificate approve`";
const SIGNER: &str = "spec.signerName=kubernetes.io/kubelet-serving";
const CURRENT_CERTIFICATE: &str = "kubelet-server-current.pem";
const USUAL_PORT: u16 = 10250;

pub struct ServingRequest {
    /// Empty if no node has made it.
    pub node: String,
    pub object: CertificateSigningRequest,
}

impl ServingRequest {
    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    fn is_waiting(&self) -> bool {
        self.object.status.as_ref().and_then(|it| it.conditions.as_ref()).is_none_or(Vec::is_empty)
    }

    pub async fn approve(&self, cluster: &Cluster) -> Result<()> {
        let approval = CertificateSigningRequestCondition {
            type_: "Approved".to_owned(),
            status: "True".to_owned(),
            reason: Some("KubestrapApprove".to_owned()),
            message: Some("Every name in it is listed for this host.".to_owned()),
            ..Default::default()
        };
        let mut object = self.object.clone();
        object.status.get_or_insert_default().conditions = Some(vec![approval]);
        cluster.replace_subresource(&object, "approval").await
    }
}

/// Those that nobody has answered, and that no later approval for their node has made needless.
pub async fn waiting_requests(cluster: &Cluster) -> Result<Vec<ServingRequest>> {
    let with_node = |object: CertificateSigningRequest| {
        let node = object.spec.username.as_deref().and_then(|it| it.strip_prefix("system:node:"));
        ServingRequest { node: node.unwrap_or_default().to_owned(), object }
    };
    let mut all = cluster.list_as("", &[("fieldSelector", SIGNER)], with_node).await?;
    all.sort_by_key(|it| (it.object.metadata.creation_timestamp.clone(), it.is_waiting()));
    let mut waiting: Vec<ServingRequest> = Vec::new();
    for request in all {
        if request.is_waiting() {
            waiting.push(request);
        } else if request.object.status.as_ref().is_some_and(|it| it.certificate.is_some()) {
            waiting.retain(|it| it.node != request.node);
        }
    }
    Ok(waiting)
}

/// Whether the node's kubelet shows a certificate of the cluster's CA that is still valid.
pub async fn is_certified(host: &Host, node: &Node) -> bool {
    let listed =
        node.status.as_ref().and_then(|it| it.daemon_endpoints.as_ref()?.kubelet_endpoint.as_ref());
    let port = listed
        .and_then(|it| u16::try_from(it.port).ok())
        .filter(|it| *it != 0)
        .unwrap_or(USUAL_PORT);
    let Some(address) = nodes::internal_addresses(node).next() else { return false };
    let shown = host
        .served_certificate(SocketAddr::new(address, port))
        .await
        .and_then(|der| Certificate::from_der(&der));
    let ca = host.require(paths::CLUSTER_CA).unwrap_or_default();
    shown.is_ok_and(|it| it.is_signed_by_one_of(&ca) && it.invalid_at(Timestamp::now()).is_none())
}

/// Where this node's kubelet keeps the one that it asks for. `None` if it asks for none.
pub fn requested_certificate(host: &Host) -> Result<Option<PathBuf>> {
    let asks = match read_flags(host)?.get("rotate-server-certificates") {
        Some(value) => value != "false",
        None => live_document(host)?.get("serverTLSBootstrap").is_some_and(|it| it == true),
    };
    Ok(asks.then_some(own_certificate(host)?.with_file_name(CURRENT_CERTIFICATE)))
}

/// For a command that has just started this node's kubelet, which may have yet to make its request.
pub fn warn_of_approval(host: &Host, node: &str) -> Result<()> {
    if requested_certificate(host)?.is_some_and(|it| !host.exists(it)) {
        host.events().warn("kubelet-serving-certificate", format!(
            "with serverTLSBootstrap, `kubectl logs` and `exec` fail for this node until its request is approved, \
             which Kubernetes never does by itself. `apply` and `certs approve-kubelets` do.\n\
             Or check the request with `kubectl describe csr`, and run:\n  \
             kubectl certificate approve $(kubectl get csr --field-selector {SIGNER} \
             -o 'jsonpath={{.items[?(@.spec.username==\"system:node:{node}\")].metadata.name}}')"
        ));
    }
    Ok(())
}
