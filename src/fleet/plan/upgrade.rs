//! A rolling upgrade, minor by minor. What has its version already is left out, so the plan of an
//! interrupted upgrade is its remainder.

use std::collections::BTreeMap;

use anyhow::Result;

use super::membership::{MARK_ABSENT, Membership};
use super::{CORDON_OWNER, Pace, Phase, Planner, Step, Task, bundle};
use crate::cluster::versions::etcd_rules;
use crate::cluster::versions::skew::KUBELET_LAG;
use crate::components::static_pods::{self, Component};
use crate::config::release::Version;
use crate::fleet::survey::{ClusterView, Surveyed};
use crate::report::error::Report;

/// The versions as they will be after the steps planned so far.
struct Versions {
    stored: Version,
    api_servers: BTreeMap<usize, Version>,
    kubelets: BTreeMap<usize, Version>,
    /// Those with an upgrade to resume, and those that an earlier run has left cordoned.
    unfinished: Vec<usize>,
    cordoned: Vec<usize>,
}

/// Returns the versions that the cluster passes through, the file's last.
pub(super) fn plan(
    planner: &mut Planner<'_>,
    cluster: &ClusterView,
    membership: &Membership,
) -> Vec<Version> {
    let mut versions = Versions::of(planner, cluster, &membership.staying);
    let (target, reached) = (
        planner.file.version(),
        versions.api_servers.values().fold(&versions.stored, Ord::max).clone(),
    );
    if target.upstream() < reached.upstream() {
        let cause = format!(
            "kubernetesVersion is {target} and the cluster has {reached}, which would be a downgrade"
        );
        planner.refuse_cluster(cause, format!("choose {reached} or later"));
        return Vec::new();
    }
    let hops = hops(planner, &reached);
    if planner.survey.is_upgrading() || target.upstream() > reached.upstream() {
        check(planner, cluster, membership, &versions, &hops);
    }
    let (control_planes, workers) = planner.by_role(membership.staying.iter().copied());
    let mut downloads: BTreeMap<usize, Vec<Step>> = BTreeMap::new();
    for (index, hop) in hops.iter().enumerate() {
        let tasks = versions.upgrade_control_planes(hop);
        planner.add_tasks(Phase::Upgrade, Pace::Rolling(1), tasks);
        // Workers sit a hop out, unless the next would leave them too far behind.
        let must_move = |worker: &usize| match (hops.get(index + 1), versions.kubelets.get(worker))
        {
            (Some(next), Some(kubelet)) => kubelet.minor().plus(KUBELET_LAG) < next.minor(),
            _ => true,
        };
        let moving: Vec<_> = workers.iter().copied().filter(must_move).collect();
        for (hosts, pace) in [(&control_planes, Pace::Rolling(1)), (&moving, planner.worker_pace())]
        {
            let tasks = versions.upgrade_kubelets(hosts, hop);
            for task in tasks.iter().filter(|task| task.steps.contains(&Step::Prepare(hop.clone())))
            {
                let step = match planner.file.bundled {
                    Some(_) => bundle::kubelet(planner, task.host, hop),
                    None => Some(Step::Download(hop.clone())),
                };
                downloads.entry(task.host).or_default().extend(step);
            }
            planner.add_tasks(Phase::Upgrade, pace, tasks);
        }
    }
    let downloads = downloads.into_iter().map(|(host, steps)| Task { host, steps });
    planner.add_tasks(Phase::Prepare, Pace::SideBySide, downloads.collect());
    hops
}

/// The versions that the cluster passes through, the file's last.
fn hops(planner: &mut Planner<'_>, reached: &Version) -> Vec<Version> {
    let (target, upgrade) = (planner.file.version(), &planner.file.inventory.upgrade);
    let mut hops = Vec::new();
    if planner.survey.is_upgrading() && reached.upstream() != target.upstream() {
        hops.push(reached.clone());
    }
    match upgrade.between(reached, target) {
        Ok(between) => hops.extend(between),
        Err(minor) => planner.refuse_cluster(
            format!(
                "the way to {target} leads through {minor}, which this kubestrap does not support"
            ),
            "upgrade that far with kubeadm",
        ),
    }
    hops.push(target.clone());
    hops
}

/// What would stop the upgrade half way.
fn check(
    planner: &mut Planner<'_>,
    cluster: &ClusterView,
    membership: &Membership,
    versions: &Versions,
    hops: &[Version],
) {
    let leaving = membership.leaving.iter().map(|task| &planner.survey.hosts[task.host]);
    let leaving = leaving.filter(|it| it.host.is_control_plane()).map(|it| it.host.address.clone());
    for name in
        membership.unlisted_control_planes.iter().cloned().chain(leaving).collect::<Vec<_>>()
    {
        planner.refuse_cluster(
            format!("the control-plane node {name} would be left out of the upgrade"),
            "list it, or remove it in a run of its own",
        );
    }
    if let Some(names) =
        membership.unhealthy_members(planner, cluster).filter(|_| versions.unfinished.is_empty())
    {
        planner.refuse_cluster(
            format!("an upgrade could cost etcd its quorum while {names} is down"),
            MARK_ABSENT,
        );
    }
    for (index, kubelet) in
        versions.kubelets.iter().filter(|(_, it)| it.minor().plus(KUBELET_LAG) < hops[0].minor())
    {
        let cause = format!(
            "its kubelet, {kubelet}, would be over {KUBELET_LAG} minors behind {}",
            hops[0]
        );
        planner.refuse(
            &planner.survey.hosts[*index],
            cause,
            "apply the file with the cluster's present version first",
        );
    }
    for host in membership.joining.iter().map(|index| &planner.survey.hosts[*index]) {
        if host.status().is_some_and(|it| it.role.is_some())
            && planner.file.version().minor() > cluster.version.minor()
        {
            planner.refuse(
                host,
                "it is half joined",
                format!("apply the file with {} first", cluster.version),
            );
        }
    }
    if let Err(error) = check_etcd(planner, cluster, hops) {
        let Report { message, next_step, .. } = Report::from(&error);
        planner.refuse_cluster(message, next_step.unwrap_or("correct etcd's settings".to_owned()));
    }
}

fn check_etcd(planner: &Planner<'_>, cluster: &ClusterView, hops: &[Version]) -> Result<()> {
    let Some(mut oldest) = cluster.members.iter().filter_map(|it| it.version.clone()).min() else {
        return Ok(());
    };
    let mut from = &cluster.version;
    for hop in hops {
        let config = planner.file.config.cluster.upgraded_to(hop);
        let manifest = static_pods::render(
            Component::Etcd,
            &config,
            &Default::default(),
            &Default::default(),
        )?;
        etcd_rules::check(&oldest, std::slice::from_ref(&oldest), &manifest, from)?;
        oldest = static_pods::image_version(&manifest)
            .map_or(oldest.clone(), |it| it.upstream().max(oldest));
        from = hop;
    }
    Ok(())
}

impl Versions {
    fn of(planner: &Planner<'_>, cluster: &ClusterView, staying: &[usize]) -> Self {
        let hosts = || staying.iter().map(|index| (*index, &planner.survey.hosts[*index]));
        let those = |is_meant: &dyn Fn(&Surveyed) -> bool| {
            hosts().filter(|(_, it)| is_meant(it)).map(|(index, _)| index).collect()
        };
        // An interrupted upgrade is finished before anything else happens there.
        let begun = |host: &Surveyed| {
            Some(host.status()?.unfinished.as_ref()?.kubernetes_version.as_ref()?.upstream())
        };
        let api_server =
            |host: &Surveyed| host.component_version(Component::ApiServer).max(begun(host));
        let cordon_owner =
            |host: &Surveyed| host.status()?.registration.as_ref()?.cordon_owner.clone();
        Self {
            stored: cluster.version.clone(),
            api_servers: hosts().filter_map(|(index, it)| Some((index, api_server(it)?))).collect(),
            kubelets: hosts()
                .filter_map(|(index, it)| Some((index, it.kubelet_version()?)))
                .collect(),
            unfinished: those(&|it| it.unfinished() == Some("upgrade")),
            cordoned: those(&|it| cordon_owner(it).as_deref() == Some(CORDON_OWNER)),
        }
    }

    /// A node that has begun goes first. `upgrade apply` finishes either command.
    fn upgrade_control_planes(&mut self, hop: &Version) -> Vec<Task> {
        let mut hosts: Vec<_> = self.api_servers.keys().copied().collect();
        hosts.sort_by_key(|host| {
            (!self.unfinished.contains(host), self.api_servers[host] < hop.upstream())
        });
        let mut tasks = Vec::new();
        for host in hosts {
            if self.stored.upstream() < hop.upstream() || self.unfinished.contains(&host) {
                tasks.push(Task { host, steps: vec![Step::UpgradeApply(hop.clone())] });
            } else if self.api_servers[&host] < hop.upstream() {
                tasks.push(Task { host, steps: vec![Step::UpgradeNode] });
            }
            self.stored = hop.clone();
            self.api_servers.insert(host, hop.upstream());
            self.unfinished.retain(|it| *it != host);
        }
        tasks
    }

    /// A node that is out of service already goes first.
    fn upgrade_kubelets(&mut self, hosts: &[usize], hop: &Version) -> Vec<Task> {
        let mut hosts = hosts.to_vec();
        hosts.sort_by_key(|host| !self.cordoned.contains(host));
        let mut tasks = Vec::new();
        for &host in &hosts {
            let kubelet = self.kubelets.entry(host).or_insert(Version::new(0, 0, 0));
            let (is_behind, mut steps) = (*kubelet < hop.upstream(), Vec::new());
            *kubelet = hop.upstream().max(kubelet.clone());
            steps.extend(is_behind.then_some(Step::Drain));
            if is_behind && !self.api_servers.contains_key(&host) || self.unfinished.contains(&host)
            {
                steps.push(Step::UpgradeNode);
            }
            steps.extend(is_behind.then(|| Step::Prepare(hop.clone())));
            if is_behind || self.cordoned.contains(&host) {
                steps.push(Step::Uncordon(kubelet.clone()));
            }
            tasks.extend((!steps.is_empty()).then_some(Task { host, steps }));
        }
        self.unfinished.retain(|it| !hosts.contains(it));
        self.cordoned.retain(|it| !hosts.contains(it));
        tasks
    }
}
