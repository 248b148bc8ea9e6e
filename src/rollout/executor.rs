//! The one executor of transactions. Each change of a step's state is stored before it is acted on.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::Backup;
use super::effects::Effects;
use crate::components::static_pods::Component;
use crate::etcd::{RECOVER_MEMBER, Request};
use crate::node::record::{
    Action, ChangeKind, Direction, InProgress, Reversibility, Settings, StepState, Transaction,
};
use crate::report::error::{Code, Failure, Outcome, Report};
use crate::report::interrupt::Deferral;

pub const RAISE_QUOTA: &str = "raise etcd's quota-backend-bytes with `kubestrap reconfigure --config FILE`, \
    and change nothing else in that run; see \"A full etcd\" in docs/recovery.md";
/// After a signal, the step in hand gets this long to finish before it is undone.
const STEP_GRACE: Duration = Duration::from_secs(30);

pub struct Executor<E> {
    pub effects: E,
    /// As it is stored.
    transaction: RefCell<Option<Transaction>>,
    /// By this run, or by the interrupted one that it has taken over from.
    may_hold_lease: Cell<bool>,
    /// It is stored with a transaction, for whoever has to run it again.
    command_line: Option<String>,
    is_single_phase: Cell<bool>,
    /// Whether the run had changed anything before its transaction began.
    pub(super) was_work_begun: Cell<bool>,
    /// Held once there is no way back, so that a signal cannot leave the node half way.
    deferral: RefCell<Option<Deferral>>,
}

impl<E: Effects> Executor<E> {
    pub fn new(effects: E, command_line: Option<String>) -> Self {
        Self {
            effects,
            transaction: RefCell::default(),
            may_hold_lease: Cell::default(),
            command_line,
            is_single_phase: Cell::default(),
            was_work_begun: Cell::new(true),
            deferral: RefCell::default(),
        }
    }

    /// Such a run does not end what a whole run of its command has left unfinished.
    pub fn set_single_phase(&self) {
        self.is_single_phase.set(true);
    }

    pub fn transaction(&self) -> Option<Transaction> {
        self.transaction.borrow().clone()
    }

    /// Its directory exists only once something was saved. A transaction that was migrated from
    /// format 1 may have an empty path, and so no backup.
    pub(super) fn backup(&self) -> Option<Backup> {
        self.transaction.borrow().as_ref().filter(|it| it.backup.is_absolute()).map(Backup::of)
    }

    pub async fn hold_lease(&self, transaction: &Transaction) -> Result<()> {
        self.may_hold_lease.set(true);
        self.effects.hold_lease(transaction).await
    }

    /// Refuses what a step would refuse, saves what the steps replace, and stores the plan.
    pub async fn begin(&self, mut plan: Transaction) -> Result<()> {
        self.effects.require_usable_files(&plan).await?;
        if plan.steps.iter().any(|step| step.action.needs_lease()) {
            plan.etcd_is_full = self.effects.etcd_is_full().await;
            refuse_under_alarm(&plan)?;
            self.hold_lease(&plan).await?;
        }
        for step in &plan.steps {
            self.require_quorum_without(&step.action).await?;
        }
        plan.command_line.clone_from(&self.command_line);
        plan.is_single_phase = self.has_no_whole_run();
        match self.effects.in_progress()? {
            Some(InProgress::Change(attempt))
                if attempt.kind == plan.kind && !attempt.is_committed() =>
            {
                plan.take_over(*attempt);
            }
            other => plan.previous = other,
        }
        let events = self.effects.events();
        self.was_work_begun.set(events.changes().is_work_begun());
        events.interrupt().check()?;
        let backed_up = self.effects.back_up(&plan).await;
        backed_up.inspect_err(|_| events.changes().set_work_begun(self.was_work_begun.get()))?;
        self.store(plan, Settings::default())
    }

    /// For a command that has no steps to take on this node, but is unfinished until it ends.
    /// Returns the backup that is its own.
    pub fn begin_without_steps(&self, kind: ChangeKind) -> Result<Backup> {
        if let Some(backup) = self.backup() {
            return Ok(backup);
        }
        let backup = Backup::new(kind);
        let empty = Transaction {
            direction: Direction::Committed,
            is_single_phase: self.has_no_whole_run(),
            command_line: self.command_line.clone(),
            ..Transaction::new(kind, backup.directory(), Vec::new())
        };
        self.store(empty, Settings::default())?;
        Ok(backup)
    }

    /// Takes the steps that were planned for this phase.
    pub async fn run_phase(&self, phase: &str) -> Result<()> {
        self.run_steps(|name| name == phase).await
    }

    /// From here on nothing is rolled back. The steps go, since they may hold keys.
    pub fn commit(&self) -> Result<()> {
        let Some(mut transaction) = self.transaction().filter(|it| !it.is_committed()) else {
            return Ok(());
        };
        let settings = std::mem::take(&mut transaction.on_commit);
        transaction.direction = Direction::Committed;
        transaction.steps.clear();
        if !transaction.kind.only_restarts() {
            transaction.previous = None;
        }
        self.store(transaction, settings)
    }

    /// Finishes an interrupted transaction in the direction that it was going.
    pub async fn resume(&self, transaction: Transaction) -> Result<()> {
        let result = self.finish(transaction).await;
        if result.is_err() {
            self.release_lease().await;
        }
        result
    }

    async fn finish(&self, transaction: Transaction) -> Result<()> {
        let (events, command) = (self.effects.events(), transaction.kind.command());
        self.transaction.replace(Some(transaction.clone()));
        self.may_hold_lease.set(transaction.is_committed());
        if transaction.is_committed() {
            return Ok(());
        }
        if self.effects.was_modified_externally(&transaction)? {
            events.note(format!(
                "the manifests have changed since `{command}` was interrupted here, so its remaining steps are dropped"
            ));
            return self.end(Settings::default()).await;
        }
        events.note(format!(
            "`{command}` was interrupted on this node; going on from where it stopped"
        ));
        // Not being able to look is no sign that a step has failed.
        if let Err(error) = self.effects.await_node(&transaction).await {
            let (cause, line) = (Report::from(&error), format!("`{command}` is still unfinished."));
            bail!(Failure::after(&cause, cause.code, Outcome::HalfDone, line));
        }
        self.may_hold_lease.set(true);
        if let Direction::Back { cause, .. } = &transaction.direction {
            return self.resume_rollback(cause).await;
        }
        match self.run_steps(|_| true).await.and_then(|()| self.commit()) {
            Ok(()) => events.note(format!("the steps of the interrupted `{command}` are finished")),
            Err(error) => return Err(self.roll_back(error).await),
        }
        Ok(())
    }

    /// For the end of a command: rolls back what a failure has left open, and releases the Lease.
    pub async fn close(&self, result: Result<()>) -> Result<()> {
        let _deferral = self.effects.events().interrupt().defer();
        let result = match (result, self.transaction()) {
            (Err(error), Some(transaction)) if !transaction.is_committed() => {
                Err(self.roll_back(error).await)
            }
            (Err(error), Some(transaction)) if transaction.kind.continues_after_commit() => {
                Err(error)
            }
            (result, Some(_)) if self.is_single_phase.get() && !self.has_no_whole_run() => result,
            (result, Some(transaction)) if transaction.is_committed() => {
                result.and(self.end(Settings::default()).await)
            }
            (result, _) => result,
        };
        self.release_lease().await;
        result
    }

    fn has_no_whole_run(&self) -> bool {
        self.is_single_phase.get() && self.transaction().is_none_or(|it| it.is_single_phase)
    }

    async fn release_lease(&self) {
        let _deferral = self.effects.events().interrupt().defer();
        if self.may_hold_lease.take() {
            self.effects.release_lease().await;
        }
    }

    async fn run_steps(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let steps = self.transaction().map(|it| it.steps).unwrap_or_default();
        let is_due = |index: &usize| {
            is_chosen(&steps[*index].phase) && steps[*index].state != StepState::Done
        };
        let due: Vec<_> = (0..steps.len()).filter(is_due).collect();
        for together in due.chunk_by(|_, next| steps[*next].runs_with_previous) {
            self.apply(together).await?;
        }
        Ok(())
    }

    async fn apply(&self, indices: &[usize]) -> Result<()> {
        let interrupt = self.effects.events().interrupt();
        interrupt.check()?;
        let mut transaction = self.current()?;
        let actions: Vec<_> =
            indices.iter().map(|it| transaction.steps[*it].action.clone()).collect();
        for action in &actions {
            self.require_permission(&transaction, action).await?;
        }
        for &index in indices {
            let step = &mut transaction.steps[index];
            if step.reversibility == Reversibility::Never {
                transaction.direction = Direction::ForwardOnly;
                self.deferral.borrow_mut().get_or_insert_with(|| interrupt.defer());
            }
            if step.state == StepState::Pending {
                step.state = StepState::Begun(Timestamp::now());
            }
        }
        self.store(transaction.clone(), Settings::default())?;
        let grace = interrupt.defer_for(STEP_GRACE);
        self.effects.apply(&transaction, &actions).await?;
        drop(grace);
        for &index in indices {
            transaction.steps[index].state = StepState::Done;
        }
        self.store(transaction, Settings::default())
    }

    /// The same in both directions. The Lease comes first, since waiting for it can take a while.
    pub(super) async fn require_permission(
        &self,
        transaction: &Transaction,
        action: &Action,
    ) -> Result<()> {
        if action.needs_lease() {
            self.hold_lease(transaction).await?;
        }
        self.require_quorum_without(action).await
    }

    async fn require_quorum_without(&self, action: &Action) -> Result<()> {
        if action.component() != Some(Component::Etcd) {
            return Ok(());
        }
        Ok(self.effects.observe_etcd().await?.may(Request::Stop).require(RECOVER_MEMBER)?)
    }

    /// The Lease goes first: once the transaction is forgotten, nothing says that it may be held.
    pub(super) async fn end(&self, settings: Settings) -> Result<()> {
        self.may_hold_lease.set(true);
        self.release_lease().await;
        self.effects.save(self.current()?.previous, settings)?;
        self.transaction.replace(None);
        Ok(())
    }

    pub(super) fn current(&self) -> Result<Transaction> {
        self.transaction().context("no transaction has begun")
    }

    pub(super) fn store(&self, transaction: Transaction, settings: Settings) -> Result<()> {
        self.effects.save(Some(InProgress::Change(Box::new(transaction.clone()))), settings)?;
        self.transaction.replace(Some(transaction));
        Ok(())
    }
}

/// Restarting another component cannot end the alarm, and it may need to write in order to start.
fn refuse_under_alarm(plan: &Transaction) -> Result<(), Failure> {
    let mut components = plan.steps.iter().filter_map(|step| step.action.component());
    match components.find(|it| *it != Component::Etcd).filter(|_| plan.etcd_is_full) {
        Some(component) => {
            let message = format!(
                "etcd is full (alarm NOSPACE), so the Lease cannot be taken and {component} may not start again"
            );
            Err(Failure::new(Code::Preflight, message).next_step(RAISE_QUOTA))
        }
        None => Ok(()),
    }
}
