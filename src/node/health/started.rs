//! Whether a component that is not healthy may have touched the cluster's data all the same.

use anyhow::Result;
use jiff::Timestamp;

use super::log_tail::LogTail;
use crate::components::static_pods::Component;
use crate::config::CriSocket;
use crate::io::host::Host;
use crate::io::host::cri::ContainerState;

const LOG_LINES: usize = 1000;
const SHORT_LOG_LINES: usize = 50;
/// An API server logs this before it takes its first request.
const SERVING: &str = "Serving securely";

/// Asks the containers that were created since then.
pub async fn may_have_served(
    host: &Host,
    socket: &CriSocket,
    component: Component,
    since: Timestamp,
) -> Result<bool> {
    let runtime = host.runtime(socket).await?;
    let containers = runtime.static_pod_containers(component.name()).await?;
    let mut recent = containers.iter().filter(|container| container.created >= since);
    Ok(recent.any(|container| match container.state {
        ContainerState::Exited { .. } => {
            let log = runtime.log_tail(container, LOG_LINES);
            !ended_before_serving(component, &log, !container.message.is_empty())
        }
        _ => true,
    }))
}

/// `has_runtime_error`: the runtime gives a reason of its own for the container's end.
fn ended_before_serving(component: Component, log: &[String], has_runtime_error: bool) -> bool {
    if log.is_empty() {
        return has_runtime_error;
    }
    // The tail is the whole log if it is short, or still has a line with which an API server starts.
    let has = |words| log.iter().any(|line| line.contains(words));
    let is_whole = has("Golang settings") || log.len() < SHORT_LOG_LINES;
    LogTail::of(log).is_final || component == Component::ApiServer && is_whole && !has(SERVING)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_at_the_very_start_shows_that_no_data_was_touched() {
        let ended = |component, log: &str, has_runtime_error| {
            let log: Vec<_> = log.lines().map(String::from).collect();
            ended_before_serving(component, &log, has_runtime_error)
        };
        assert!(ended(Component::Etcd, "", true));
        assert!(ended(Component::Etcd, "flag provided but not defined: -x", false));
        assert!(ended(Component::ApiServer, "E0101 error while parsing file: bad key", false));
        assert!(!ended(Component::Etcd, "", false));
        assert!(!ended(Component::Etcd, "received signal; shutting down", false));
        assert!(!ended(Component::ApiServer, "I0101 Serving securely on [::]:6443\nbye", false));
        assert!(!ended(Component::ApiServer, &"I0101 routine\n".repeat(LOG_LINES), false));
    }
}
