//! `upgrade diff`: what an upgrade would do to this node's manifests.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::components::patches::Patches;
use crate::config::InitConfig;
use crate::config::release::Version;
use crate::io::host::Host;
use crate::node::record::Record;
use crate::report::result::CommandResult;
use crate::rollout::manifests;

#[derive(Serialize, JsonSchema)]
pub struct ManifestDiff {
    /// A unified diff for each manifest that would change.
    diffs: Vec<String>,
}

impl CommandResult for ManifestDiff {
    fn text(&self) -> Option<String> {
        (!self.diffs.is_empty()).then(|| self.diffs.concat())
    }
}

pub fn compare(
    host: &Host,
    config: &InitConfig,
    version: &Version,
    patches: &Patches,
    context_lines: usize,
) -> Result<ManifestDiff> {
    let (target, name) = (config.cluster.upgraded_to(version), &config.init.node_registration.name);
    let mut diffs = Vec::new();
    for change in manifests::plan(host, &target, name, &Record::load(host)?.manifests, patches)? {
        let component = change.component;
        for edit in &change.edits {
            host.events().note(format!("{component} keeps a hand edit: {edit}"));
        }
        for conflict in &change.conflicts {
            host.events().warn("conflict", format!("{component}: {conflict}"));
        }
        if change.is_needed() {
            diffs.push(manifests::unified_diff(&change, context_lines)?);
        }
    }
    Ok(ManifestDiff { diffs })
}
