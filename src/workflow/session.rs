//! One command's hold on a node: its lock, its signals, and what an earlier run left unfinished.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::admission::{Admission, Command, Unfinished, admit};
use crate::cluster::{access, operation, operation_lease};
use crate::components::static_pods::{self, Component};
use crate::io::host::Host;
use crate::node;
use crate::node::record::{ChangeKind, InProgress, Record, Transaction};
use crate::report::error::{Code, Failure, Report};
use crate::report::events::Events;
use crate::rollout::{Effects, Executor, Rollout, ThisNode};

pub struct Session {
    pub rollout: Rc<Rollout>,
    /// What was unfinished when the session opened.
    pub found: Option<InProgress>,
    pub record_is_unusable: bool,
}

impl Session {
    /// Runs `work`, which reads the configuration too. `kubeconfig` is `--kubeconfig`.
    pub async fn run(
        host: &Host,
        command: Command,
        kubeconfig: Option<&Path>,
        work: impl AsyncFnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let events = host.events();
        let kubeconfig = kubeconfig.map(|it| access::kubeconfig(host, Some(it))).transpose()?;
        let _lock = host.lock(command.name())?;
        events.interrupt().listen()?;
        if command != Command::Snapshot {
            operation_lease::refuse_if_anothers(host).await?;
        }
        if command.goes_by_stored_settings()
            && !host.is_dry_run()
            && let Some(operation) = operation::seen_from_this_node(host).await?
            && !(command == Command::Change(ChangeKind::Reconfigure)
                && operation.allows_reconfigure())
        {
            return Err(operation.status().refusal().into());
        }
        let rollout = Rc::new(Executor::new(ThisNode::new(host, kubeconfig), command_line()));
        let (mut found, record_is_unusable) = Self::load(events, command)?;
        if !host.is_dry_run() && found.is_some() {
            let reader = Host::ignore_unreadable(events);
            let recovered = Box::pin(recover(&rollout, command, |it| observe(&reader, it))).await;
            // An outcome is about this command's own work. A failed recovery states its own.
            events.changes().set_work_begun(false);
            found = recovered?;
        }
        let session = Self { rollout, found, record_is_unusable };
        if host.is_dry_run() && session.found_transaction().is_some_and(|it| !it.is_committed()) {
            events
                .note("an operation is unfinished on this node, and a dry run does not resume it");
        }
        let result = events.interrupt().attribute(Box::pin(work(&session)).await);
        if host.is_dry_run() {
            return result;
        }
        Box::pin(session.rollout.close(result)).await
    }

    /// For a command whose dry run gets its host only from the configuration. Such a dry run has
    /// no session, but is refused where the real run would be.
    pub async fn run_unless_dry(
        host: &Host,
        command: Command,
        is_dry_run: bool,
        work: impl AsyncFnOnce(Option<&Self>) -> Result<()>,
    ) -> Result<()> {
        if is_dry_run {
            Self::load(host.events(), command)?;
            return work(None).await;
        }
        Self::run(host, command, None, async |session| work(Some(session)).await).await
    }

    pub fn found_transaction(&self) -> Option<&Transaction> {
        self.found.as_ref().and_then(InProgress::transaction)
    }

    /// What is unfinished, and whether the record is unusable. Fails if the command is refused.
    fn load(events: &Events, command: Command) -> Result<(Option<InProgress>, bool)> {
        // That only root can change the node is for preflight to say.
        let host = &Host::ignore_unreadable(events);
        match Record::load(host).map(|record| record.in_progress) {
            Ok(Some(found)) if admit(command, observe(host, &found)) == Admission::Refuse => {
                bail!(refusal(&found))
            }
            Ok(found) => Ok((found, false)),
            Err(error) if admit(command, Unfinished::Unknown) == Admission::Refuse => Err(error),
            Err(error) => {
                events.warn("record-unusable", Report::from(&error).message);
                Ok((None, true))
            }
        }
    }
}

/// Does what the table says about the unfinished operation, and about any that ending it uncovers.
/// Returns the one that is left for the command.
pub(super) async fn recover(
    executor: &Executor<impl Effects>,
    command: Command,
    observe: impl Fn(&InProgress) -> Unfinished,
) -> Result<Option<InProgress>> {
    while let Some(found) = executor.effects.in_progress()? {
        match (admit(command, observe(&found)), found.transaction().cloned()) {
            (Admission::Refuse, _) => bail!(refusal(&found)),
            (Admission::RecoverFirst, Some(transaction)) => {
                end_anothers(executor, transaction).await?
            }
            (Admission::Resume, Some(transaction)) => {
                executor.resume(transaction).await?;
                if executor.transaction().is_some() {
                    return Ok(Some(found));
                }
            }
            _ => return Ok(Some(found)),
        }
    }
    Ok(None)
}

async fn end_anothers(executor: &Executor<impl Effects>, transaction: Transaction) -> Result<()> {
    let events = executor.effects.events();
    match executor.resume(transaction).await {
        Ok(()) => executor.close(Ok(())).await,
        // It has ended all the same, and this command may be the cure for its failure.
        Err(error) if executor.transaction().is_none() && !events.interrupt().is_received() => {
            events.warn("earlier-run-failed", Report::from(&error).message);
            Ok(())
        }
        Err(error) => Err(error),
    }
}

fn observe(host: &Host, in_progress: &InProgress) -> Unfinished {
    match in_progress {
        InProgress::Init(init) => {
            Unfinished::Init { is_usable: init.configuration_is_stored || !init.is_whole_run }
        }
        InProgress::Join => {
            let api_server = static_pods::read(host, Component::ApiServer).ok().flatten();
            let lacks_etcd = api_server.as_ref().is_some_and(static_pods::uses_local_etcd)
                && !host.exists(Component::Etcd.manifest_path());
            Unfinished::Join { is_usable: node::has_joined(host) && !lacks_etcd }
        }
        InProgress::Reset(_) => Unfinished::Reset,
        InProgress::Change(transaction) => Unfinished::of(transaction),
    }
}

fn command_line() -> Option<String> {
    let words: Vec<_> =
        std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

fn refusal(in_progress: &InProgress) -> Failure {
    let message = format!("`{}` has not finished on this node", in_progress.command());
    Failure::new(Code::NodeInUse, message).next_step(in_progress.next_step())
}

impl Command {
    /// In the middle of a staged operation, those settings and this node's files disagree on purpose.
    fn goes_by_stored_settings(self) -> bool {
        matches!(
            self,
            Self::Init
                | Self::InitNodePhase
                | Self::Change(ChangeKind::Upgrade | ChangeKind::Reconfigure)
        )
    }

    fn name(self) -> &'static str {
        match self {
            Self::Init | Self::InitNodePhase | Self::InitClusterPhase => "init",
            Self::Join => "join",
            Self::Reset => "reset",
            Self::Change(kind) => kind.command(),
            Self::RenewFiles => "certs renew",
            Self::Snapshot => "etcd snapshot",
            Self::RemoveNode => "node remove",
            Self::Prepare => "node prepare",
            Self::Abandon => "abandon",
        }
    }
}
