//! The result of `etcd members`.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Etcd, MemberState};
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::report::table::{WIDTH, fitted};

#[derive(Serialize, JsonSchema)]
pub struct MemberList {
    /// Sorted by name.
    members: Vec<ListedMember>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ListedMember {
    /// Empty for a member that has been added but has never started.
    name: String,
    /// In hexadecimal, as etcdctl prints it.
    id: String,
    /// Where the other members reach it.
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    /// Where API servers reach it.
    #[serde(rename = "clientURLs")]
    client_urls: Vec<String>,
    /// Whether it is still catching up, and has no vote.
    learner: bool,
    /// Whether it says that it is the leader.
    leader: bool,
    /// Null for an external member that does not tell this user its status.
    healthy: Option<bool>,
    /// Why it is not healthy.
    fault: Option<String>,
    /// Null if it does not answer.
    version: Option<String>,
    /// The size of its database file; null if it does not tell.
    database_bytes: Option<u64>,
    /// What people know it by, even without a name.
    #[serde(skip)]
    handle: String,
}

impl MemberList {
    pub async fn ask(etcd: &Etcd) -> Result<Self> {
        let membership = etcd.observe().await.if_answered().map_err(|error| {
            Failure::new(Code::Failed, format!("{error:#}"))
                .next_step("`kubestrap doctor` looks for the cause")
        })?;
        let mut members: Vec<_> = membership.members.iter().map(ListedMember::new).collect();
        members.sort_by(|one, other| one.handle.cmp(&other.handle));
        Ok(Self { members })
    }
}

impl CommandResult for MemberList {
    fn text(&self) -> Option<String> {
        let rows: Vec<_> = self.members.iter().map(ListedMember::row).collect();
        let mut text =
            fitted(["NAME", "ID", "ADDRESS", "ROLE", "VERSION", "SIZE", "HEALTH"], &rows);
        let options = textwrap::Options::new(WIDTH).subsequent_indent("  ").break_words(false);
        for member in &self.members {
            if let Some(fault) = &member.fault {
                let line = format!("{}: {fault}", member.handle);
                text += &format!("\n{}\n", textwrap::fill(&line, &options));
            }
        }
        Some(text)
    }
}

impl ListedMember {
    fn new(state: &MemberState) -> Self {
        let (member, status, fault) = (&state.member, state.status(), fault(state));
        Self {
            name: member.name.clone(),
            id: format!("{:x}", member.id),
            peer_urls: member.peer_urls.clone(),
            client_urls: member.client_urls.clone(),
            learner: member.is_learner,
            leader: status.is_some_and(|status| status.is_leader),
            healthy: (!state.is_withheld()).then_some(fault.is_none()),
            fault,
            version: state.version().map(ToString::to_string),
            database_bytes: status.map(|status| status.database_bytes),
            handle: member.handle(),
        }
    }

    fn row(&self) -> [String; 7] {
        let role = match (self.learner, self.leader) {
            (true, _) => "learner",
            (false, true) => "leader",
            (false, false) => "voter",
        };
        let health = match self.healthy {
            Some(true) => "healthy",
            Some(false) => "faulty",
            None => "unknown",
        };
        let hosts: Vec<_> = self.peer_urls.iter().map(|url| host_of(url)).collect();
        let size = self.database_bytes.map(|bytes| format!("{:.1} MB", bytes as f64 / 1e6));
        [
            self.handle.clone(),
            self.id.clone(),
            hosts.join(","),
            role.to_owned(),
            self.version.clone().unwrap_or("-".to_owned()),
            size.unwrap_or("-".to_owned()),
            health.to_owned(),
        ]
    }
}

fn fault(state: &MemberState) -> Option<String> {
    if let Some(problem) = state.problem().filter(|_| !state.is_withheld()) {
        return Some(problem.into());
    }
    let alarms = &state.status()?.alarms;
    (!alarms.is_empty()).then(|| format!("it has raised the alarm {}", alarms.join(", ")))
}

/// Anything but the usual scheme and port stays.
fn host_of(peer_url: &str) -> &str {
    let address = peer_url.strip_prefix("https://").unwrap_or(peer_url);
    address.strip_suffix(":2380").unwrap_or(address)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::etcd::{Member, Probe};

    #[test]
    fn a_fault_stands_below_the_table_and_every_line_fits() {
        let member = Member {
            id: u64::MAX,
            name: "cp1".to_owned(),
            peer_urls: vec!["https://192.0.2.10:2380".to_owned()],
            ..Member::default()
        };
        let probe = Probe::Silent("no answer ".repeat(12));
        let members = vec![ListedMember::new(&MemberState { member, is_local: false, probe })];
        let text = MemberList { members }.text().unwrap();
        assert!(text.contains("cp1    ffffffffffffffff   192.0.2.10   voter"), "{text}");
        assert!(text.contains("faulty\n\ncp1: "), "{text}");
        assert!(text.lines().all(|line| line.len() <= WIDTH), "{text}");
    }
}
