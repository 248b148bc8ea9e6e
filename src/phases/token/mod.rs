//! `token create`, `token list` and `token delete`.

mod result;

use std::path::Path;

use anyhow::{Result, bail};

#[cfg(test)]
pub use result::ListedToken;
pub use result::TokenList;

use crate::cluster::discovery::cluster_info;
use crate::cluster::tokens::{self, JoinCommand};
use crate::config::Role;
use crate::config::{BootstrapToken, CertificateKey, InitConfiguration, Timeouts, Token};
use crate::etcd;
use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, Kubeconfig};
use crate::node::preflight::Checks;
use crate::report::error::{Code, Failure};

/// What a join command needs besides the token.
pub struct JoinRequest {
    pub program: &'static str,
    /// With a key, the command joins a control-plane node.
    pub certificate_key: Option<CertificateKey>,
}

pub fn check_requests(host: &Host, init: &InitConfiguration) -> Result<()> {
    let mut checks = Checks::new(host, &init.node_registration.ignore_preflight_errors);
    checks.tokens(&init.bootstrap_tokens);
    checks.finish()?;
    if init.bootstrap_tokens.is_empty() {
        let message = "bootstrapTokens is empty, so there is no token to create";
        bail!(Failure::new(Code::InvalidConfiguration, message));
    }
    Ok(())
}

pub struct Connection {
    kubeconfig: Kubeconfig,
    cluster: Cluster,
}

impl Connection {
    pub async fn open(host: &Host, path: &Path, is_dry_run: bool) -> Result<Self> {
        let missing = || {
            Failure::new(Code::Failed, format!("{} does not exist", path.display()))
                .next_step("run this on a control-plane node, or pass --kubeconfig")
        };
        let kubeconfig = host.kubeconfig(path)?.ok_or_else(missing)?;
        if path == Path::new(paths::ADMIN_KUBECONFIG) {
            etcd::require_quorum(host).await?;
        }
        let cluster = host.connect(&kubeconfig, Timeouts::default().kubernetes_api_call).await?;
        Ok(Self { kubeconfig, cluster: if is_dry_run { cluster.dry_run() } else { cluster } })
    }

    /// Prints the token, or the join command with it.
    pub async fn create(&self, request: &BootstrapToken, join: Option<&JoinRequest>) -> Result<()> {
        let stored = tokens::create(&self.cluster, request).await?;
        // A dry run's token is of no use, so it is neither signed for nor shown.
        let exists = !self.cluster.is_dry_run();
        // Only a head start on the controller manager, which signs it too.
        if exists
            && stored.signs()
            && let Err(error) = cluster_info::sign(&self.cluster, &stored.token).await
        {
            self.cluster.events().detail(format!("{error:#}"));
        }
        let events = self.cluster.events();
        match join {
            Some(join) => events.reveal(self.join_command(join, stored.token, !exists)?),
            None if exists => events.reveal(stored.token.reveal()),
            None => {}
        }
        Ok(())
    }

    pub async fn list(&self) -> Result<TokenList> {
        Ok(TokenList::new(tokens::list(&self.cluster).await?))
    }

    pub async fn delete(&self, id: &str) -> Result<()> {
        let id = tokens::delete(&self.cluster, id).await?;
        if !self.cluster.is_dry_run() {
            self.cluster.events().output(format!("bootstrap token {id:?} deleted"));
        }
        Ok(())
    }

    fn join_command(&self, join: &JoinRequest, token: Token, withholds: bool) -> Result<String> {
        let command = JoinCommand {
            certificate_key: join.certificate_key.clone(),
            withhold_token: withholds,
            withhold_certificate_key: withholds,
            ..JoinCommand::new(join.program, &self.kubeconfig, token)?
        };
        Ok(command.one_line(Role::of(join.certificate_key.is_some())))
    }
}
