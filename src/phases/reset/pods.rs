//! Removing Pods through the container runtime.

use anyhow::{Result, bail};
use futures::StreamExt;

use crate::io::host::cri::{Runtime, Sandbox};

const AT_ONCE: usize = 8;

/// Returns how many were removed. A Pod that resists does not stop the others from going.
pub async fn remove(runtime: &Runtime<'_>, chosen: impl Fn(&Sandbox) -> bool) -> Result<usize> {
    let mut sandboxes = runtime.sandboxes().await?;
    sandboxes.retain(chosen);
    let remove_one = async |sandbox: &Sandbox| {
        let error = runtime.remove_sandbox(sandbox).await.err()?;
        Some(format!("{}: {}", sandbox.pod, error.root_cause()))
    };
    let removals = futures::stream::iter(&sandboxes).map(remove_one).buffered(AT_ONCE);
    let failures: Vec<String> = removals.filter_map(std::future::ready).collect().await;
    if !failures.is_empty() {
        bail!("the runtime could not remove these Pods:\n{}", failures.join("\n"));
    }
    Ok(sandboxes.len())
}
