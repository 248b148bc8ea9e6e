//! What a node remembers between runs: enough to go on with the API server down.

mod format_one;
mod ownership;
mod progress;
#[cfg(test)]
mod tests;
mod transaction;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use progress::{InitProgress, ResetProgress};
pub use transaction::{
    Action, ChangeKind, Direction, Reversibility, Settings, Step, StepState, Transaction,
};

use crate::components::kubelet::{self, Baseline};
use crate::components::patches::{Patches, Target};
use crate::config::{CaPin, CertificateKey, NodeRegistration, Sources, Token};
use crate::io::host::{FileMode, Host, paths};
use crate::report::error::{Code, Failure};
use ownership::{Evidence, Owner};

const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IssuedToken {
    pub token: Token,
    pub expires: Option<Timestamp>,
    /// The id that the configuration asked for, if it named a token.
    pub configured: Option<String>,
    /// Set once the cluster has had the token: if it is missing after that, someone deleted it.
    pub created: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    format_version: u64,
    /// These three tie the record to a cluster, since `kubeadm reset` leaves it behind.
    node_id: Option<String>,
    pub ca_file: PathBuf,
    ca_pins: Vec<CaPin>,
    pub in_progress: Option<InProgress>,
    /// The documents that init last ran with, resolved.
    pub configuration: Option<String>,
    /// One for each entry of `bootstrapTokens`.
    pub tokens: Vec<IssuedToken>,
    pub certificate_key: Option<CertificateKey>,
    pub patches: Patches,
    /// Each component's manifest, and the kubelet's settings, as last rendered. What the live one has
    /// beyond it is a hand edit.
    pub manifests: BTreeMap<String, Value>,
    /// The claim on this node's name of a machine that a join found to be gone.
    pub replaced_claim: Option<String>,
}

/// A node's unfinished operation. It has at most one, and what that knows ends with it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InProgress {
    Init(InitProgress),
    Join,
    Reset(ResetProgress),
    Change(Box<Transaction>),
}

impl InProgress {
    /// The words of its command.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Init(_) => "init",
            Self::Join => "join",
            Self::Reset(_) => "reset",
            Self::Change(transaction) => transaction.kind.command(),
        }
    }

    pub fn transaction(&self) -> Option<&Transaction> {
        match self {
            Self::Change(transaction) => Some(transaction),
            _ => None,
        }
    }

    /// Single phases have no last one, and kubeadm may have run the rest.
    pub fn is_made_of_single_phases(&self) -> bool {
        matches!(self, Self::Init(init) if !init.is_whole_run)
    }

    pub fn next_step(&self) -> String {
        let other = match self {
            Self::Init(_) | Self::Join => "`kubestrap reset` to start over",
            _ => "`kubestrap abandon` to give it up",
        };
        match self.transaction().and_then(|it| it.command_line.as_ref()) {
            Some(line) => format!("run `kubestrap {line}` again; or {other}"),
            None => format!(
                "run `kubestrap {}` again, with the arguments that it had; or {other}",
                self.command()
            ),
        }
    }
}

impl Record {
    pub fn path() -> PathBuf {
        Path::new(paths::STATE).join("record.json")
    }

    /// An empty record if the node has none, or only one from an earlier cluster.
    /// Fails if the record is damaged, or if it cannot be told whose it is.
    pub fn load(host: &Host) -> Result<Self> {
        Ok(Self::load_own(host)?.unwrap_or_default())
    }

    pub fn update(host: &Host, change: impl FnOnce(&mut Self)) -> Result<()> {
        let own = Self::load_own(host)?;
        if own.is_none() && host.exists(Self::path()) && !host.is_dry_run() {
            let place = Self::set_aside(host)?;
            let message = format!("the record of an earlier cluster is now {}", place.display());
            host.events().warn("record-set-aside", message);
        }
        let mut record = own.unwrap_or_default();
        change(&mut record);
        // Their keys come in the order of their source, and another order is no change.
        record.manifests.values_mut().for_each(Value::sort_all_objects);
        record.format_version = FORMAT_VERSION;
        record.tie_to(host)?;
        host.create_directory(paths::STATE, FileMode::Private)?;
        host.write(Self::path(), serde_json::to_vec_pretty(&record)?, FileMode::Private).map(drop)
    }

    /// Gives the file a dated name, which no command reads, and returns that.
    pub fn set_aside(host: &Host) -> Result<PathBuf> {
        let name = Timestamp::now().strftime("record-%Y%m%dT%H%M%S%.3fZ.json").to_string();
        let place = Self::path().with_file_name(name);
        host.move_into_place(&Self::path(), &place).map(|()| place)
    }

    /// `earlier` are the documents that the cluster has had for its kubelets.
    pub fn kubelet_baseline(&self, mut earlier: Vec<Value>) -> Baseline {
        earlier.retain_mut(|it| self.patches.apply(Target::KubeletConfiguration, it).is_ok());
        let flags =
            self.manifests.get(kubelet::RENDERED_FLAGS).cloned().map(serde_json::from_value);
        // Format 1 has no rendered flags.
        let configured = || Some(self.registration()?.kubelet_extra_args.0);
        Baseline {
            document: self.manifests.get(kubelet::RENDERED_DOCUMENT).cloned(),
            earlier,
            flags: flags.and_then(Result::ok).or_else(configured).unwrap_or_default(),
        }
    }

    /// As init was given it. A node that has joined, or that kubeadm set up, has none.
    pub fn registration(&self) -> Option<NodeRegistration> {
        let mut sources = Sources::new();
        sources.file("the node's record", self.configuration.as_ref()?.as_bytes());
        Some(sources.init().ok()?.value.init.node_registration)
    }

    pub fn transaction(&self) -> Option<&Transaction> {
        self.in_progress.as_ref()?.transaction()
    }

    pub fn init_progress(&self) -> Option<InitProgress> {
        match self.in_progress {
            Some(InProgress::Init(progress)) => Some(progress),
            _ => None,
        }
    }

    /// Notes that an init is under way, unless a transaction or a reset is.
    pub fn begin_init(&mut self, is_whole_run: bool) {
        if matches!(self.in_progress, None | Some(InProgress::Init(_) | InProgress::Join)) {
            let mut progress = self.init_progress().unwrap_or_default();
            progress.is_whole_run |= is_whole_run;
            self.in_progress = Some(InProgress::Init(progress));
        }
    }

    pub fn note_stored_configuration(&mut self) {
        if let Some(InProgress::Init(progress)) = &mut self.in_progress {
            progress.configuration_is_stored = true;
        }
    }

    /// One that has skipped storing the configuration goes on as single phases do.
    pub fn end_whole_init(&mut self) {
        let Some(progress) = self.init_progress() else { return };
        let rest = InProgress::Init(InitProgress { is_whole_run: false, ..progress });
        self.in_progress = (!progress.configuration_is_stored).then_some(rest);
    }

    fn load_own(host: &Host) -> Result<Option<Self>> {
        let Some(bytes) = host.read(Self::path())? else { return Ok(None) };
        let mut record =
            Self::parse(host, &bytes).map_err(|error| unusable(&format!("{error:#}")))?;
        match Evidence::gather(host, &record)?.owner() {
            Owner::ThisNode => {}
            Owner::EarlierCluster => return Ok(None),
            Owner::Unknown => bail!(unusable(&format!(
                "it was written under another CA than the one in {}, and {} does not vouch for it",
                record.ca_file.display(),
                paths::NODE_ID
            ))),
        }
        if record.init_progress().is_some_and(|it| it.has_finished(host, &record)) {
            record.in_progress = None;
        }
        Ok(Some(record))
    }

    fn parse(host: &Host, bytes: &[u8]) -> Result<Self> {
        let tree: Value = serde_json::from_slice(bytes).context("it is damaged")?;
        match tree["formatVersion"].as_u64() {
            Some(1) => format_one::migrate(host, tree).context("it is damaged"),
            Some(FORMAT_VERSION) => serde_json::from_value(tree).context("it is damaged"),
            Some(newer) => bail!("its format is {newer}, which needs a newer kubestrap"),
            None => bail!("it has no formatVersion"),
        }
    }

    fn tie_to(&mut self, host: &Host) -> Result<()> {
        if self.ca_file.as_os_str().is_empty() {
            self.ca_file = paths::CLUSTER_CA.into();
        }
        let pins = ownership::pins_on_disk(host, &self.ca_file)?;
        if !pins.is_empty() {
            self.ca_pins = pins;
        }
        if host.is_dry_run() {
            return Ok(());
        }
        let id = self.node_id.get_or_insert_with(|| {
            format!("{}-{}", host.hostname(), Timestamp::now().as_nanosecond())
        });
        host.create_directory(paths::KUBELET, FileMode::Private)?;
        host.write(paths::NODE_ID, format!("{id}\n"), FileMode::Private).map(drop)
    }
}

fn unusable(reason: &str) -> Failure {
    let message = format!("cannot use the node's record {}: {reason}", Record::path().display());
    Failure::new(Code::NodeInUse, message).next_step(
        "put the right record, id file or ca.crt back; or run `kubestrap abandon`, which sets the record aside, with this node's patches and any unfinished operation",
    )
}
