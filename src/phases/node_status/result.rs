//! What `node status` returns.

use std::net::IpAddr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::nodes::LiveMarks;
use crate::cluster::operation::OperationStatus;
use crate::config::Role;
use crate::config::release::Version;
use crate::config::{CaPin, Endpoint};
use crate::report::result::CommandResult;
use crate::report::text::labelled_lines;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    /// The node's name. A host that is no node would be given this one.
    pub node: String,
    /// Null on a host that is no node.
    pub role: Option<Role>,
    /// Whether `problems` is empty.
    pub healthy: bool,
    /// All that is wrong, as lines for people.
    pub problems: Vec<String>,
    /// As Kubernetes names it, such as `amd64`.
    pub architecture: String,
    /// The host's own, without loopback and link-local ones, and without the virtual IP.
    pub addresses: Vec<IpAddr>,
    /// The one that init and join would choose.
    pub default_address: Option<IpAddr>,
    /// Whether a command is changing the host right now.
    pub busy: bool,
    /// By the host's clock.
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// Where this node's own API server is.
    pub api_server: Option<Endpoint>,
    pub cluster: Option<ClusterStatus>,
    /// Null if the cluster has no such Node, or does not answer.
    pub registration: Option<Registration>,
    pub runtime: Program,
    /// Its version is that of the installed program.
    pub kubelet: Program,
    /// The static Pods, each with the version in its manifest.
    pub components: Vec<Program>,
    /// The first to expire comes first.
    pub certificates: Vec<CertificateExpiry>,
    /// Null if it cannot be told, as with the API down, or during an upgrade or an operation.
    pub drift: Option<Drift>,
    pub unfinished: Option<Unfinished>,
    /// The whole cluster's, if one is unfinished.
    pub operation: Option<OperationStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The URL in admin.conf or, on a worker, in kubelet.conf.
    pub server: Option<String>,
    /// The same on all nodes of one cluster.
    pub ca_cert_hash: Option<CaPin>,
    /// Whether the stored configuration could be read. Without it, the next two are null.
    pub answers: bool,
    pub name: Option<String>,
    #[schemars(with = "Option<String>")]
    pub kubernetes_version: Option<Version>,
}

/// What the cluster's Node object says.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    pub ready: bool,
    pub cordoned: bool,
    /// Of the kubelet that runs.
    #[schemars(with = "Option<String>")]
    pub kubelet_version: Option<Version>,
    pub addresses: Vec<IpAddr>,
    /// The `--owner` of the `node drain` that has cordoned it.
    pub cordon_owner: Option<String>,
    #[serde(flatten)]
    pub marks: LiveMarks,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    pub name: String,
    /// Null if it is not installed, or does not tell.
    pub version: Option<String>,
    /// Null if it did not answer in time, and for the kubelet of a host that is no node.
    pub healthy: Option<bool>,
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CertificateExpiry {
    /// As `certs check-expiration` names it.
    pub name: String,
    #[schemars(with = "String")]
    pub expires: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// What `reconfigure` would change here, as lines for people.
    pub changes: Vec<String>,
    /// What it would keep.
    pub hand_edits: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unfinished {
    /// Such as `init` or `upgrade`.
    pub command: String,
    /// Whether it is still at work.
    pub running: bool,
    pub next_step: String,
    /// The version that it takes this node's API server to, if it replaces that.
    #[schemars(with = "Option<String>")]
    pub kubernetes_version: Option<Version>,
}

impl CommandResult for NodeStatus {
    fn text(&self) -> Option<String> {
        let addresses: Vec<_> = self.addresses.iter().map(IpAddr::to_string).collect();
        let mut lines = vec![
            ("Node", self.node_line()),
            ("Role", self.role.map_or("none".to_owned(), |role| role.to_string())),
            ("Cluster", self.cluster.as_ref().map_or("none".to_owned(), ClusterStatus::line)),
            ("Addresses", addresses.join("\n")),
            ("Runtime", format!("{} {}", self.runtime.name, self.runtime.line())),
        ];
        for program in [&self.kubelet].into_iter().chain(&self.components) {
            lines.push((&program.name, program.line()));
        }
        if let Some(CertificateExpiry { name, expires }) = self.certificates.first() {
            let verb = if *expires < self.time { "expired" } else { "expires first," };
            lines.push(("Certificates", format!("{name} {verb} on {}", expires.strftime("%F"))));
        }
        if self.role.is_some() {
            lines.push(("Drift", self.drift.as_ref().map_or("unknown".to_owned(), Drift::lines)));
        }
        lines.push((
            "Unfinished",
            self.unfinished.as_ref().map_or("none".to_owned(), Unfinished::line),
        ));
        let mut text = labelled_lines(&lines);
        for problem in &self.problems {
            text += &format!("\nPROBLEM {}", problem.replace('\n', "\n  "));
        }
        Some(text)
    }
}

impl NodeStatus {
    fn node_line(&self) -> String {
        let mut words = vec![self.node.as_str(), &self.architecture];
        if let Some(registration) = &self.registration {
            words.push(if registration.ready { "Ready" } else { "not Ready" });
            words.extend(registration.cordoned.then_some("cordoned"));
        }
        words.join(", ")
    }
}

impl ClusterStatus {
    fn line(&self) -> String {
        let server = self.server.as_deref().unwrap_or("an unknown address");
        match (&self.name, &self.kubernetes_version) {
            (Some(name), Some(version)) => format!("{name} {version} at {server}"),
            _ => format!("at {server}, not answering"),
        }
    }
}

impl Program {
    fn line(&self) -> String {
        let health = match (self.healthy, &self.problem) {
            (Some(true), _) => Some("healthy"),
            (Some(false), _) => Some("not healthy"),
            (None, Some(_)) => Some("no answer"),
            (None, None) => self.version.is_none().then_some("not found"),
        };
        Vec::from_iter(self.version.as_deref().into_iter().chain(health)).join(", ")
    }
}

impl Drift {
    fn lines(&self) -> String {
        let mut lines = self.changes.clone();
        lines.extend(self.hand_edits.iter().map(|edit| format!("hand edit of {edit}")));
        if lines.is_empty() { "none".to_owned() } else { lines.join("\n") }
    }
}

impl Unfinished {
    fn line(&self) -> String {
        let state = if self.running { "is running" } else { "was interrupted" };
        format!("`{}` {state}", self.command)
    }
}
