//! Stopping the member that runs on this node.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::components::static_pods::Component;
use crate::config::CriSocket;
use crate::io::host::Host;
use crate::io::wait::{PollResult, Wait};

/// For a killed etcd to let go of its files.
const LONGEST_EXIT: Duration = Duration::from_secs(5);

/// Returns once nothing holds the database in `directory`. The caller keeps the kubelet from
/// starting it again.
pub async fn stop(host: &Host, socket: &CriSocket, directory: &Path) -> Result<()> {
    // Containers outlive their runtime, so only etcd's own lock says whether it has stopped.
    let cause = stop_containers(host, socket).await.err().map(|error| format!(" ({error:#})"));
    let database = super::data::database(directory);
    let seen = format!("a process still holds {}{}", database.display(), cause.unwrap_or_default());
    let poll = async || Ok(PollResult::ready_if(!host.is_locked(&database), &seen));
    Wait::new(host.events(), "etcd to stop", LONGEST_EXIT)
        .next_step("start the container runtime or stop that etcd yourself, then run this again")
        .until_in_effect(poll)
        .await
}

async fn stop_containers(host: &Host, socket: &CriSocket) -> Result<()> {
    let runtime = host.runtime(socket).await?;
    // One that the kubelet asked for just before it was stopped would start on an emptied directory.
    runtime.remove_unstarted(Component::Etcd.name()).await?;
    runtime.stop_component(Component::Etcd.name(), Duration::ZERO).await
}
