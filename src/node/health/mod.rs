//! Waiting for the kubelet and the control plane, and naming the cause as soon as they cannot
//! come up.

mod components;
mod disk;
mod in_use;
mod kubelet;
mod log_tail;
mod next_start;
mod no_container;
mod served;
mod started;

pub use components::ComponentWatch;
pub use disk::{ROOM_TO_WORK, disk_fault, require_disk_of_silent_etcd, watch_disk_of_etcd};
pub use in_use::{Outdated, changed_setting_file, started_before, with_replaced_kubeconfig};
pub use kubelet::KubeletWatch;
pub use log_tail::REMOVED_FROM_ETCD;
pub use next_start::{PUT_BACK, inputs_of, inputs_of_kubelet, unusable_input};
pub use served::await_served_certificates;
pub use started::may_have_served;

use crate::io::kube::Http;

/// What is wrong with the health endpoint at `path`, if anything.
async fn health_error(http: &Http, path: &str) -> Option<String> {
    match http.get(path).await {
        Ok(answer) if answer.status == 200 => None,
        Ok(answer) => {
            // Kubernetes and etcd list their checks, and mark those that fail.
            let body = String::from_utf8_lossy(&answer.body);
            let failing =
                body.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next());
            let failing = failing.take(3).collect::<Vec<_>>().join(", ");
            let because = if failing.is_empty() { failing } else { format!(" ({failing})") };
            Some(format!("{path} answers {}{because}", answer.status))
        }
        Err(unreachable) => Some(unreachable.to_string()),
    }
}

/// For one look, which no deadline bounds.
async fn quick_health_error(http: &Http, path: &str) -> Option<String> {
    let answer =
        tokio::time::timeout(std::time::Duration::from_secs(3), health_error(http, path)).await;
    answer.unwrap_or_else(|_| Some(format!("{path} gives no answer within 3s")))
}

/// A URL as its server and its path.
fn split_url(url: &str) -> (&str, &str) {
    let path = url.match_indices('/').nth(2).map_or(url.len(), |(start, _)| start);
    url.split_at(path)
}
