//! `join`: one more node for a cluster.

mod input;
mod kubelet;
mod preflight;

use anyhow::Result;

pub use input::Join;

use super::Stage;
use crate::workflow::{Context, Phase, Record, Workflow};

const WAIT_BOOTSTRAP: &str = "kubelet-wait-bootstrap";

pub fn workflow() -> Workflow<Join> {
    Workflow::new(vec![
        Phase::new("preflight", "Check this host, find the cluster and verify it", preflight::run),
        Phase::new(
            "kubelet-start",
            "Write the kubelet's configuration and restart it",
            kubelet::start,
        ),
        Phase::new(
            WAIT_BOOTSTRAP,
            "Wait until the kubelet has its certificate and its Node",
            kubelet::await_bootstrap,
        )
        .unless(|context| context.host.is_dry_run().then_some("a dry run starts nothing")),
    ])
}

pub async fn run(context: &Context<Join>) -> Result<()> {
    workflow().run(context).await?;
    if context.selection.runs(WAIT_BOOTSTRAP) && !context.host.is_dry_run() {
        if context.input.stage != Stage::Finished {
            Record::update(&context.host, |record| record.unfinished = None)?;
        }
        // Scripts look for the first words of this line.
        context
            .events
            .output(format!("This node has joined the cluster as worker {}.", context.node_name()));
    }
    Ok(())
}
