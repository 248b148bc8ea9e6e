//! Opening the session that a command works in.

use anyhow::Result;

use super::Invocation;
use crate::cluster::access;
use crate::io::host::Host;
use crate::node::record::ChangeKind;
use crate::workflow::{Command, Session};

impl Invocation {
    /// For a command that plans no transaction, and gets a dry run's host only from its configuration.
    pub(super) async fn in_session(
        &self,
        command: Command,
        is_dry_run: bool,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if is_dry_run {
            Session::check(&self.events, command)?;
            return work.await;
        }
        Session::run(&self.host, command, None, async |_| work.await).await
    }

    /// Runs `work` in the session of a command that plans a transaction.
    pub(super) async fn change(
        &self,
        host: &Host,
        kind: ChangeKind,
        work: impl AsyncFnOnce(&Session) -> Result<()>,
    ) -> Result<()> {
        let given =
            self.kubeconfig().map(|path| access::kubeconfig(host, Some(path))).transpose()?;
        Session::run(host, Command::Change(kind), given, work).await
    }
}
