//! `upgrade apply`, on the first control-plane node, and `upgrade node`, on each of the others.

mod cluster_wide;
mod control_plane;
pub mod diff;
mod input;
mod node;
pub mod plan;
mod preflight;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

pub use input::{Options, Upgrade, prepare};

use crate::config::Role;
use crate::config::release::Version;
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Workflow};

type Context = crate::workflow::Context<Upgrade>;

pub fn apply_workflow() -> Workflow<Upgrade> {
    Workflow::new(vec![
        preflight::phase(),
        control_plane::phase(),
        cluster_wide::upload_config(),
        node::kubelet_config(),
        cluster_wide::bootstrap_token(),
        cluster_wide::addon(),
        node::post_upgrade(),
    ])
}

pub fn node_workflow() -> Workflow<Upgrade> {
    Workflow::new(vec![
        preflight::phase(),
        control_plane::phase(),
        node::kubelet_config(),
        cluster_wide::addon(),
        node::post_upgrade(),
    ])
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeResult {
    node: String,
    role: Role,
    #[schemars(with = "Option<String>")]
    kubernetes_version: Option<Version>,
    /// The directory with the previous files, or null if nothing was replaced.
    backup: Option<String>,
    #[serde(skip)]
    finished: Option<Finished>,
}

enum Finished {
    Apply { program: &'static str },
    Node,
}

impl CommandResult for UpgradeResult {
    fn text(&self) -> Option<String> {
        let version = self.kubernetes_version.as_ref()?;
        Some(match self.finished.as_ref()? {
            // Scripts look for the word SUCCESS.
            Finished::Apply { program } => format!(
                "SUCCESS! This control-plane node and the cluster's configuration are at {version}.\n\
                 Next, run `{program} upgrade node` on each other node, control-plane nodes first, and upgrade the kubelets; \
                 `{program} upgrade plan {version}` prints the commands."
            ),
            Finished::Node => format!(
                "This node was successfully upgraded to {version}. Next, upgrade its kubelet package and restart the kubelet."
            ),
        })
    }
}

impl CommandInput for Upgrade {
    type Result = UpgradeResult;

    fn begin(context: &Context) -> Result<()> {
        let mut result = context.result();
        result.node = context.node_name().to_owned();
        result.role = Role::of(context.input.is_control_plane);
        result.kubernetes_version = Some(context.input.target.cluster.kubernetes_version.clone());
        Ok(())
    }

    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        outcome?;
        let Upgrade { options: Options { leads, program, .. }, rollout, .. } = &context.input;
        if context.selection.is_whole() {
            context.note_done(|result| {
                result.backup = rollout.saved_backup();
                result.finished =
                    Some(if *leads { Finished::Apply { program } } else { Finished::Node });
            });
        }
        Ok(())
    }
}
