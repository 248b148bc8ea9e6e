//! A plan for people to read.

use std::collections::BTreeMap;
use std::fmt;

use super::{Pace, Phase, Plan, Step, Task};
use crate::fleet::survey::Survey;
use crate::report::text::some_of;

impl Plan {
    /// A line for each run of hosts that take the same steps.
    pub fn lines(&self, survey: &Survey) -> Vec<String> {
        let mut lines = Vec::new();
        for batch in &self.batches {
            for alike in batch.tasks.chunk_by(|one, other| one.steps == other.steps) {
                let hosts =
                    some_of(alike.iter().map(|task| survey.hosts[task.host].host.address.as_str()));
                let pace = match batch.pace {
                    Pace::Rolling(count) if count < alike.len() => format!(" ({count} at a time)"),
                    _ => String::new(),
                };
                lines.push(format!("{}{pace}: {}", hosts.unwrap_or_default(), alike[0]));
            }
        }
        lines
    }
}

/// What differs on single hosts, as far as the survey has found out.
pub fn node_changes(survey: &Survey) -> Vec<String> {
    let mut hosts_by_change: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (index, host) in survey.hosts.iter().enumerate().filter(|(_, it)| it.host.is_present()) {
        let compared = survey.cluster.as_ref().and_then(|it| it.node_changes.get(&index));
        let drift = host.status().and_then(|it| Some(&it.drift.as_ref()?.changes));
        for change in compared.or(drift).into_iter().flatten() {
            hosts_by_change.entry(change).or_default().push(&host.host.address);
        }
    }
    let line = |(change, hosts): (&str, Vec<&str>)| {
        format!("{}: {change}", some_of(hosts.into_iter()).unwrap_or_default())
    };
    hosts_by_change.into_iter().map(line).collect()
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Init => "init",
            Self::RemoveLost => "remove-lost",
            Self::Procedures => "procedures",
            Self::Approve => "approve",
            Self::Reconfigure => "reconfigure",
            Self::Upgrade => "upgrade",
            Self::Join => "join",
            Self::Label => "label",
            Self::Addons => "addons",
            Self::Unpin => "unpin",
            Self::Certificates => "certificates",
            Self::Remove => "remove",
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.steps.iter().map(Step::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InstallKubestrap => write!(out, "install kubestrap"),
            Self::Download(version) => write!(out, "download kubelet {version}"),
            Self::SendKubelet(version) => write!(out, "receive kubelet {version}"),
            Self::SendImages(names) => write!(out, "receive {}", images(names)),
            Self::PinImages(names) => write!(out, "pin {}", images(names)),
            Self::UnpinImages(names) => write!(out, "unpin {}", images(names)),
            Self::Addons(_) => write!(out, "apply the addons"),
            Self::Prepare(version) => write!(out, "prepare with kubelet {version}"),
            Self::Init => write!(out, "init a new cluster"),
            Self::Join => write!(out, "join"),
            Self::ReconfigureCluster(_) => write!(out, "reconfigure the cluster"),
            Self::Reconfigure => write!(out, "reconfigure"),
            Self::UpgradeApply(version) => write!(out, "upgrade the cluster to {version}"),
            Self::UpgradeNode => write!(out, "upgrade the node"),
            Self::Drain => write!(out, "drain"),
            Self::Uncordon(_) => write!(out, "uncordon"),
            Self::Label => write!(out, "set labels and taints"),
            Self::ChangeEndpoint => write!(out, "change the endpoint on all nodes"),
            Self::EncryptSecrets => write!(out, "encrypt the Secrets"),
            Self::ApproveKubelets => write!(out, "approve the kubelets' serving certificates"),
            Self::RenewCertificates => write!(out, "renew certificates"),
            Self::Reset => write!(out, "reset (deleting its data)"),
            Self::Remove(name) => write!(out, "remove {name} from the cluster"),
        }
    }
}

fn images(names: &[String]) -> String {
    match names {
        [only] => only.clone(),
        _ => format!("{} images", names.len()),
    }
}
