//! Kubelets' serving certificates, which with `serverTLSBootstrap` wait for someone's approval.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use crate::components::kubelet::{client_certificate_path, live_document, read_flags};
use crate::io::host::Host;
use crate::io::kube::Cluster;

const SIGNER: &str = "spec.signerName=kubernetes.io/kubelet-serving";
const CURRENT_CERTIFICATE: &str = "kubelet-server-current.pem";

/// The name of each node's latest request, by node, if nobody has answered it.
pub async fn waiting_requests(cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    let summary = |request: CertificateSigningRequest| {
        let node = request.spec.username?.strip_prefix("system:node:")?.to_owned();
        let is_waiting = request.status.and_then(|it| it.conditions).is_none_or(|it| it.is_empty());
        let name = is_waiting.then_some(request.metadata.name?);
        Some((request.metadata.creation_timestamp?, node, name))
    };
    let requests = cluster.list_as("", &[("fieldSelector", SIGNER)], summary).await?;
    let mut requests: Vec<_> = requests.into_iter().flatten().collect();
    requests.sort();
    let latest: BTreeMap<_, _> = requests.into_iter().map(|(_, node, name)| (node, name)).collect();
    Ok(latest.into_iter().filter_map(|(node, name)| Some((node, name?))).collect())
}

/// For a command that has just started this node's kubelet, which may have yet to make its request.
pub fn warn_of_approval(host: &Host, node: &str) -> Result<()> {
    let flags = read_flags(host)?;
    let asks = match flags.get("rotate-server-certificates") {
        Some(value) => value != "false",
        None => live_document(host)?.get("serverTLSBootstrap").is_some_and(|it| it == true),
    };
    if asks && !host.exists(client_certificate_path(&flags).with_file_name(CURRENT_CERTIFICATE)) {
        host.events().warn("kubelet-serving-certificate", format!(
            "with serverTLSBootstrap, `kubectl logs` and `exec` fail for this node until its request is approved, \
             which Kubernetes never does by itself.\nUnless you run an approver, check the request with `kubectl describe csr`, and run:\n  \
             kubectl certificate approve $(kubectl get csr --field-selector {SIGNER} \
             -o 'jsonpath={{.items[?(@.spec.username==\"system:node:{node}\")].metadata.name}}')"
        ));
    }
    Ok(())
}
