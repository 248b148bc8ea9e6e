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
use crate::config::{CaPin, LocalEtcd};
use crate::error::{Code, Failure, Report};
use crate::host::{PlannedFile, Visibility, paths};
use crate::pki::Renewable;
use crate::static_pods::{self, Component};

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

pub(super) fn migrate(tree: Value) -> Result<Record> {
    let old = Progress::deserialize(&tree)?;
    let mut record = Record::deserialize(&tree)?;
    record.ca_pins = old.ca.into_iter().collect();
    let change = |transaction| InProgress::Change(Box::new(transaction));
    record.in_progress = if let Some(backup) = old.restore_backup {
        Some(change(restore(backup, &record)))
    } else if let Some((directory, _)) = old.etcd_to_discard {
        let data_directory = Some(directory);
        Some(InProgress::Reset(ResetProgress { data_directory, was_only_voter: false }))
    } else if let Some(rollout) = old.rollout {
        Some(change(rolling_back(rollout, &record)))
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
fn restore(backup: PathBuf, record: &Record) -> Transaction {
    let recorded = record.manifests.get(Component::Etcd.name()).and_then(static_pods::data_folder);
    let data_directory = recorded.map_or(LocalEtcd::default().data_dir, PathBuf::from);
    let swap = Step::new("data", Action::SwapData { data_directory, old_data: None });
    let transaction = Transaction::new(ChangeKind::Restore, backup, vec![begun(swap)]);
    Transaction { direction: Direction::ForwardOnly, ..transaction }
}

/// It did not store the certificates that it was going to write, so it cannot be finished. It is
/// undone, and its command then plans it anew.
fn rolling_back(rollout: Rollout, record: &Record) -> Transaction {
    let replace = |(component, next): (&Component, &Value)| {
        let before = record.manifests.get(component.name()).unwrap_or(&Value::Null);
        let step = begun(Step::replace(PHASE, *component, before, next));
        match *component == Component::Etcd && rollout.etcd_is_settled {
            true => {
                Step { state: StepState::Done, reversibility: Reversibility::UntilHealthy, ..step }
            }
            false => step,
        }
    };
    let (etcd, others): (Vec<_>, Vec<_>) = rollout
        .intended
        .iter()
        .map(replace)
        .partition(|step| step.action.component() == Some(Component::Etcd));
    let mut steps = etcd;
    steps.push(begun(Step::new(PHASE, possible_files(record))));
    if rollout.operation == ChangeKind::Reconfigure {
        steps.push(begun(Step::new(PHASE, Action::RestartKubelet)));
    }
    steps.extend(others);
    let cause = Failure::new(Code::Interrupted, "an earlier release of kubestrap was interrupted");
    let mut transaction = Transaction::new(rollout.operation, rollout.backup, steps);
    transaction.direction = Direction::Back { cause: Report::from(&cause.into()), kept: None };
    transaction.on_commit.manifests = rollout.rendered;
    transaction
}

/// Undoing this puts back those that the backup has.
fn possible_files(record: &Record) -> Action {
    let api_server = record.manifests.get(Component::ApiServer.name());
    let certificates =
        api_server.and_then(static_pods::certificates_folder).unwrap_or(Path::new(paths::PKI));
    let renewed = Renewable::ALL.iter().flat_map(|it| it.files(certificates, paths::KUBERNETES));
    let files = renewed.chain([paths::KUBELET_CONFIG.into()]);
    let files = files.map(|path| PlannedFile::new(path, "", Visibility::Private)).collect();
    Action::WriteFiles { files, summaries: Vec::new() }
}

fn begun(step: Step) -> Step {
    Step { state: StepState::Begun(Timestamp::UNIX_EPOCH), ..step }
}
