//! One command's hold on a node: its lock, its signals, and what an earlier run left unfinished.

use std::rc::Rc;

use anyhow::{Result, bail};

use super::admission::{Admission, Command, Unfinished, admit};
use crate::cluster::Kubeconfig;
use crate::error::{Code, Failure, Report};
use crate::events::Events;
use crate::host::Host;
use crate::node;
use crate::node::record::{InProgress, Record, Transaction};
use crate::rollout::{Effects, Executor, Rollout, ThisNode};
use crate::static_pods::{self, Component};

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
        kubeconfig: Option<Kubeconfig>,
        work: impl AsyncFnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let events = host.events();
        let _lock = host.lock(command.name())?;
        events.interrupt().listen()?;
        let (found, admission) = Self::admit(events, command)?;
        let rollout = Rc::new(Executor::new(ThisNode::new(host, kubeconfig)));
        let session =
            Self { rollout, record_is_unusable: found.is_err(), found: found.ok().flatten() };
        let transaction = session.found_transaction();
        if host.is_dry_run() {
            if let Some(open) =
                transaction.filter(|it| !it.is_committed() && admission != Admission::Supersede)
            {
                let command = open.kind.command();
                events.note(format!(
                    "`{command}` is unfinished on this node, which a dry run leaves as it is"
                ));
            }
            return Box::pin(work(&session)).await;
        }
        if let Some(transaction) = transaction {
            Box::pin(recover(&session.rollout, events, transaction.clone(), admission)).await?;
            // An error's outcome is about this command's own work.
            events.set_changed(false);
        }
        let result = Box::pin(work(&session)).await;
        Box::pin(session.rollout.close(result)).await
    }

    /// Refuses what [`Self::run`] would, for a dry run that has no host yet.
    pub fn check(events: &Events, command: Command) -> Result<()> {
        Self::admit(events, command).map(drop)
    }

    pub fn found_transaction(&self) -> Option<&Transaction> {
        self.found.as_ref().and_then(InProgress::transaction)
    }

    /// Fails if the command is refused. The inner error is that of an unusable record.
    fn admit(events: &Events, command: Command) -> Result<(Result<Option<InProgress>>, Admission)> {
        // That only root can change the node is for preflight to say.
        let host = &Host::forgiving(events);
        let record = match Record::load(host) {
            Ok(record) => record,
            Err(error) => {
                let admission = admit(command, Unfinished::Unknown);
                if admission == Admission::Refuse {
                    return Err(error);
                }
                events.warn("record-unusable", Report::from(&error).message);
                return Ok((Err(error), admission));
            }
        };
        let Some(in_progress) = record.in_progress else {
            return Ok((Ok(None), Admission::Proceed));
        };
        let admission = admit(command, observe(host, &in_progress));
        if admission == Admission::Refuse {
            bail!(refusal(&in_progress));
        }
        Ok((Ok(Some(in_progress)), admission))
    }
}

/// Does with an interrupted transaction what the table has decided.
pub(super) async fn recover(
    executor: &Executor<impl Effects>,
    events: &Events,
    transaction: Transaction,
    admission: Admission,
) -> Result<()> {
    if !matches!(admission, Admission::Resume | Admission::RecoverFirst) {
        return Ok(());
    }
    let is_anothers = admission == Admission::RecoverFirst;
    let error = match executor.resume(transaction).await {
        Ok(()) if is_anothers => return executor.close(Ok(())).await,
        Ok(()) => return Ok(()),
        Err(error) => error,
    };
    executor.release_lease().await;
    // That one has ended, and this command may be the cure for its failure.
    if is_anothers && executor.transaction().is_none() && !events.interrupt().is_received() {
        events.warn("earlier-run-failed", Report::from(&error).message);
        return Ok(());
    }
    Err(error)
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

fn refusal(in_progress: &InProgress) -> Failure {
    let message = format!("`{}` has not finished on this node", in_progress.command());
    Failure::new(Code::NodeInUse, message).next_step(in_progress.way_out())
}

impl Command {
    fn name(self) -> &'static str {
        match self {
            Self::Init | Self::InitNodePhase | Self::InitClusterPhase => "init",
            Self::Join => "join",
            Self::Reset => "reset",
            Self::Change(kind) => kind.command(),
            Self::RenewFiles => "certs renew",
            Self::Snapshot => "etcd snapshot",
            Self::RemoveNode => "node remove",
            Self::Abandon => "abandon",
        }
    }
}
