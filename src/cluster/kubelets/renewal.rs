//! New certificates for this node's kubelet, got as the kubelet itself gets them. The keys stay here.
//!
//! Each function's `api` has the kubelet's credentials, and each certificate comes with its key, as PEM.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestSpec,
};

use super::serving;
use crate::io::kube::{Cluster, meta};
use crate::io::wait::{PollResult, Wait};
use crate::pki;

/// A controller manager may first have to win its election.
const LONGEST_SIGNING: Duration = Duration::from_secs(3 * 60);

pub async fn client_certificate(api: &Cluster, node: &str) -> Result<(Vec<u8>, Vec<u8>)> {
    let (request, key) = pki::kubelet_client_request(node)?;
    let name = format!("{node}-{}", jiff::Timestamp::now().as_millisecond());
    ask(api, &name, request, "kube-apiserver-client-kubelet", "client auth").await?;
    let step = "if this cluster approves kubelets by hand, run this again, and approve the request that it waits for";
    Ok((await_signature(api, &name, step).await?, key))
}

/// For the names of the `present` one. Asking again under the same `name` changes nothing.
pub async fn ask_for_serving_certificate(api: &Cluster, name: &str, present: &[u8]) -> Result<()> {
    ask(api, name, pki::kubelet_serving_request(present)?.0, "kubelet-serving", "server auth").await
}

pub async fn serving_certificate(
    api: &Cluster,
    name: &str,
    present: &[u8],
) -> Result<(Vec<u8>, Vec<u8>)> {
    // Kubernetes deletes a request after a day.
    ask_for_serving_certificate(api, name, present).await?;
    let step = format!("{}; then run this command again", serving::APPROVE);
    Ok((await_signature(api, name, &step).await?, pki::kubelet_serving_request(present)?.1))
}

async fn ask(api: &Cluster, name: &str, request: String, signer: &str, usage: &str) -> Result<()> {
    let spec = CertificateSigningRequestSpec {
        request: ByteString(request.into_bytes()),
        signer_name: format!("kubernetes.io/{signer}"),
        usages: Some(vec!["digital signature".to_owned(), usage.to_owned()]),
        ..Default::default()
    };
    api.create(&CertificateSigningRequest { metadata: meta("", name), spec, status: None })
        .await
        .map(drop)
}

async fn await_signature(api: &Cluster, name: &str, next_step: &str) -> Result<Vec<u8>> {
    let poll = async || {
        let request = api.get::<CertificateSigningRequest>("", name).await?;
        let certificate =
            request.context("the request was deleted")?.status.and_then(|it| it.certificate);
        Ok(certificate
            .map_or(PollResult::pending("it is not signed yet"), |it| PollResult::Ready(it.0)))
    };
    Wait::new(api.events(), format!("the request {name}"), LONGEST_SIGNING)
        .next_step(next_step)
        .until(poll)
        .await
}
