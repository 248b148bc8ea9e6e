//! Who joins, who stays and who leaves, and whether etcd keeps its quorum through that.

use std::collections::BTreeSet;

use super::directory::{Directory, Found};
use super::{Planner, Step, Task};
use crate::fleet::survey::{ClusterView, Member, State, Surveyed};
use crate::report::text::some_of;

pub const MARK_ABSENT: &str =
    "bring it back, or list it with `state: absent` and its Node's `name`";

#[derive(Default)]
pub struct Membership {
    /// The host that runs init.
    pub first: Option<usize>,
    /// Their reset has to finish before they can join.
    pub to_reset_first: Vec<usize>,
    pub joining: Vec<usize>,
    pub staying: Vec<usize>,
    /// What is left in the cluster of hosts that are dead or blank. It goes first, since etcd takes
    /// no new member while one is down.
    pub lost: Vec<Task>,
    /// Living nodes, which go last.
    pub leaving: Vec<Task>,
    /// The control-plane nodes that the file does not list.
    pub unlisted_control_planes: Vec<String>,
    /// The Nodes and members that some host has, or that are removed already. No other entry may remove them.
    taken: BTreeSet<String>,
}

impl Membership {
    pub(super) fn compare(planner: &mut Planner<'_>, coordinator: usize) -> Self {
        let (mut membership, cluster) = (Self::default(), planner.survey.cluster.as_ref());
        let directory = Directory::of(cluster);
        let mut listed = BTreeSet::new();
        for (_, host) in planner.hosts() {
            let handle = directory.find(host).handle().map(String::from);
            let may_be_living = match host.state() {
                State::Member | State::Joining | State::Initialising => true,
                State::Unknown => host.host.is_present(),
                State::Blank | State::Resetting => false,
            };
            membership.taken.extend(handle.clone().filter(|_| may_be_living));
            listed.extend(handle);
        }
        for (index, host) in planner.hosts() {
            match host.host.is_present() {
                true => membership.place_present(planner, index, index == coordinator, &directory),
                false => membership.place_absent(planner, index, directory.find(host)),
            }
        }
        if let Some(cluster) = cluster {
            membership.report_unlisted(planner, cluster, &listed);
            membership.check_quorum(planner, cluster, &directory);
        }
        membership
    }

    fn place_present(
        &mut self,
        planner: &mut Planner<'_>,
        index: usize,
        is_coordinator: bool,
        directory: &Directory<'_>,
    ) {
        let host = &planner.survey.hosts[index];
        let found = directory.find(host);
        let is_whole =
            found.node.is_some() && (found.member.is_some() || !directory.needs_member(host));
        match host.state() {
            State::Unknown => return planner.plan.newcomers.extend((!is_whole).then_some(index)),
            State::Member if is_whole => return self.staying.push(index),
            State::Member if host.host.is_control_plane() => {
                let step = "run `kubestrap reset --force` there, so that it can join again";
                return planner.refuse(
                    host,
                    "it was removed from the cluster, and still has its files",
                    step,
                );
            }
            State::Member | State::Joining | State::Initialising => {}
            State::Blank | State::Resetting => {
                refuse_name_of_another(planner, host, found);
                self.remove_leftover(planner, index, found);
            }
        }
        self.to_reset_first.extend((host.state() == State::Resetting).then_some(index));
        planner.plan.newcomers.push(index);
        if is_coordinator { self.first = Some(index) } else { self.joining.push(index) }
    }

    fn place_absent(&mut self, planner: &mut Planner<'_>, index: usize, found: Found<'_>) {
        let host = &planner.survey.hosts[index];
        let is_taken = found.handle().is_some_and(|it| self.taken.contains(it));
        match (host.state(), found.other_address(host)) {
            (State::Unknown | State::Blank, None) => {
                return self.remove_leftover(planner, index, found);
            }
            (State::Unknown, Some(address)) if !is_taken => {
                let cause =
                    format!("the Node of its name is at {address}, so it may be another machine");
                return planner.refuse(
                    host,
                    cause,
                    "give it that nodeIP if it is not, or else delete its entry",
                );
            }
            (State::Unknown | State::Blank, Some(_)) => return,
            _ => {}
        }
        // Only a kubelet that is known to be down cannot end its Pods.
        let has_kubelet = host.status().is_some_and(|it| it.kubelet.healthy != Some(false));
        let mut steps = Vec::new();
        steps.extend(
            (found.node.is_some() && has_kubelet && host.state() != State::Resetting)
                .then_some(Step::Drain),
        );
        steps.push(Step::Reset);
        steps.extend(found.handle().map(|it| Step::Remove(it.to_owned())));
        let is_down = found.member.is_some_and(|it| it.healthy == Some(false));
        if is_down { &mut self.lost } else { &mut self.leaving }.push(Task { host: index, steps });
    }

    fn remove_leftover(&mut self, planner: &mut Planner<'_>, index: usize, found: Found<'_>) {
        let host = &planner.survey.hosts[index];
        let Some(handle) = found.handle().filter(|it| self.taken.insert((*it).to_owned())) else {
            return;
        };
        if host.state() == State::Blank && found.member.is_some_and(|it| it.healthy == Some(true)) {
            let cause = format!(
                "it is blank, yet etcd's member {handle} is healthy, so that is another machine"
            );
            planner.refuse(host, cause, "correct its address or name");
        }
        self.lost.push(Task { host: index, steps: vec![Step::Remove(handle.to_owned())] });
    }

    fn report_unlisted(
        &mut self,
        planner: &mut Planner<'_>,
        cluster: &ClusterView,
        listed: &BTreeSet<String>,
    ) {
        let unlisted = || {
            cluster
                .nodes
                .iter()
                .filter(|node| node.name.as_ref().is_some_and(|it| !listed.contains(it)))
        };
        self.unlisted_control_planes = unlisted()
            .filter(|it| it.is_control_plane())
            .filter_map(|it| it.name.clone())
            .collect();
        if let Some(names) = some_of(unlisted().filter_map(|it| it.name.as_deref())) {
            let message = format!(
                "these nodes are not in the file, and are left alone: {names}. To remove one, list it with `state: absent` and that `name`"
            );
            planner.plan.warnings.push(("node-not-listed", message));
        }
    }

    /// The members that are down, and that this plan neither removes nor finishes joining.
    pub(super) fn unhealthy_members(
        &self,
        planner: &Planner<'_>,
        cluster: &ClusterView,
    ) -> Option<String> {
        let directory = Directory::of(Some(cluster));
        let own_member =
            |index: usize| directory.find(&planner.survey.hosts[index]).member.map(|it| &it.id);
        let hosts = self.lost.iter().map(|it| it.host).chain(self.joining.iter().copied());
        let passing: Vec<_> = hosts.filter_map(own_member).collect();
        let down = cluster
            .members
            .iter()
            .filter(|it| it.healthy == Some(false) && !passing.contains(&&it.id));
        some_of(down.map(Member::handle))
    }

    /// With every member that stays healthy, no order of removals can cost the quorum.
    fn check_quorum(
        &self,
        planner: &mut Planner<'_>,
        cluster: &ClusterView,
        directory: &Directory<'_>,
    ) {
        let voters = || cluster.members.iter().filter(|it| !it.learner);
        let has_member = |index: usize| directory.needs_member(&planner.survey.hosts[index]);
        let removes_lost = self.lost.iter().any(|it| has_member(it.host));
        let changes_living = self
            .leaving
            .iter()
            .map(|it| it.host)
            .chain(self.joining.iter().copied())
            .any(has_member);
        let (healthy, all) =
            (voters().filter(|it| it.healthy != Some(false)).count(), voters().count());
        if (removes_lost || changes_living) && healthy <= all / 2 {
            let cause = format!("etcd has no quorum: {healthy} of its {all} members are healthy");
            planner.refuse_cluster(
                cause,
                "bring the others back, or restore a snapshot as in docs/backup.md",
            );
        } else if let Some(names) =
            self.unhealthy_members(planner, cluster).filter(|_| changes_living)
        {
            let cause = format!(
                "adding or removing a control-plane node could cost etcd its quorum while {names} is down"
            );
            planner.refuse_cluster(cause, MARK_ABSENT);
        }
    }
}

/// A blank host may take over a Node only at that Node's own address, or from a host that is marked absent.
fn refuse_name_of_another(planner: &mut Planner<'_>, host: &Surveyed, found: Found<'_>) {
    let (Some(node), Some(address)) = (found.node, found.other_address(host)) else { return };
    let mut absent = planner.file.inventory.hosts.iter().filter(|it| !it.is_present());
    if !absent.any(|it| it.address == address || it.name.is_some() && it.name == node.name) {
        let cause = format!("the cluster has a Node of its name at {address}");
        planner.refuse(
            host,
            cause,
            "give this host another `name`, or list that one with `state: absent`",
        );
    }
}
