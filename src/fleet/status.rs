//! `status`: every host of the file, in one table.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::remote::Remote;
use super::survey::{Survey, Surveyed};
use crate::components::static_pods::Component;
use crate::config::Inventory;
use crate::io::host::Host;
use crate::phases::node_status::NodeStatus;
use crate::report::result::CommandResult;
use crate::report::table::{remaining, table};

#[derive(Serialize, JsonSchema)]
pub struct ClusterStatus {
    /// Whether every host that is to be present is a healthy node.
    healthy: bool,
    /// In the file's order.
    hosts: Vec<HostStatus>,
}

#[derive(Serialize, JsonSchema)]
struct HostStatus {
    /// As in the file.
    address: String,
    /// What `node status` says there.
    status: Option<NodeStatus>,
    /// Why it did not answer.
    error: Option<String>,
}

pub async fn observe(host: &Host, inventory: &Inventory) -> Result<ClusterStatus> {
    let survey = Survey::take(&Remote::new(host, inventory, "status")?, &inventory.hosts).await;
    let is_well = |it: &Surveyed| {
        !it.host.is_present() || it.status().is_some_and(|it| it.healthy && it.role.is_some())
    };
    let status_of = |Surveyed { host, answer }| match answer {
        Ok(answer) => {
            HostStatus { address: host.address, status: Some(answer.status), error: None }
        }
        Err(no_answer) => HostStatus {
            address: host.address,
            status: None,
            error: Some(no_answer.report.message),
        },
    };
    Ok(ClusterStatus {
        healthy: survey.hosts.iter().all(is_well),
        hosts: survey.hosts.into_iter().map(status_of).collect(),
    })
}

impl CommandResult for ClusterStatus {
    fn text(&self) -> Option<String> {
        let header = ["HOST", "ROLE", "API", "KUBELET", "HEALTH", "DRIFT", "CERTS"];
        let mut text = table(header, self.hosts.iter().map(HostStatus::row));
        for HostStatus { address, status, error } in &self.hosts {
            for problem in error.iter().chain(status.iter().flat_map(|it| &it.problems)) {
                text += &format!("\n{address}: {}", problem.replace('\n', "\n  "));
            }
        }
        Some(text)
    }
}

impl HostStatus {
    fn row(&self) -> [String; 7] {
        let Some(status) = &self.status else {
            return [&self.address, "-", "-", "-", "no answer", "-", "-"].map(String::from);
        };
        let api_server = status.components.iter().find(|it| it.name == Component::ApiServer.name());
        let health = match status.registration.as_ref() {
            _ if status.operation.is_some() && status.problems.len() == 1 => "unfinished",
            _ if !status.healthy => "faulty",
            _ if status.role.is_none() => "no node",
            Some(registration) if registration.cordoned => "cordoned",
            _ => "healthy",
        };
        let drift =
            status.drift.as_ref().map(|drift| match (&drift.changes[..], &drift.hand_edits[..]) {
                ([], []) => "none",
                ([], _) => "edits",
                _ => "yes",
            });
        let cells = [
            Some(self.address.clone()),
            status.role.map(|role| role.to_string()),
            api_server.and_then(|it| it.version.clone()),
            status.kubelet.version.clone(),
            Some(health.to_owned()),
            drift.map(String::from),
            status.certificates.first().map(|it| remaining(it.expires, status.time)),
        ];
        cells.map(|cell| cell.unwrap_or("-".to_owned()))
    }
}
