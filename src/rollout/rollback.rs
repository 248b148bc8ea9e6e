//! Going back: as far as the last irreversible step, under the rules of going forward.

use anyhow::Result;

use super::effects::Effects;
use super::executor::Executor;
use crate::components::static_pods::Component;
use crate::node::record::{
    Action, ChangeKind, Direction, Reversibility, Settings, Step, StepState, Transaction,
};
use crate::report::error::{Code, Failure, Outcome, Report};

/// A rollback that has put back all that it may.
struct Undone {
    /// Whether any step had something to undo.
    has_undone: bool,
    /// The steps that stay in effect.
    kept: Vec<Step>,
    health: Result<()>,
}

impl<E: Effects> Executor<E> {
    /// Returns `error`, together with how the rollback went.
    pub(super) async fn roll_back(&self, error: anyhow::Error) -> anyhow::Error {
        let (events, cause) = (self.effects.events(), Report::from(&error));
        let Some(transaction) = self.transaction() else { return error };
        if matches!(transaction.direction, Direction::ForwardOnly) {
            return left_unfinished(&transaction, &cause).into();
        }
        match self.undo_all(&cause).await {
            Ok(undone) if !undone.has_undone && undone.kept.is_empty() => {
                events.changes().set_work_begun(self.was_work_begun.get());
                error
            }
            Ok(undone) => undone.into_failure(&transaction, &cause).into(),
            Err(error) => stopped(&transaction, &cause, &error).into(),
        }
    }

    /// The command goes on afterwards, since it may be the cure for what is still wrong.
    pub(super) async fn resume_rollback(&self, cause: &Report) -> Result<()> {
        let transaction = self.current()?;
        let undone =
            self.undo_all(cause).await.map_err(|error| stopped(&transaction, cause, &error))?;
        self.effects.events().note(undone.into_failure(&transaction, cause));
        Ok(())
    }

    /// Ends the transaction, unless a step could not be undone.
    async fn undo_all(&self, cause: &Report) -> Result<Undone> {
        let events = self.effects.events();
        let _deferral = events.interrupt().defer();
        let mut transaction = self.current()?;
        let mut kept = self.count_irreversible(&transaction).await;
        if let Direction::Back { kept: earlier, .. } = transaction.direction {
            kept = kept.max(earlier);
        }
        transaction.direction = Direction::Back { cause: cause.clone(), kept };
        self.store_if_possible(&transaction);

        let order = undo_order(&transaction.steps, kept);
        if !order.is_empty() {
            let headline = cause.message.lines().next().unwrap_or_default().trim_end_matches(':');
            events.step(format!("{headline}; putting the previous files back"));
        }
        let mut health = Ok(());
        for index in order {
            let action = transaction.steps[index].action.clone();
            self.require_permission(&transaction, &action).await?;
            // It may have started while this waited for the Lease.
            if action.component().is_some() && self.count_irreversible(&transaction).await > index {
                break;
            }
            self.effects.undo(&transaction, &action).await?;
            // With its files back, what is still wrong was wrong before, so the rest goes on.
            health = health.and(self.effects.await_undone(&transaction, &action).await);
            transaction.steps[index].state = StepState::Undone;
            self.store_if_possible(&transaction);
        }
        let has_undone = transaction.steps.iter().any(|step| step.state == StepState::Undone);
        let checks_health =
            transaction.steps.iter().any(|it| matches!(it.action, Action::AwaitHealth));
        if has_undone && checks_health && health.is_ok() {
            health = self.effects.apply(&transaction, &[Action::AwaitHealth]).await;
        }
        let stays = |step: &&Step| step.is_applied() && !matches!(step.action, Action::AwaitHealth);
        let kept: Vec<_> = transaction.steps.iter().filter(stays).cloned().collect();
        self.end(transaction.settings_of(kept.iter())).await?;
        Ok(Undone { has_undone, kept, health })
    }

    /// The number of steps up to the last irreversible one. It may rest on those before it.
    async fn count_irreversible(&self, transaction: &Transaction) -> usize {
        for (index, step) in transaction.steps.iter().enumerate().rev() {
            let is_irreversible = match (step.reversibility, step.state) {
                (Reversibility::UntilHealthy | Reversibility::UntilStarted, StepState::Done) => {
                    true
                }
                (Reversibility::UntilStarted, StepState::Begun(_)) => {
                    self.effects.may_have_started(transaction, step).await
                }
                _ => false,
            };
            if is_irreversible {
                return index + 1;
            }
        }
        0
    }

    /// A full disk must not stop the rollback that frees it.
    fn store_if_possible(&self, transaction: &Transaction) {
        if let Err(error) = self.store(transaction.clone(), Settings::default()) {
            self.effects.events().detail(format!("{error:#}"));
        }
    }
}

/// Files come first, so that what restarts finds the old ones. The rest goes in reverse: that
/// starts with what failed, and leaves no client newer than its API server.
fn undo_order(steps: &[Step], kept: usize) -> Vec<usize> {
    let needs_undo = |index: &usize| {
        steps[*index].is_applied() && steps[*index].reversibility != Reversibility::NothingToUndo
    };
    let mut order: Vec<_> = (kept..steps.len()).rev().filter(needs_undo).collect();
    order.sort_by_key(|index| match steps[*index].action {
        Action::WriteFiles { .. } => 0,
        Action::RestartKubelet => 1,
        _ => 2,
    });
    order
}

impl Undone {
    fn into_failure(self, transaction: &Transaction, cause: &Report) -> Failure {
        let mut lines: Vec<_> = self.kept.iter().map(why_it_stays).collect();
        let mut step = match &cause.next_step {
            _ if cause.cause == Code::Interrupted => "run this command again".to_owned(),
            Some(step) => step.clone(),
            None => "fix the cause and run this command again".to_owned(),
        };
        let has_failed = |it: &Step| {
            it.state != StepState::Done && it.action.component() == Some(Component::Etcd)
        };
        if transaction.takes_snapshot && self.kept.iter().any(has_failed) {
            step += &format!(
                "; or go back to the snapshot from before this run with `kubestrap etcd restore {}`",
                transaction.backup.display()
            );
        }
        let code = match &self.health {
            Err(error) => {
                lines.push(format!(
                    "The rollback failed too: the previous files are back, but {error:#}"
                ));
                step = "see `kubestrap doctor`, and \"A failed rollback\" in docs/recovery.md"
                    .to_owned();
                Code::RollbackFailed
            }
            Ok(()) if !self.has_undone => cause.code,
            Ok(()) => {
                let state = match transaction.kind {
                    _ if !self.kept.is_empty() => "all else is as it was",
                    ChangeKind::Upgrade => "the previous version is serving again",
                    ChangeKind::Restore => "this node's files and data are as they were",
                    _ => "this node is healthy with its previous files again",
                };
                lines.push(format!("Rolled back: {state}."));
                Code::RolledBack
            }
        };
        let is_clean = self.kept.is_empty() && self.health.is_ok();
        let outcome = if is_clean { Outcome::RolledBack } else { Outcome::HalfDone };
        Failure::after(cause, code, outcome, lines.join("\n")).next_step(step)
    }
}

fn why_it_stays(step: &Step) -> String {
    let action = &step.action;
    match (step.reversibility, action.component()) {
        (Reversibility::NothingToUndo, _) if step.state == StepState::Done => format!("Done: {action}."),
        (Reversibility::NothingToUndo, _) => format!("Begun, and left to the kubelet: {action}."),
        (Reversibility::Always, _) => format!("Not undone either: {action}."),
        (_, Some(Component::Etcd)) => {
            "The new etcd stays: it may have changed its data, which the older one could not read.".to_owned()
        }
        _ => "The new kube-apiserver stays: what it may have encrypted cannot be read without its keys.".to_owned(),
    }
}

fn stopped(transaction: &Transaction, cause: &Report, error: &anyhow::Error) -> Failure {
    let (problem, command) = (Report::from(error), transaction.kind.command());
    let line = format!("The rollback failed too: {}", problem.message);
    Failure::after(cause, Code::RollbackFailed, Outcome::HalfDone, line).next_step(format!(
        "{}. Then run `kubestrap {command}` again, which finishes the rollback, or `kubestrap abandon`; the previous files are in {}",
        problem.next_step.as_deref().unwrap_or("see `kubestrap doctor`"),
        transaction.backup.display()
    ))
}

fn left_unfinished(transaction: &Transaction, cause: &Report) -> Failure {
    let command = transaction.kind.command();
    let mut line = format!(
        "`{command}` is past the point where it can be rolled back, and this node's control plane may be stopped."
    );
    if let Some((_, Some(old_data))) = transaction.data_swap() {
        line += &format!(" Its place for the old data is {}.", old_data.display());
    }
    Failure::after(cause, cause.code, Outcome::HalfDone, line).next_step(format!(
        "fix any cause and run `kubestrap {command}` again; `kubestrap abandon` gives up, and starts this node with the data that it has"
    ))
}
