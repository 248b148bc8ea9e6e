//! `node label`: the labels and taints that kubestrap keeps on a Node.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::nodes::Marks;
use crate::io::kube::Cluster;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Context, Phase, Workflow};

pub struct Label {
    pub name: String,
    pub cluster: Cluster,
    pub marks: Marks,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct LabelResult {
    /// Null until its labels and taints are as given.
    node: Option<String>,
}

impl CommandResult for LabelResult {
    fn text(&self) -> Option<String> {
        Some(format!("{} has the given labels and taints.", self.node.as_ref()?))
    }
}

impl CommandInput for Label {
    type Result = LabelResult;
}

pub fn workflow() -> Workflow<Label> {
    Workflow::new(vec![Phase::new(
        "label",
        "Set the labels and taints, and remove those that an earlier run set",
        label,
    )])
}

async fn label(context: &Context<Label>) -> Result<()> {
    let Label { name, cluster, marks } = &context.input;
    let mark = |node: &mut Node| {
        marks.apply_to(node);
        Ok(())
    };
    let missing = || Failure::new(Code::Preflight, format!("there is no Node {name}"));
    cluster.modify("", name, mark).await?.ok_or_else(missing)?;
    context.note_done(|result| result.node = Some(name.clone()));
    Ok(())
}
