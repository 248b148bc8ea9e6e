//! A change to a running node as data: a command plans the steps, and `rollout` runs them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{InProgress, Record};
use crate::components::patches::Patches;
use crate::components::static_pods::{self, Component};
use crate::config::{CriSocket, Duration, Timeouts};
use crate::io::host::PlannedFile;
use crate::pki::Renewal;
use crate::report::error::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Upgrade,
    Reconfigure,
    Renew,
    Restart,
    Restore,
    /// This node's part in one stage of an operation on the whole cluster.
    Stage,
    SetAddress,
}

impl ChangeKind {
    pub fn command(self) -> &'static str {
        match self {
            Self::Upgrade => "upgrade",
            Self::Reconfigure => "reconfigure",
            Self::Renew => "certs renew all --restart",
            Self::Restart => "restart",
            Self::Restore => "etcd restore",
            Self::Stage => "operation run",
            Self::SetAddress => "node set-address",
        }
    }

    /// Whether its command still has objects in the cluster to change after the commit.
    pub fn continues_after_commit(self) -> bool {
        matches!(self, Self::Upgrade | Self::Reconfigure)
    }

    /// Whether it leaves every setting of the cluster as it was.
    pub fn only_restarts(self) -> bool {
        matches!(self, Self::Renew | Self::Restart | Self::SetAddress)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transaction {
    pub kind: ChangeKind,
    /// Without the program's name. None of these commands takes a secret as an argument.
    pub command_line: Option<String>,
    pub direction: Direction,
    pub steps: Vec<Step>,
    /// Holds what the steps replace.
    pub backup: PathBuf,
    pub takes_snapshot: bool,
    /// For each step.
    pub timeout: Duration,
    /// etcd had its NOSPACE alarm on at the start, so nothing else that restarts would come back.
    pub etcd_is_full: bool,
    /// No whole run of its command is waiting to be finished.
    pub is_single_phase: bool,
    pub on_commit: Settings,
    /// What was unfinished before, and is so again unless this takes its place.
    pub previous: Option<InProgress>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    Forward,
    /// A step that can never be undone has begun.
    ForwardOnly,
    /// `kept` is how many of the first steps are known to stay.
    Back {
        cause: Report,
        kept: usize,
    },
    /// The node's part is done, and is never rolled back.
    Committed,
}

/// What the record is to say, but only once it has worked.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    pub manifests: BTreeMap<String, Value>,
    pub patches: Option<Patches>,
    pub configuration: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The phase that runs it.
    pub phase: String,
    pub action: Action,
    pub reversibility: Reversibility,
    pub state: StepState,
    /// It is taken at the same time as the step before it.
    #[serde(default)]
    pub runs_with_previous: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    WriteFiles {
        files: Vec<PlannedFile>,
        summaries: Vec<String>,
    },
    RestartKubelet,
    /// Also for a restart, whose manifest differs only in an annotation.
    ReplaceComponent {
        component: Component,
        manifest: Value,
        is_restart: bool,
    },
    /// The kubelet and every component but etcd at once, on a node that is out of service.
    RestartTogether,
    AwaitHealth,
    /// Its containers go on running.
    StopKubelet,
    StartKubelet,
    CreateStaging {
        data_directory: PathBuf,
    },
    /// Takes the manifests away. `replaced_files` are saved with them.
    StopControlPlane {
        node: String,
        socket: CriSocket,
        /// `None` if etcd is external.
        data_directory: Option<PathBuf>,
        replaced_files: Vec<PathBuf>,
    },
    /// Moves etcd's data to `old_data`, and the staged data into its place.
    SwapData {
        data_directory: PathBuf,
        old_data: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reversibility {
    Always,
    NothingToUndo,
    /// It is not undone once it has been healthy.
    UntilHealthy,
    /// It may change the data as soon as it starts, healthy or not.
    UntilStarted,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StepState {
    Pending,
    Begun(Timestamp),
    Done,
    Undone,
}

impl Transaction {
    pub fn new(kind: ChangeKind, backup: impl Into<PathBuf>, steps: Vec<Step>) -> Self {
        Self {
            kind,
            command_line: None,
            direction: Direction::Forward,
            steps,
            backup: backup.into(),
            takes_snapshot: false,
            timeout: Timeouts::default().upgrade_manifests,
            etcd_is_full: false,
            is_single_phase: false,
            on_commit: Settings::default(),
            previous: None,
        }
    }

    /// For a second attempt with the same steps: undoing it has to undo the first too.
    pub fn take_over(&mut self, attempt: Self) {
        if matches!(attempt.direction, Direction::ForwardOnly) {
            self.direction = Direction::ForwardOnly;
        }
        for (step, earlier) in self.steps.iter_mut().zip(&attempt.steps) {
            if earlier.is_applied() {
                step.state = StepState::Begun(Timestamp::now());
            }
        }
        self.previous = attempt.previous;
    }

    pub fn is_committed(&self) -> bool {
        matches!(self.direction, Direction::Committed)
    }

    /// In order. etcd may get two, on its way to another minor.
    pub fn manifests_of(&self, wanted: Component) -> impl Iterator<Item = &Value> {
        self.steps.iter().filter_map(move |step| match &step.action {
            Action::ReplaceComponent { component, manifest, .. } if *component == wanted => {
                Some(manifest)
            }
            _ => None,
        })
    }

    pub fn manifest_before(&self, component: Component, manifest: &Value) -> Option<&Value> {
        self.manifests_of(component).take_while(|it| *it != manifest).last()
    }

    /// The directory of etcd's data and the place for the old data, if this is a restore.
    pub fn data_swap(&self) -> Option<(&PathBuf, Option<&PathBuf>)> {
        self.steps.iter().find_map(|step| match &step.action {
            Action::SwapData { data_directory, old_data } => {
                Some((data_directory, old_data.as_ref()))
            }
            _ => None,
        })
    }

    /// What to record of `steps`, which stay although the transaction is not committed.
    /// An API server's new encryption flags are left to count as hand edits, which no command drops.
    pub fn settings_of<'a>(&self, steps: impl Iterator<Item = &'a Step>) -> Settings {
        let mut settings = Settings::default();
        for step in steps {
            let Some(component) = step.action.component() else { continue };
            if let Some(rendered) = self.on_commit.manifests.get(component.name())
                && !step.brings_keys()
            {
                settings.manifests.insert(component.name().to_owned(), rendered.clone());
            }
        }
        settings
    }
}

impl Settings {
    pub fn apply_to(self, record: &mut Record) {
        record.manifests.extend(self.manifests);
        record.configuration = self.configuration.or(record.configuration.take());
        if let Some(patches) = self.patches {
            record.patches = patches;
        }
    }
}

impl Step {
    pub fn new(phase: &str, action: Action) -> Self {
        let reversibility = match action {
            Action::SwapData { .. } => Reversibility::Never,
            Action::AwaitHealth | Action::RestartTogether | Action::StartKubelet => {
                Reversibility::NothingToUndo
            }
            _ => Reversibility::Always,
        };
        Self {
            phase: phase.to_owned(),
            action,
            reversibility,
            state: StepState::Pending,
            runs_with_previous: false,
        }
    }

    /// `None` if there is nothing to write.
    pub fn renew(phase: &str, renewals: Vec<Renewal>) -> Option<Self> {
        let summaries: Vec<_> = renewals.iter().map(|it| it.summary.clone()).collect();
        let files: Vec<_> = renewals.into_iter().flat_map(|it| it.files).collect();
        (!files.is_empty()).then(|| Self::new(phase, Action::WriteFiles { files, summaries }))
    }

    pub fn replace(phase: &str, component: Component, live: &Value, next: &Value) -> Self {
        let action =
            Action::ReplaceComponent { component, manifest: next.clone(), is_restart: false };
        Self { reversibility: Reversibility::of(component, live, next), ..Self::new(phase, action) }
    }

    pub fn restart(phase: &str, component: Component, mut manifest: Value) -> Self {
        static_pods::mark_for_restart(&mut manifest);
        Self::new(phase, Action::ReplaceComponent { component, manifest, is_restart: true })
    }

    pub fn with_nothing_to_undo(self) -> Self {
        Self { reversibility: Reversibility::NothingToUndo, ..self }
    }

    /// Whether it gives the API server another encryption configuration.
    pub fn brings_keys(&self) -> bool {
        self.action.component() == Some(Component::ApiServer)
            && self.reversibility == Reversibility::UntilStarted
    }

    /// Whether any of it may be in effect.
    pub fn is_applied(&self) -> bool {
        matches!(self.state, StepState::Begun(_) | StepState::Done)
    }
}

impl Action {
    pub fn component(&self) -> Option<Component> {
        match self {
            Self::ReplaceComponent { component, .. } => Some(*component),
            _ => None,
        }
    }

    pub fn needs_lease(&self) -> bool {
        matches!(self, Self::ReplaceComponent { .. } | Self::RestartKubelet | Self::RestartTogether)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteFiles { files, .. } => {
                let paths: Vec<_> = files.iter().map(|it| it.path.to_string_lossy()).collect();
                write!(out, "the new {}", paths.join(", "))
            }
            Self::RestartKubelet => write!(out, "the kubelet's restart"),
            Self::ReplaceComponent { component, is_restart: true, .. } => {
                write!(out, "the restart of {component}")
            }
            Self::ReplaceComponent { component, .. } => write!(out, "the new {component}"),
            Self::RestartTogether => write!(out, "the control plane's restart"),
            Self::AwaitHealth => write!(out, "the check of the control plane's health"),
            Self::StopKubelet => write!(out, "stopping the kubelet"),
            Self::StartKubelet => write!(out, "starting the kubelet"),
            Self::CreateStaging { .. } => write!(out, "unpacking the snapshot"),
            Self::StopControlPlane { .. } => write!(out, "stopping the control plane"),
            Self::SwapData { .. } => write!(out, "replacing etcd's data"),
        }
    }
}

impl Reversibility {
    fn of(component: Component, live: &Value, next: &Value) -> Self {
        let minor = |manifest| Some(static_pods::image_version(manifest)?.minor());
        let keys = |manifest| {
            let flag = static_pods::flag_value(manifest, static_pods::ENCRYPTION_FLAG);
            flag.map(|flag| (flag, static_pods::encryption_config(manifest)))
        };
        match component {
            Component::Etcd if static_pods::image(live) == static_pods::image(next) => Self::Always,
            Component::Etcd if minor(live).is_some() && minor(live) == minor(next) => {
                Self::UntilHealthy
            }
            // A newer minor migrates the data, which the older one then cannot read.
            Component::Etcd => Self::UntilStarted,
            // What it writes with new keys cannot be read without them.
            Component::ApiServer if keys(next).is_some() && keys(next) != keys(live) => {
                Self::UntilStarted
            }
            _ => Self::Always,
        }
    }
}
