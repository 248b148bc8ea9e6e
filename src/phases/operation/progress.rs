//! `operation show`, `advance`, `cancel` and `share-keys`, which change nothing on this node.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::local_node::LocalNode;
use crate::cluster::operation::{NodeProgress, Operation, OperationStatus, Stage};
use crate::cluster::operation_lease;
use crate::config::CertificateKey;
use crate::io::host::Host;
use crate::io::kube::Cluster;
use crate::node;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::report::text::some_of;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// Null if none is unfinished.
    pub operation: Option<OperationStatus>,
    /// Every Node, while there is an operation.
    pub nodes: Vec<NodeProgress>,
}

#[derive(Serialize, JsonSchema)]
pub struct SharedKeys {
    /// What `operation run keys` takes on the other control-plane nodes.
    key: CertificateKey,
}

impl Progress {
    pub(super) async fn of(api: &Cluster, operation: Option<&Operation>) -> Result<Self> {
        let Some(operation) = operation else { return Ok(Self::default()) };
        Ok(Self { operation: Some(operation.status()), nodes: operation.progress(api).await? })
    }
}

impl CommandResult for Progress {
    const IS_PROSE: bool = true;

    fn text(&self) -> Option<String> {
        let Some(operation) = &self.operation else {
            return Some("No operation is unfinished.".to_owned());
        };
        let pending =
            some_of(operation.pending(&self.nodes).into_iter().map(|it| it.name.as_str()));
        let rest =
            Vec::from_iter(operation.remaining().iter().skip(1).map(|it| it.name.to_string()))
                .join(", ");
        Some(format!(
            "{}, which runs on {}.\nYet to do it: {}.\nThe stages after it: {}.",
            operation.line(),
            operation.scope(),
            pending.as_deref().unwrap_or("none"),
            if rest.is_empty() { "none" } else { &rest }
        ))
    }
}

impl CommandResult for SharedKeys {
    const SHOWS_SECRETS: bool = true;

    fn text(&self) -> Option<String> {
        Some(self.key.reveal())
    }
}

pub async fn show(host: &Host) -> Result<Progress> {
    node::require_control_plane(host, "run this as root on one")?;
    let api = LocalNode::connect(host, None).await?.api;
    Progress::of(&api, Operation::read(&api).await?.as_ref()).await
}

/// A stage that has ended already is no error, so that a step may be repeated.
pub async fn advance(host: &Host, stage: Stage) -> Result<Progress> {
    let api = connect(host).await?.api;
    let operation = match Operation::read(&api).await? {
        Some(operation) if operation.stage == stage => operation.advance(&api).await?,
        Some(operation) if !has_ended(&operation, stage) => bail!(not_at(&operation, stage)),
        other => other,
    };
    Progress::of(&api, operation.as_ref()).await
}

pub async fn cancel(host: &Host) -> Result<Progress> {
    let api = connect(host).await?.api;
    let operation = require(&api).await?;
    if operation.is_cancelled {
        return Progress::of(&api, Some(&operation)).await;
    }
    let Some((procedure, stage)) = operation.procedure.way_back(operation.stage) else {
        let message = format!(
            "{}, which a node may have begun, so nodes may rely on what is new already",
            operation.status().line()
        );
        bail!(Failure::new(Code::Preflight, message).next_step(operation.status().next_step()));
    };
    let mut cancelled = operation.clone();
    (cancelled.procedure, cancelled.stage, cancelled.is_cancelled) = (procedure, stage, true);
    operation.replace_with(&api, &cancelled).await?;
    host.events().note(format!(
        "run `kubestrap {}` once more, with the cluster's --config if it has several nodes; it now only takes back what it has done",
        operation.request.command()
    ));
    Progress::of(&api, Some(&cancelled)).await
}

pub async fn share_keys(host: &Host) -> Result<SharedKeys> {
    let node = connect(host).await?;
    let operation = require(&node.api).await?;
    Ok(SharedKeys { key: node.key_directory().upload(&node.api, &operation.keys).await? })
}

async fn connect(host: &Host) -> Result<LocalNode> {
    node::require_control_plane(host, "run this as root on one")?;
    operation_lease::refuse_if_anothers(host).await?;
    LocalNode::connect(host, None).await
}

pub(super) async fn require(api: &Cluster) -> Result<Operation> {
    Ok(Operation::read(api)
        .await?
        .ok_or_else(|| Failure::new(Code::Preflight, "the cluster has no unfinished operation"))?)
}

pub(super) fn has_ended(operation: &Operation, stage: Stage) -> bool {
    operation
        .procedure
        .stages()
        .iter()
        .take_while(|it| it.name != operation.stage)
        .any(|it| it.name == stage)
}

pub(super) fn not_at(operation: &Operation, stage: Stage) -> Failure {
    Failure::new(Code::Preflight, format!("{}, not at {stage}", operation.status().line()))
        .next_step("`kubestrap operation show` says what is due")
}
