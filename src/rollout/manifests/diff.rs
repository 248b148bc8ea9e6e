//! A change as a unified diff.

use anyhow::Result;
use similar::TextDiff;

use super::Change;
use super::meaning::without_bookkeeping;
use crate::config::yaml;
use crate::report::redaction::Redaction;

/// The live manifest against the next, credentials hidden. Empty if the manifest is to stay.
pub fn unified_diff(change: &Change, context_lines: usize) -> Result<String> {
    if !change.is_needed() {
        return Ok(String::new());
    }
    let mut redaction = Redaction::default();
    let [live, next] = [&change.live, &change.next].map(|manifest| {
        let mut manifest = without_bookkeeping(manifest);
        redaction.apply(&mut manifest);
        yaml::to_string(&manifest)
    });
    let (live, next) = (live?, next?);
    let file = change.component.manifest_path().display().to_string();
    let diff = TextDiff::from_lines(&live, &next);
    let mut diff = diff.unified_diff();
    Ok(diff.context_radius(context_lines).header(&file, &format!("{file} (new)")).to_string())
}
