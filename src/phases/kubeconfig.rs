//! `kubeconfig user` and `kubeconfig discovery`.

use anyhow::{Result, bail};

use crate::config::{InitConfig, Token};
use crate::io::host::Host;
use crate::io::kube::{Credentials, Kubeconfig};
use crate::node;
use crate::pki::{Authority, KeyPool, Pki, Proof};
use crate::report::error::{Code, Failure};

/// For a command that was given no configuration file.
pub fn require_known_address(host: &Host) -> Result<()> {
    if !node::is_control_plane(host) {
        let message = "this is no control-plane node, so the cluster's address is not known";
        bail!(
            Failure::new(Code::Usage, message)
                .next_step("run this as root on one, or pass --config")
        );
    }
    Ok(())
}

pub fn for_discovery(host: &Host, config: &InitConfig, token: Option<Token>) -> Result<Kubeconfig> {
    let (cluster, server) = (&config.cluster, server(config));
    let ca = host.require(Authority::Cluster.paths(&cluster.certificates_dir).certificate)?;
    let Some(token) = token else { return Ok(Kubeconfig::cluster_info(&server, &ca)) };
    let credentials = Credentials::Token(token.reveal());
    Ok(Kubeconfig::new(
        &cluster.cluster_name,
        &server,
        &ca,
        "tls-bootstrap-token-user",
        credentials,
    ))
}

pub async fn for_user(
    host: &Host,
    config: &InitConfig,
    name: &str,
    proof: Proof,
) -> Result<Kubeconfig> {
    let keys = KeyPool::new(config.cluster.key_algorithm());
    Pki::new(host, &config.cluster, &keys).user_kubeconfig(name, proof, &server(config)).await
}

fn server(config: &InitConfig) -> String {
    config.cluster.endpoint(&config.init.local_api_endpoint).url()
}
