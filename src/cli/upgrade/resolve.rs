//! The settings of an `upgrade` command.

use anyhow::Result;

use crate::cli::Invocation;
use crate::cli::flag::Binding;
use crate::config::{Kind, UpgradeConfiguration};

/// `section` is the part of UpgradeConfiguration that the VERSION argument goes to.
pub fn settings(
    invocation: &Invocation,
    bindings: &[Binding],
    section: &str,
) -> Result<UpgradeConfiguration> {
    let mut sources = invocation.sources(bindings)?;
    if let Some(version) = invocation.arguments.operands().pop() {
        sources.flag(
            Kind::Upgrade,
            &format!("{section}.kubernetesVersion"),
            "the VERSION argument",
            version,
        );
    }
    Ok(sources.upgrade()?.accept(&invocation.events))
}
