//! What a node remembers between runs: enough to go on with the API server down.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{CaPin, CertificateKey, Token};
use crate::error::{Code, Failure};
use crate::host::{Host, Visibility, paths};
use crate::patches::Patches;
use crate::pki::Certificate;

const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Init,
    Join,
    Upgrade,
    Reconfigure,
    Renew,
    Restore,
}

impl Operation {
    /// The words of its command.
    pub fn command(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Join => "join",
            Self::Upgrade => "upgrade",
            Self::Reconfigure => "reconfigure",
            Self::Renew => "certs renew all --restart",
            Self::Restore => "etcd restore",
        }
    }

    /// The series that its backups are in.
    pub fn backups(self) -> &'static str {
        match self {
            Self::Reconfigure => "reconfigure",
            Self::Renew => "renew",
            Self::Restore => "restore",
            _ => "backup",
        }
    }

    /// For any other command that would get in its way.
    pub fn refusal(self) -> Failure {
        let command = self.command();
        Failure::new(Code::NodeInUse, format!("`{command}` was interrupted on this node"))
            .next_step(format!(
                "run `kubestrap {command}` again first, with the arguments that it had"
            ))
    }
}

/// Components are being replaced. Until this is cleared, the backup can put them back.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnfinishedRollout {
    pub operation: Operation,
    pub backup: PathBuf,

    /// The manifests that it set out to write, by component.
    pub intended: BTreeMap<String, Value>,
    /// The same without the hand edits.
    pub rendered: BTreeMap<String, Value>,
    /// The new etcd has been healthy, so it stays whatever becomes of the rest.
    pub etcd_is_settled: bool,
}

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
    /// Ties the record to a cluster, since `kubeadm reset` leaves it behind.
    pub ca_file: PathBuf,
    ca: Option<CaPin>,
    pub unfinished: Option<Operation>,
    pub rollout: Option<UnfinishedRollout>,
    /// The backup that holds this node's manifests while a restore has them out of place.
    pub restore_backup: Option<PathBuf>,
    /// The data of an etcd member that reset has taken out of its cluster, and since when.
    pub etcd_to_discard: Option<(PathBuf, Timestamp)>,
    /// The documents that init last ran with, resolved.
    pub configuration: Option<String>,
    /// init has put that configuration in the cluster, which may be in use since.
    pub configuration_is_stored: bool,
    /// One for each entry of `bootstrapTokens`.
    pub tokens: Vec<IssuedToken>,
    pub certificate_key: Option<CertificateKey>,
    pub patches: Patches,
    /// Each component's manifest as last rendered. What the live one has beyond it is a hand edit.
    pub manifests: BTreeMap<String, Value>,
}

impl Record {
    pub fn path() -> PathBuf {
        Path::new(paths::STATE).join("record.json")
    }

    /// An empty record if the node has none, or only one from an earlier cluster.
    pub fn load(host: &Host) -> Result<Self> {
        let Some(bytes) = host.read(Self::path())? else { return Ok(Self::default()) };
        let record = Self::parse(&bytes)
            .with_context(|| format!("cannot use {}", Self::path().display()))?;
        let pins = record.pins_on_disk(host)?;
        Ok(if record.ca.is_none_or(|ca| pins.contains(&ca)) { record } else { Self::default() })
    }

    pub fn update(host: &Host, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut record = Self::load(host)?;
        change(&mut record);
        record.format_version = FORMAT_VERSION;
        if record.ca_file.as_os_str().is_empty() {
            record.ca_file = paths::CLUSTER_CA.into();
        }
        record.ca = record.pins_on_disk(host)?.first().copied();
        host.create_folder(paths::STATE, Visibility::Private)?;
        host.write(Self::path(), serde_json::to_vec_pretty(&record)?, Visibility::Private).map(drop)
    }

    /// Ends `operation`, if it is the unfinished one.
    pub fn finish(host: &Host, operation: Operation) -> Result<()> {
        if Self::load(host)?.unfinished != Some(operation) {
            return Ok(());
        }
        Self::update(host, |record| record.unfinished = None)
    }

    /// The operation that has left the node's files half changed. An upgrade past its rollout has
    /// not: the versions then tell what is left to do.
    pub fn half_done(&self) -> Option<Operation> {
        self.restore_backup
            .as_ref()
            .map(|_| Operation::Restore)
            .or(self.rollout.as_ref().map(|it| it.operation))
    }

    pub fn make_way_for(&self, operation: Operation) -> Result<(), Failure> {
        self.half_done()
            .filter(|other| *other != operation)
            .map_or(Ok(()), |other| Err(other.refusal()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let tree: Value = serde_json::from_slice(bytes).context("it is damaged")?;
        match tree["formatVersion"].as_u64() {
            Some(FORMAT_VERSION) => serde_json::from_value(tree).context("it is damaged"),
            Some(newer) => bail!("its format is {newer}, which needs a newer kubestrap"),
            None => bail!("it has no formatVersion"),
        }
    }

    fn pins_on_disk(&self, host: &Host) -> Result<Vec<CaPin>> {
        let bundle = host.read(&self.ca_file)?.and_then(|pem| Certificate::parse_bundle(&pem).ok());
        Ok(bundle.iter().flatten().map(Certificate::pin).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_one_opens_whole() {
        let record = Record::parse(
            br#"{"formatVersion": 1, "caFile": "/etc/kubernetes/pki/ca.crt", "unfinished": "init",
                 "configuration": "kind: InitConfiguration", "manifests": {"etcd": {"kind": "Pod"}},
                 "tokens": [{"token": "abcdef.0123456789abcdef", "expires": "2030-01-01T00:00:00Z",
                             "configured": null, "created": true}]}"#,
        )
        .unwrap();
        assert_eq!(record.unfinished, Some(Operation::Init));
        assert_eq!(record.tokens[0].token.id(), "abcdef");
        assert_eq!(record.manifests["etcd"]["kind"], "Pod");
    }

    #[test]
    fn a_newer_format_is_refused_rather_than_misread() {
        let error = Record::parse(br#"{"formatVersion": 2}"#).err().unwrap();
        assert!(error.to_string().contains("newer kubestrap"));
    }
}
