//! The settings of an `upgrade` command.

use anyhow::Result;

use crate::cli::Call;
use crate::cli::configuration::Binding;
use crate::config::{Kind, UpgradeConfiguration};

/// `section` is the part of UpgradeConfiguration that the VERSION argument goes to.
pub fn settings(call: &Call, bindings: &[Binding], section: &str) -> Result<UpgradeConfiguration> {
    let mut sources = call.sources(bindings)?;
    if let Some(version) = call.arguments.operands().pop() {
        sources.flag(
            Kind::Upgrade,
            &format!("{section}.kubernetesVersion"),
            "the VERSION argument",
            version,
        );
    }
    call.accept(sources.upgrade())
}
