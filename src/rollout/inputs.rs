//! A component that runs is not stopped if its files would keep it from starting again.

use anyhow::{Result, bail};

use super::backup::replaced_files;
use crate::cluster::encryption;
use crate::components::static_pods::{self, Component};
use crate::io::host::Host;
use crate::node::health;
use crate::node::record::{Action, Transaction};
use crate::report::error::{Code, Failure};

pub async fn require_usable(host: &Host, plan: &Transaction) -> Result<()> {
    let written: Vec<_> = plan.steps.iter().flat_map(replaced_files).collect();
    for step in &plan.steps {
        let Action::ReplaceComponent { component, manifest, .. } = &step.action else { continue };
        let live = static_pods::read(host, *component)?;
        // A file that only the new manifest names may be made by its own Pod.
        let in_use = live.as_ref().map(health::inputs_of).unwrap_or_default();
        let mut files = health::inputs_of(manifest);
        files.retain(|file| in_use.contains(file) && !written.contains(file));
        if let Some(fault) = health::unusable_input(host, &files) {
            let message = format!("{component} would not start again: {fault}");
            bail!(Failure::new(Code::Preflight, message).next_step(health::PUT_BACK));
        }
        if *component == Component::ApiServer {
            encryption::require_readable_data(host, live.as_ref(), manifest).await?;
        }
    }
    Ok(())
}
