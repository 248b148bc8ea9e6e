//! `upgrade diff`: what an upgrade would do to this node's manifests.

use anyhow::Result;

use crate::components::patches::Patches;
use crate::config::InitConfig;
use crate::config::release::Version;
use crate::io::host::Host;
use crate::node::record::Record;
use crate::rollout::manifests;

/// Prints a unified diff for each manifest that would change.
pub fn show(
    host: &Host,
    config: &InitConfig,
    version: &Version,
    patches: &Patches,
    context_lines: usize,
) -> Result<()> {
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
    if !diffs.is_empty() {
        host.events().output(diffs.concat());
    }
    Ok(())
}
