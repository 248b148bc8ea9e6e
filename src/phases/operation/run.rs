//! `operation run`: this node's part in the present stage, and the proof that it is in effect.

use std::rc::Rc;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::local_node::LocalNode;
use super::{encryption, endpoint, progress, rotation};
use crate::cluster::operation::{Operation, Procedure, Scope, Stage};
use crate::config::CertificateKey;
use crate::node;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::rollout::Rollout;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Run {
    pub node: LocalNode,
    pub stage: Stage,
    /// From `operation share-keys`.
    pub key: Option<CertificateKey>,
    pub rollout: Rc<Rollout>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    /// Null until it has done the stage.
    node: Option<String>,
    /// What the operator should see to before the next stage, as lines for people.
    pub notes: Vec<String>,
}

impl CommandResult for RunResult {
    fn text(&self) -> Option<String> {
        Some(
            [&self.notes[..], &[format!("{} has done this stage.", self.node.as_ref()?)]]
                .concat()
                .join("\n"),
        )
    }
}

impl CommandInput for Run {
    type Result = RunResult;
}

type Context = crate::workflow::Context<Run>;

pub fn workflow() -> Workflow<Run> {
    Workflow::new(vec![Phase::new(
        "stage",
        "Change this node, check what it serves, and note that on its Node",
        run,
    )])
}

async fn run(context: &Context) -> Result<()> {
    let Run { node, stage, rollout, .. } = &context.input;
    let operation = progress::require(&node.api).await?;
    if progress::has_ended(&operation, *stage) {
        context.events.step(format!("stage {stage} has ended already"));
        return Ok(());
    } else if operation.stage != *stage {
        bail!(progress::not_at(&operation, *stage));
    } else if operation.status().scope() != Scope::AllNodes {
        node::require_control_plane(&node.host, "this stage is not for workers")?;
    }
    let notes = match (&operation.procedure, stage) {
        (_, Stage::Keys) => receive_keys(context, &operation).await.map(|()| Vec::new()),
        (_, Stage::Clean) => node.key_directory().remove().map(|()| Vec::new()),
        (Procedure::Encryption { key }, _) => {
            encryption::run(node, rollout, key, *stage).await.map(|()| Vec::new())
        }
        (Procedure::Rotation(it), _) => rotation::run(node, rollout, &operation, it).await,
        (Procedure::Endpoint(it), _) => endpoint::run(node, rollout, &operation, it).await,
    }?;
    operation.note_done(&node.api, &node.name).await?;
    *context.result() = RunResult { node: Some(node.name.clone()), notes };
    Ok(())
}

async fn receive_keys(context: &Context, operation: &Operation) -> Result<()> {
    let Run { node, key, .. } = &context.input;
    let directory = node.key_directory();
    if !directory.has_all(&operation.keys) {
        let step = "pass what `kubestrap operation share-keys` prints on the node where the operation began, with --key-file";
        let key = key.as_ref().ok_or_else(|| {
            Failure::new(Code::Preflight, "this node lacks the new keys").next_step(step)
        })?;
        directory.download(&node.api, &operation.keys, key).await?;
    }
    match &operation.procedure {
        Procedure::Rotation(it) => rotation::keep_old_keys(node, it),
        _ => Ok(()),
    }
}
