//! A staged operation: a procedure, and how far the cluster is with it.
//!
//! The stage is in a ConfigMap that every node may read. A node that has done its part, and has seen
//! that it works, says so on its Node. The stage ends only once all have.

pub mod keys;
mod procedure;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use procedure::{
    Access, EndpointChange, PlannedStage, Procedure, Request, Rotation, Scope, Stage,
};

use super::{access, nodes, rbac, shared_certificates};
use crate::io::host::Host;
use crate::io::kube::{Cluster, ResourceExt, SYSTEM, meta, status_of};
use crate::report::error::{Code, Failure};
use crate::report::text::some_of;

const NAME: &str = "kubestrap-operation";
const KEY: &str = "operation";
const FORMAT_VERSION: u64 = 1;
/// On a Node: the operation and the stage that it has done last.
const DONE: &str = "kubestrap.io/stage-done";
/// Repairs must not wait for an API that is down.
const LONGEST_LOOK: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    format_version: u64,
    pub request: Request,
    pub procedure: Procedure,
    pub stage: Stage,
    pub started: Timestamp,
    /// The SHA-256 of each new key, by its file's name.
    pub keys: BTreeMap<String, String>,
    pub is_cancelled: bool,
}

/// An operation as commands report it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationStatus {
    pub request: Request,
    /// The words of the command that goes on with it.
    pub command: String,
    #[schemars(with = "String")]
    pub started: Timestamp,
    /// The one that has yet to end.
    pub stage: Stage,
    /// All of them, in order.
    pub stages: Vec<PlannedStage>,
    /// Whether its remaining stages take it back.
    pub cancelled: bool,
}

/// A Node, and whether it has done the present stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeProgress {
    pub name: String,
    pub control_plane: bool,
    pub done: bool,
}

impl Operation {
    pub fn new(request: Request, procedure: Procedure) -> Self {
        let (stage, started) = (procedure.stages()[0].name, Timestamp::now());
        Self {
            format_version: FORMAT_VERSION,
            request,
            procedure,
            stage,
            started,
            keys: BTreeMap::new(),
            is_cancelled: false,
        }
    }

    pub async fn read(cluster: &Cluster) -> Result<Option<Self>> {
        match cluster.get::<ConfigMap>(SYSTEM, NAME).await {
            // The Role that lets nodes read it comes with the first operation.
            Err(error) if status_of(&error) == Some(403) => Ok(None),
            found => found?.as_ref().map(Self::parse).transpose(),
        }
    }

    fn parse(map: &ConfigMap) -> Result<Self> {
        let text = map.data.as_ref().and_then(|it| it.get(KEY)).map_or("", String::as_str);
        let unreadable = || format!("cannot understand ConfigMap {SYSTEM}/{NAME}");
        let tree: serde_json::Value = serde_json::from_str(text).with_context(unreadable)?;
        ensure!(
            tree["formatVersion"] == FORMAT_VERSION,
            "ConfigMap {SYSTEM}/{NAME} needs a newer kubestrap"
        );
        serde_json::from_value(tree).with_context(unreadable)
    }

    fn data(&self) -> Option<BTreeMap<String, String>> {
        Some([(KEY.to_owned(), json!(self).to_string())].into())
    }

    pub async fn begin(&self, cluster: &Cluster) -> Result<()> {
        let readers = vec![rbac::group(rbac::NODES_GROUP), rbac::group(rbac::NODE_TOKEN_GROUP)];
        rbac::grant(
            cluster,
            rbac::reader(SYSTEM, "kubestrap:operation", "configmaps", NAME, readers),
        )
        .await?;
        let map =
            ConfigMap { metadata: meta(SYSTEM, NAME), data: self.data(), ..ConfigMap::default() };
        ensure!(cluster.create(&map).await?.is_some(), "another operation has begun meanwhile");
        Ok(())
    }

    /// Stores `next` in its place, unless someone else has changed it since it was read.
    pub async fn replace_with(&self, cluster: &Cluster, next: &Self) -> Result<()> {
        let replace = |map: &mut ConfigMap| {
            ensure!(
                [self, next].contains(&&Self::parse(map)?),
                "the operation has moved on meanwhile"
            );
            map.data = next.data();
            Ok(())
        };
        cluster
            .modify(SYSTEM, NAME, replace)
            .await?
            .context("the operation has ended meanwhile")
            .map(drop)
    }

    /// Addons have to be told of a new endpoint after all nodes use it, and before the old one goes.
    pub fn allows_reconfigure(&self) -> bool {
        self.stage == Stage::Retire && !self.is_cancelled
    }

    /// The same for every attempt at this stage, and for no other.
    pub fn stage_id(&self) -> String {
        format!("{}/{}", self.started, self.stage)
    }

    pub fn status(&self) -> OperationStatus {
        let mut stages = self.procedure.stages();
        if let Some(last) = stages.last_mut().filter(|_| self.is_cancelled) {
            last.about = "take back what was done".to_owned();
        }
        OperationStatus {
            request: self.request.clone(),
            command: self.request.command(),
            started: self.started,
            stage: self.stage,
            stages,
            cancelled: self.is_cancelled,
        }
    }

    pub async fn note_done(&self, cluster: &Cluster, node: &str) -> Result<()> {
        let mark = |node: &mut Node| {
            node.annotations_mut().insert(DONE.to_owned(), self.stage_id());
            Ok(())
        };
        cluster
            .modify("", node, mark)
            .await?
            .with_context(|| format!("there is no Node {node}"))
            .map(drop)
    }

    /// Of every Node, the control-plane nodes first.
    pub async fn progress(&self, cluster: &Cluster) -> Result<Vec<NodeProgress>> {
        let progress = |node: Node| NodeProgress {
            name: node.name_any(),
            control_plane: nodes::is_marked(&node),
            done: node.annotations().get(DONE) == Some(&self.stage_id()),
        };
        let mut all = cluster.list_as("", &[], progress).await?;
        all.sort_by_key(|it| !it.control_plane);
        Ok(all)
    }

    /// Ends the stage, and returns the operation at its next one, if it has one.
    pub async fn advance(&self, cluster: &Cluster) -> Result<Option<Self>> {
        let (status, progress) = (self.status(), self.progress(cluster).await?);
        if let Some(names) = some_of(status.pending(&progress).iter().map(|it| it.name.as_str())) {
            let (stage, command) = (self.stage, &status.command);
            bail!(Failure::new(Code::Preflight, format!("stage {stage} of `{command}` has yet to run on {names}")).next_step(format!(
                "run `kubestrap operation run {stage}` there, or remove a node that is gone for good with `kubestrap node remove`; then run this command again"
            )));
        }
        if let Some(next) = status.remaining().get(1) {
            let next = Self { stage: next.name, ..self.clone() };
            return self.replace_with(cluster, &next).await.map(|()| Some(next));
        }
        if !self.keys.is_empty() {
            keys::withdraw(cluster).await?;
            // A node that joined with that upload would get the old keys.
            shared_certificates::withdraw(cluster).await?;
        }
        cluster.delete::<ConfigMap>(SYSTEM, NAME).await.map(|_| None)
    }
}

impl OperationStatus {
    /// The present stage, and those after it.
    pub fn remaining(&self) -> &[PlannedStage] {
        &self.stages[self.stages.iter().position(|it| it.name == self.stage).unwrap_or(0)..]
    }

    pub fn scope(&self) -> Scope {
        self.remaining().first().map_or(Scope::AllNodes, |it| it.scope)
    }

    /// The nodes that the present stage waits for. One that concerns the cluster waits for any of them.
    pub fn pending<'a>(&self, progress: &'a [NodeProgress]) -> Vec<&'a NodeProgress> {
        let is_due = |it: &&NodeProgress| match self.scope() {
            Scope::Cluster => it.control_plane && progress.iter().all(|other| !other.done),
            Scope::ControlPlanes => it.control_plane && !it.done,
            Scope::AllNodes => !it.done,
        };
        progress.iter().filter(is_due).collect()
    }

    pub fn line(&self) -> String {
        let Self { command, started, stage, .. } = self;
        let state =
            if self.cancelled { "is cancelled, and is being taken back at" } else { "is at" };
        format!("`{command}`, begun at {started:.0}, {state} its stage {stage}")
    }

    pub fn next_step(&self) -> String {
        format!(
            "unless it is still running, run `kubestrap {}` again, with the cluster's --config if it has several nodes",
            self.command
        )
    }

    pub fn refusal(&self) -> Failure {
        Failure::new(
            Code::Conflict,
            format!("an operation on the whole cluster is unfinished: {}", self.line()),
        )
        .next_step(self.next_step())
    }
}

pub async fn refuse_if_unfinished(cluster: &Cluster) -> Result<()> {
    Operation::read(cluster).await?.map_or(Ok(()), |it| Err(it.status().refusal().into()))
}

/// With the node's own credentials. `None` also for a host that is no node, or has no API.
pub async fn seen_from_this_node(host: &Host) -> Result<Option<Operation>> {
    let ask = async {
        let cluster =
            host.connect(&access::kubeconfig(host, None).ok()?, Duration::ZERO).await.ok()?;
        cluster.get::<ConfigMap>(SYSTEM, NAME).await.ok()?
    };
    let map = tokio::time::timeout(LONGEST_LOOK, ask).await.ok().flatten();
    map.as_ref().map(Operation::parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_waits_for_every_node_of_its_scope() {
        let operation =
            Operation::new(Request::Encrypt, Procedure::Encryption { key: "k".to_owned() });
        for (scope, done, expected) in [
            (Scope::Cluster, "", "cp1 cp2"),
            (Scope::Cluster, "cp2", ""),
            (Scope::ControlPlanes, "cp2", "cp1"),
            (Scope::ControlPlanes, "cp1 cp2", ""),
            (Scope::AllNodes, "cp1 cp2", "w1"),
        ] {
            let node = |name: &str| NodeProgress {
                name: name.to_owned(),
                control_plane: name != "w1",
                done: done.contains(name),
            };
            let (mut status, progress) = (operation.status(), ["cp1", "cp2", "w1"].map(node));
            status.stages[0].scope = scope;
            let pending =
                Vec::from_iter(status.pending(&progress).into_iter().map(|it| it.name.as_str()));
            assert_eq!(pending.join(" "), expected, "{scope} after {done}");
        }
    }

    #[test]
    fn a_cancelled_operation_does_not_look_nearly_finished() {
        let mut operation =
            Operation::new(Request::Encrypt, Procedure::Encryption { key: "k".to_owned() });
        (operation.procedure, operation.stage) = operation.procedure.way_back(Stage::Keys).unwrap();
        operation.is_cancelled = true;
        let status = operation.status();
        assert!(status.line().contains("is cancelled"), "{}", status.line());
        assert_eq!(status.remaining()[0].about, "take back what was done");
    }

    #[test]
    fn format_1_is_read_and_a_newer_one_is_refused() {
        let text = r#"{"formatVersion":1,"request":{"name":"rotate-key"},"procedure":{"encryption":{"key":"k"}},
            "stage":"write","started":"2030-01-01T00:00:00Z","keys":{"encryption.key":"00"},"isCancelled":false}"#;
        let parse = |text: &str| {
            Operation::parse(&ConfigMap {
                data: Some([(KEY.to_owned(), text.to_owned())].into()),
                ..ConfigMap::default()
            })
        };
        assert_eq!(
            parse(text).unwrap().status().line(),
            "`secrets rotate-key`, begun at 2030-01-01T00:00:00Z, is at its stage write"
        );
        assert!(parse(&text.replace(":1,", ":2,")).unwrap_err().to_string().contains("newer"));
    }
}
