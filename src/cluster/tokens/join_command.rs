//! The command that joins a node, laid out as kubeadm prints it: scripts cut it out of our output.

use anyhow::{Context, Result};

use crate::config::Role;
use crate::config::{CaPin, CertificateKey, Endpoint, Token};
use crate::io::kube::Kubeconfig;
use crate::pki::Certificate;

const WITHHELD: &str = "<value withheld>";
const HTTPS_PORT: u16 = 443;

#[derive(Clone, Debug)]
pub struct JoinCommand {
    pub program: String,
    pub endpoint: Endpoint,
    pub token: Token,
    pub pins: Vec<CaPin>,
    /// Shown only in the command for a control-plane node.
    pub certificate_key: Option<CertificateKey>,
    pub withhold_token: bool,
    pub withhold_certificate_key: bool,
}

impl JoinCommand {
    /// For the cluster that `kubeconfig` points at, with nothing withheld.
    pub fn new(program: &str, kubeconfig: &Kubeconfig, token: Token) -> Result<Self> {
        let origin = kubeconfig.origin();
        let endpoint = kubeconfig.server()?.parse::<Endpoint>();
        let endpoint =
            endpoint.with_context(|| format!("nodes cannot join the server of {origin}"))?;
        let ca = kubeconfig.ca()?.with_context(|| format!("{origin} holds no CA to pin"))?;
        let bundle = Certificate::parse_bundle(&ca)
            .with_context(|| format!("cannot use the CA of {origin}"))?;
        Ok(Self {
            program: program.to_owned(),
            endpoint: endpoint.or_port(HTTPS_PORT),
            token,
            pins: bundle.iter().map(Certificate::pin).collect(),
            certificate_key: None,
            withhold_token: false,
            withhold_certificate_key: false,
        })
    }

    pub fn one_line(&self, role: Role) -> String {
        self.render(role, "")
    }

    /// Two lines for a worker and three for a control-plane node, with no final newline.
    pub fn multi_line(&self, role: Role) -> String {
        self.render(role, "\\\n\t")
    }

    /// Only the program can need quotes. An IPv6 endpoint must go without: run as `$(...)`, they
    /// would become part of the word, while its brackets match no file and so stay as they are.
    fn render(&self, role: Role, fold: &str) -> String {
        let shown = |value: String, withheld| if withheld { WITHHELD.to_owned() } else { value };
        // Quoting fails only on a NUL, which no program's name holds.
        let program = shlex::try_quote(&self.program).unwrap_or_default();
        let token = shown(self.token.reveal(), self.withhold_token);
        let mut text = format!("{program} join {} --token {token} {fold}", self.endpoint);
        for pin in &self.pins {
            text += &format!("--discovery-token-ca-cert-hash {pin} ");
        }
        if role == Role::ControlPlane {
            text += &format!("{fold}--control-plane ");
            if let Some(key) = &self.certificate_key {
                let key = shown(key.reveal(), self.withhold_certificate_key);
                text += &format!("--certificate-key {key}");
            }
        }
        text
    }
}
