//! What it takes to bring the hosts in line with the file: a pure function of the file and the survey.

mod bundle;
mod directory;
mod membership;
mod refusals;
#[cfg(test)]
mod tests;
mod text;
mod upgrade;

use std::fmt::Display;

use jiff::SignedDuration;

use super::file::{ClusterFile, marks};
use super::survey::{ClusterView, HOSTS_AT_ONCE, State, Survey, Surveyed};
use crate::cluster::operation::Request;
use crate::config::release::Version;
use crate::pki::NOTICE_DAYS;
pub use bundle::MAKE_BUNDLE;
use membership::Membership;
pub use text::node_changes;

/// Marks the cordons that `apply` lifts again.
pub const CORDON_OWNER: &str = "apply";

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Prepare,
    Init,
    RemoveLost,
    Procedures,
    Reconfigure,
    Upgrade,
    Join,
    Label,
    Approve,
    Addons,
    Certificates,
    Remove,
    Unpin,
}

/// Each is one command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    InstallKubestrap,
    Download(Version),
    /// From the bundle.
    SendKubelet(Version),
    SendImages(Vec<String>),
    /// The host has them already.
    PinImages(Vec<String>),
    UnpinImages(Vec<String>),
    Prepare(Version),
    Init,
    Join,
    /// With the file, in a cluster of this version.
    ReconfigureCluster(Version),
    Reconfigure,
    /// The custom addons and all removals, in a cluster of this version.
    Addons(Version),
    UpgradeApply(Version),
    UpgradeNode,
    Drain,
    /// Once its kubelet has this version.
    Uncordon(Version),
    Label,
    /// Each is a staged operation, with commands on many hosts.
    ChangeEndpoint,
    EncryptSecrets,
    ApproveKubelets,
    RenewCertificates,
    Reset,
    /// By this name of a Node, or id of an etcd member.
    Remove(String),
}

/// The steps that concern one host, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// Its place in the survey.
    pub host: usize,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub phase: Phase,
    pub tasks: Vec<Task>,
    pub pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// The hosts are independent, so a worker that fails holds up no other.
    SideBySide,
    /// Hosts go out of service, so many at a time. The first failure ends the run.
    Rolling(usize),
}

#[derive(Default)]
pub struct Plan {
    pub batches: Vec<Batch>,
    /// The hosts that are to become nodes. If one fails, no living node is removed.
    pub newcomers: Vec<usize>,
    /// If there are any, nothing may run.
    pub refusals: Vec<String>,
    /// Their codes and messages.
    pub warnings: Vec<(&'static str, String)>,
}

struct Planner<'a> {
    file: &'a ClusterFile,
    survey: &'a Survey,
    plan: Plan,
}

impl Pace {
    pub fn at_once(self) -> usize {
        match self {
            Self::SideBySide => HOSTS_AT_ONCE,
            Self::Rolling(count) => count,
        }
    }
}

pub fn make(file: &ClusterFile, survey: &Survey) -> Plan {
    let mut planner = Planner { file, survey, plan: Plan::default() };
    refusals::check(&mut planner);
    // Without a cluster to start from, the rest would only add confusion.
    if let Some(coordinator) = survey
        .coordinator()
        .filter(|it| survey.cluster.is_some() || survey.hosts[*it].state() != State::Member)
    {
        planner.converge(coordinator);
    }
    planner.plan
}

impl<'a> Planner<'a> {
    fn converge(&mut self, coordinator: usize) {
        let membership = Membership::compare(self, coordinator);
        let version = self.file.version().clone();
        self.add(
            Phase::Prepare,
            Pace::SideBySide,
            membership.to_reset_first.clone(),
            &[Step::Reset],
        );
        self.prepare_and_init(&membership);
        self.add_tasks(Phase::RemoveLost, Pace::Rolling(1), membership.lost.clone());

        // Flags that the next version drops have to go first. Half way, though, only the upgrade can go on.
        if let Some(cluster) = &self.survey.cluster {
            self.procedures(coordinator, cluster);
            if !self.survey.is_upgrading() {
                self.reconfigure(
                    Phase::Reconfigure,
                    coordinator,
                    &cluster.version,
                    &membership.staying,
                );
            }
            let hops = upgrade::plan(self, cluster, &membership);
            bundle::supply(self, &membership.staying, &hops);
            if self.survey.is_upgrading() {
                self.reconfigure(Phase::Upgrade, coordinator, &version, &membership.staying);
            }
        }
        self.add(Phase::Join, Pace::SideBySide, membership.joining.clone(), &[Step::Join]);
        self.label(&membership);
        self.approve_kubelets(coordinator);
        self.addons(coordinator);
        self.renew(&membership.staying);
        self.warn_of_problems(&membership.staying);
        self.add_tasks(Phase::Remove, Pace::Rolling(1), membership.leaving);
        self.install_kubestrap();
        self.plan.batches.sort_by_key(|batch| batch.phase);
    }

    /// init mostly waits, so the other hosts are prepared meanwhile.
    fn prepare_and_init(&mut self, membership: &Membership) {
        let version = self.file.version().clone();
        let mut prepare = |host: &usize| {
            bundle::require_known_addons(self);
            let mut steps = Vec::from_iter(bundle::kubelet(self, *host, &version));
            steps.push(Step::Prepare(version.clone()));
            steps.extend(bundle::images(self, *host, std::slice::from_ref(&version)));
            Task { host: *host, steps }
        };
        let (first, joining) = (
            membership.first.as_ref().map(&mut prepare),
            membership.joining.iter().map(prepare).collect(),
        );
        let Some(first) = first else {
            return self.add_tasks(Phase::Prepare, Pace::SideBySide, joining);
        };
        let init = Task { host: first.host, steps: vec![Step::Init] };
        self.add_tasks(Phase::Prepare, Pace::SideBySide, vec![first]);
        self.add_tasks(Phase::Init, Pace::SideBySide, [vec![init], joining].concat());
    }

    /// An unfinished one goes first, and only if the file asks for it.
    fn procedures(&mut self, coordinator: usize, cluster: &ClusterView) {
        let mut requests = self.file.requests(&cluster.settings);
        if let Some(operation) = self.survey.operation() {
            if operation.cancelled || !self.file.all_requests().contains(&operation.request) {
                return self.refuse_cluster(operation.line(), operation.next_step());
            }
            requests.retain(|it| *it != operation.request);
            requests.insert(0, operation.request.clone());
        }
        if let Some(request) = requests.first().filter(|_| self.survey.is_upgrading()) {
            return self.refuse_cluster(
                format!("`{}` has to wait for the upgrade", request.command()),
                "finish that with the file as it was",
            );
        }
        let step = |request: &Request| {
            if *request == Request::Encrypt { Step::EncryptSecrets } else { Step::ChangeEndpoint }
        };
        self.add(
            Phase::Procedures,
            Pace::Rolling(1),
            [coordinator],
            &Vec::from_iter(requests.iter().map(step)),
        );
    }

    /// A kubelet asks when it starts without a certificate, and again before that ends.
    fn approve_kubelets(&mut self, coordinator: usize) {
        let may_start_one =
            |batch: &Batch| [Phase::Init, Phase::Reconfigure, Phase::Join].contains(&batch.phase);
        let is_due = self.plan.batches.iter().any(may_start_one)
            || self.survey.cluster.as_ref().is_some_and(|it| it.has_serving_requests);
        let host = (self.file.has_serving_certificates() && is_due).then_some(coordinator);
        self.add(Phase::Approve, Pace::Rolling(1), host, &[Step::ApproveKubelets]);
    }

    fn addons(&mut self, coordinator: usize) {
        let listed = self.file.addons();
        let is_due = match &self.survey.cluster {
            Some(cluster) if !self.survey.is_upgrading() => !cluster.addon_changes.is_empty(),
            // Nothing could be compared.
            cluster => {
                let mut stored = cluster.iter().flat_map(|it| &it.addons);
                listed.iter().any(|it| it.source().is_some())
                    || stored.any(|it| !listed.contains(it))
            }
        };
        let step = Step::Addons(self.file.version().clone());
        self.add(Phase::Addons, Pace::Rolling(1), is_due.then_some(coordinator), &[step]);
    }

    /// Before all else, unless there is nothing else.
    fn install_kubestrap(&mut self) {
        let rest = std::mem::take(&mut self.plan.batches);
        let lacks_it = |it: &Surveyed| it.needs_kubestrap_installed() && !rest.is_empty();
        let hosts: Vec<_> =
            self.hosts().filter(|(_, it)| lacks_it(it)).map(|(index, _)| index).collect();
        self.add(Phase::Prepare, Pace::SideBySide, hosts, &[Step::InstallKubestrap]);
        self.plan.batches.extend(rest);
    }

    fn reconfigure(
        &mut self,
        phase: Phase,
        coordinator: usize,
        version: &Version,
        staying: &[usize],
    ) {
        let Some(cluster) = &self.survey.cluster else { return };
        // During an upgrade nothing could be compared.
        let is_unknown = self.survey.is_upgrading();
        let has_changes = is_unknown || !cluster.changes.is_empty();
        let concerns_nodes =
            is_unknown || cluster.changes.iter().any(|line| !line.starts_with("addon "));
        let differs = |index: &usize| {
            let host = &self.survey.hosts[*index];
            let has_drift = host
                .status()
                .and_then(|it| it.drift.as_ref())
                .is_some_and(|it| !it.changes.is_empty());
            concerns_nodes
                || has_drift
                || host.unfinished() == Some("reconfigure")
                || cluster.node_changes.contains_key(index)
        };
        let (mut control_planes, workers) = self.by_role(staying.iter().copied().filter(differs));
        if has_changes || self.survey.hosts[coordinator].unfinished() == Some("reconfigure") {
            control_planes.retain(|index| *index != coordinator);
            self.add(
                phase,
                Pace::Rolling(1),
                [coordinator],
                &[Step::ReconfigureCluster(version.clone())],
            );
        }
        self.add(phase, Pace::Rolling(1), control_planes, &[Step::Reconfigure]);
        self.add(phase, self.worker_pace(), workers, &[Step::Reconfigure]);
    }

    fn label(&mut self, membership: &Membership) {
        let differs = |index: &usize| {
            let Surveyed { host, .. } = &self.survey.hosts[*index];
            let live = self.survey.hosts[*index].status().and_then(|it| it.registration.as_ref());
            match live {
                Some(live) => marks(host).differ_from(&live.marks),
                None => !host.labels.is_empty() || host.taints.iter().flatten().next().is_some(),
            }
        };
        let nodes = membership.first.iter().chain(&membership.joining).chain(&membership.staying);
        let nodes: Vec<_> = nodes.copied().filter(differs).collect();
        self.add(Phase::Label, Pace::SideBySide, nodes, &[Step::Label]);
    }

    /// An upgrade renews them anyway. The kubelet renews its own, and no command renews a CA.
    fn renew(&mut self, staying: &[usize]) {
        let upgrades = |index: usize| {
            let mut tasks =
                self.plan.batches.iter().flat_map(|it| &it.tasks).filter(|it| it.host == index);
            tasks.any(|task| {
                task.steps.iter().any(|it| matches!(it, Step::UpgradeApply(_) | Step::UpgradeNode))
            })
        };
        let is_due = |index: &usize| {
            let host = &self.survey.hosts[*index];
            let Some(status) = host.status() else { return false };
            let soon = status.time + SignedDuration::from_hours(NOTICE_DAYS * 24);
            let is_renewable =
                |name: &str| name != "kubelet.conf" && name != "ca" && !name.ends_with("-ca");
            host.unfinished() == Some("certs renew")
                || status.certificates.iter().any(|it| it.expires < soon && is_renewable(&it.name))
                    && !upgrades(*index)
        };
        let due: Vec<_> =
            self.by_role(staying.iter().copied()).0.into_iter().filter(is_due).collect();
        self.add(Phase::Certificates, Pace::Rolling(1), due, &[Step::RenewCertificates]);
    }

    /// No step is meant to cure these.
    fn warn_of_problems(&mut self, staying: &[usize]) {
        for host in staying.iter().map(|index| &self.survey.hosts[*index]) {
            if let Some(problem) =
                host.status().filter(|it| it.operation.is_none()).and_then(|it| it.problems.first())
            {
                let message =
                    format!("{}: {problem}; `kubestrap doctor` there says more", host.host.address);
                self.plan.warnings.push(("host-unhealthy", message));
            }
        }
    }

    fn hosts(&self) -> impl Iterator<Item = (usize, &'a Surveyed)> + use<'a> {
        self.survey.hosts.iter().enumerate()
    }

    /// The control-plane hosts, and the workers.
    fn by_role(&self, hosts: impl Iterator<Item = usize>) -> (Vec<usize>, Vec<usize>) {
        hosts.partition(|index| self.survey.hosts[*index].host.is_control_plane())
    }

    fn worker_pace(&self) -> Pace {
        Pace::Rolling(self.file.inventory.workers_at_once())
    }

    fn add(
        &mut self,
        phase: Phase,
        pace: Pace,
        hosts: impl IntoIterator<Item = usize>,
        steps: &[Step],
    ) {
        let tasks = hosts.into_iter().map(|host| Task { host, steps: steps.to_vec() });
        self.add_tasks(phase, pace, tasks.collect());
    }

    fn add_tasks(&mut self, phase: Phase, pace: Pace, mut tasks: Vec<Task>) {
        tasks.retain(|task| !task.steps.is_empty());
        if !tasks.is_empty() {
            self.plan.batches.push(Batch { phase, tasks, pace });
        }
    }

    fn refuse(&mut self, host: &Surveyed, cause: impl Display, next_step: impl Display) {
        self.refuse_cluster(format!("{}: {cause}", host.host.address), next_step);
    }

    fn refuse_cluster(&mut self, cause: impl Display, next_step: impl Display) {
        self.plan.refusals.push(format!("{cause}; {next_step}"));
    }
}
