//! Reading a record of format 1, which told a node's progress in five separate fields.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Action, ChangeKind, Direction, InProgress, InitProgress, Record, ResetProgress, Reversibility,
    Step, StepState, Transaction,
};
use crate::components::static_pods::{self, Component};
use crate::config::{CaPin, LocalEtcd};
use crate::etcd;
use crate::io::host::{FileMode, Host, PlannedFile, paths};
use crate::pki::Renewable;

const PHASE: &str = "control-plane";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Progress {
    ca: Option<CaPin>,
    unfinished: Option<String>,
    rollout: Option<Rollout>,
    restore_backup: Option<PathBuf>,
    etcd_to_discard: Option<(PathBuf, Timestamp)>,
    configuration_is_stored: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rollout {
    operation: ChangeKind,
    backup: PathBuf,
    intended: BTreeMap<Component, Value>,
    rendered: BTreeMap<String, Value>,
    etcd_is_settled: bool,
}

pub(super) fn migrate(host: &Host, tree: Value) -> Result<Record> {
    let old = Progress::deserialize(&tree)?;
    let mut record = Record::deserialize(&tree)?;
    record.ca_pins = old.ca.into_iter().collect();
    // A manifest that is newer than the note belongs to an etcd that was set up since.
    let written = host.modified(Component::Etcd.manifest_path()).ok();
    let reset_note = old.etcd_to_discard.filter(|(_, noted)| written.is_none_or(|it| it <= *noted));
    let change = |transaction| InProgress::Change(Box::new(transaction));
    record.in_progress = if let Some(backup) = old.restore_backup {
        Some(change(restore(host, backup, &record)?))
    } else if let Some((directory, _)) = reset_note {
        let data_directory = Some(directory);
        Some(InProgress::Reset(ResetProgress { data_directory, was_only_voter: false }))
    } else if let Some(rollout) = old.rollout {
        let is_in_place = |component, next: &Value| {
            let live = static_pods::read(host, component).ok().flatten();
            live.is_some_and(|it| it["spec"] == next["spec"])
        };
        Some(change(steps_in_place(rollout, &record, is_in_place)))
    } else {
        match old.unfinished.as_deref() {
            None => None,
            // Only a whole run noted that it had stored the configuration.
            Some("init") => Some(InProgress::Init(InitProgress {
                is_whole_run: old.configuration_is_stored,
                configuration_is_stored: old.configuration_is_stored,
            })),
            Some("join") => Some(InProgress::Join),
            Some(other) => {
                let kind = ChangeKind::deserialize(Value::from(other))?;
                let empty = Transaction::new(kind, PathBuf::new(), Vec::new());
                Some(change(Transaction { direction: Direction::Committed, ..empty }))
            }
        }
    };
    Ok(record)
}

/// It did not record how far it had got, nor where the old data went.
fn restore(host: &Host, backup: PathBuf, record: &Record) -> Result<Transaction> {
    let recorded =
        record.manifests.get(Component::Etcd.name()).and_then(static_pods::data_directory);
    let data_directory = recorded.map_or(LocalEtcd::default().data_dir, PathBuf::from);
    let is_before_swap = etcd::has_data(host, &data_directory)
        && etcd::has_data(host, &etcd::staged_data(&data_directory));
    let old_data = is_before_swap.then(|| host.place_aside(&data_directory)).transpose()?;
    let swap = Step::new("data", Action::SwapData { data_directory, old_data });
    let transaction = Transaction::new(ChangeKind::Restore, backup, vec![begun(swap)]);
    Ok(Transaction { direction: Direction::ForwardOnly, ..transaction })
}

/// It did not store the certificates that it was going to write. So the transaction has only the
/// steps that it had begun, to be checked or undone, and its command then plans the rest anew.
fn steps_in_place(
    rollout: Rollout,
    record: &Record,
    is_in_place: impl Fn(Component, &Value) -> bool,
) -> Transaction {
    let mut steps =
        vec![Step { state: StepState::Done, ..Step::new(PHASE, possible_files(record)) }];
    if rollout.operation == ChangeKind::Reconfigure {
        steps.push(begun(Step::new(PHASE, Action::RestartKubelet)));
    }
    for (&component, next) in rollout.intended.iter().filter(|(it, next)| is_in_place(**it, next)) {
        let before = record.manifests.get(component.name()).unwrap_or(&Value::Null);
        let step = begun(Step::replace(PHASE, component, before, next));
        if component == Component::Etcd && rollout.etcd_is_settled {
            let reversibility = Reversibility::UntilHealthy;
            steps.insert(0, Step { state: StepState::Done, reversibility, ..step });
        } else {
            steps.push(step);
        }
    }
    steps.push(Step::new(PHASE, Action::AwaitHealth));
    let mut transaction = Transaction::new(rollout.operation, rollout.backup, steps);
    transaction.on_commit.manifests = rollout.rendered;
    transaction.on_commit = transaction.settings_of(transaction.steps.iter());
    transaction
}

/// Undoing this puts back those that the backup has.
fn possible_files(record: &Record) -> Action {
    let api_server = record.manifests.get(Component::ApiServer.name());
    let certificates =
        api_server.and_then(static_pods::certificates_directory).unwrap_or(Path::new(paths::PKI));
    let renewed = Renewable::ALL.iter().flat_map(|it| it.files(certificates, paths::KUBERNETES));
    let files = renewed.chain([paths::KUBELET_CONFIG.into()]);
    let files = files.map(|path| PlannedFile::new(path, "", FileMode::Private)).collect();
    Action::WriteFiles { files, summaries: Vec::new() }
}

fn begun(step: Step) -> Step {
    Step { state: StepState::Begun(Timestamp::UNIX_EPOCH), ..step }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollout_keeps_only_the_steps_that_it_had_begun() {
        let text = include_str!("../../../tests/fixtures/format-1/upgrade/record.json");
        let (old, record): (Progress, Record) =
            (serde_json::from_str(text).unwrap(), serde_json::from_str(text).unwrap());
        let transaction =
            steps_in_place(old.rollout.unwrap(), &record, |it, _| it == Component::ApiServer);
        let components = transaction.steps.iter().filter_map(|step| step.action.component());
        assert_eq!(components.collect::<Vec<_>>(), [Component::ApiServer]);
        assert_eq!(Vec::from_iter(transaction.on_commit.manifests.keys()), ["kube-apiserver"]);
        assert!(transaction.backup.ends_with("kubestrap-backup-20261229T124649.227Z"));
    }
}
