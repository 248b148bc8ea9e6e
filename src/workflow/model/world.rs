//! Three control-plane nodes and their etcd, as far as quorum and data depend on them.
//! Each change that a command makes asserts what no command may do.

use crate::config::release::Version;
use crate::etcd::{Member, MemberState, Membership, NO_SPACE, Probe, Source, Status};
use crate::node::record::InProgress;

pub const NODES: usize = 3;

/// A member's id, and its node.
type Members = Vec<(u64, usize)>;

#[derive(Clone)]
pub struct Data {
    pub cluster: usize,
    pub id: u64,
    /// As of the last time that it had a leader.
    pub members: Members,
    /// The newest minor of etcd that has opened it.
    pub minor: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Manifests {
    pub etcd_minor: u64,
    pub etcd_is_broken: bool,
    pub has_keys: bool,
}

#[derive(Default)]
pub struct Node {
    pub is_off: bool,
    pub is_cut_off: bool,
    pub cannot_probe: bool,
    pub etcd_has_crashed: bool,
    pub manifests: Option<Manifests>,
    pub saved_manifests: Option<Manifests>,
    pub data: Option<Data>,
    pub old_data: Option<Data>,
    pub has_encrypted: bool,
    pub in_progress: Option<InProgress>,
}

pub struct World {
    pub nodes: [Node; NODES],
    /// A restore starts another one.
    pub clusters: Vec<Members>,
    pub is_full: bool,
    pub lease: Option<usize>,
    next_id: u64,
}

impl World {
    pub fn new(members: usize) -> Self {
        let mut world = Self {
            nodes: Default::default(),
            clusters: Vec::new(),
            is_full: false,
            lease: None,
            next_id: 0,
        };
        world.start_cluster(0);
        world.nodes[0].manifests = Some(Manifests::default());
        (1..members).for_each(|node| world.join(node, 0));
        world
    }

    pub fn start_cluster(&mut self, node: usize) {
        self.clusters.push(Members::new());
        self.add_member(node, self.clusters.len() - 1);
    }

    pub fn join(&mut self, node: usize, cluster: usize) {
        self.add_member(node, cluster);
        self.nodes[node].manifests = Some(Manifests::default());
    }

    fn add_member(&mut self, node: usize, cluster: usize) {
        self.next_id += 1;
        let id = self.next_id;
        self.change_members(cluster, |members| members.push((id, node)));
        let members = self.clusters[cluster].clone();
        self.nodes[node].data = Some(Data { cluster, id, members, minor: 0 });
    }

    fn change_members(&mut self, cluster: usize, change: impl FnOnce(&mut Members)) {
        let informed = self.in_quorum(cluster);
        change(&mut self.clusters[cluster]);
        for node in informed {
            if let Some(data) = &mut self.nodes[node].data {
                data.members = self.clusters[cluster].clone();
            }
        }
    }

    pub fn cluster_of(&self, node: usize) -> Option<usize> {
        self.nodes[node].data.as_ref().map(|data| data.cluster)
    }

    pub fn is_member(&self, node: usize) -> bool {
        let data = self.nodes[node].data.as_ref();
        data.is_some_and(|data| self.clusters[data.cluster].contains(&(data.id, node)))
    }

    pub fn runs_etcd(&self, node: usize) -> bool {
        let it = &self.nodes[node];
        let starts = it.manifests.is_some_and(|manifests| !manifests.etcd_is_broken);
        !it.is_off && !it.etcd_has_crashed && starts && self.is_member(node)
    }

    pub fn reaches(&self, from: usize, to: usize) -> bool {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        from == to || !(source.is_cut_off || target.is_cut_off || target.is_off)
    }

    /// The nodes whose member has a leader.
    pub fn in_quorum(&self, cluster: usize) -> Vec<usize> {
        let runs = |node: &usize| self.runs_etcd(*node) && self.cluster_of(*node) == Some(cluster);
        let votes =
            |node: usize| (0..NODES).filter(runs).filter(|it| self.reaches(node, *it)).count();
        (0..NODES).filter(runs).filter(|it| 2 * votes(*it) > self.clusters[cluster].len()).collect()
    }

    pub fn has_quorum(&self, cluster: usize) -> bool {
        !self.in_quorum(cluster).is_empty()
    }

    pub fn takes_writes_from(&self, node: usize) -> bool {
        let reaches_quorum =
            |cluster| self.in_quorum(cluster).iter().any(|it| self.reaches(node, *it));
        !self.is_full && self.cluster_of(node).is_some_and(reaches_quorum)
    }

    /// What `Etcd::observe` would see from this node.
    pub fn observe(&self, node: usize) -> Membership {
        let Some(data) = &self.nodes[node].data else { return Membership::unknown("no data") };
        let is_seen = |other: usize| {
            other == node || self.reaches(node, other) && !self.nodes[node].cannot_probe
        };
        let is_known = |other: usize| data.members.iter().any(|(_, at)| *at == other);
        let with_leader = self.in_quorum(data.cluster);
        let (source, listed) = if with_leader.iter().any(|it| is_seen(*it) && is_known(*it)) {
            (Source::Quorum, &self.clusters[data.cluster])
        } else if self.runs_etcd(node) {
            (Source::OneMember, &data.members)
        } else {
            (Source::Stored("it does not answer".to_owned()), &data.members)
        };
        let probe = |other: usize| match () {
            () if other != node && self.nodes[node].cannot_probe => Probe::NotMade(String::new()),
            () if !is_seen(other) => Probe::Silent(String::new()),
            () if !self.runs_etcd(other) => Probe::Stopped(String::new()),
            () if self.cluster_of(other) != Some(data.cluster) => Probe::OtherCluster,
            () => Probe::Answers(self.status(with_leader.contains(&other))),
        };
        let state = |&(id, other): &(u64, usize)| MemberState {
            member: Member { id, ..Member::default() },
            is_local: id == data.id,
            probe: probe(other),
        };
        Membership { source, members: listed.iter().map(state).collect(), knows_own_id: true }
    }

    fn status(&self, has_leader: bool) -> Status {
        Status {
            version: Version::new(3, 5, 0),
            database_bytes: 0,
            is_leader: false,
            has_leader,
            revision: 0,
            alarms: self.is_full.then(|| NO_SPACE.to_owned()).into_iter().collect(),
        }
    }

    /// Fails if `change` takes away a quorum that there was, other than by ending a cluster of one.
    pub fn keeping_quorum(&mut self, node: usize, change: impl FnOnce(&mut Self)) {
        let cluster = self.cluster_of(node).filter(|it| self.has_quorum(*it));
        let is_alone =
            cluster.is_some_and(|it| self.clusters[it].iter().all(|(_, at)| *at == node));
        change(self);
        assert!(is_alone || cluster.is_none_or(|it| self.has_quorum(it)), "a quorum was lost");
    }

    pub fn remove_member(&mut self, through: usize, id: u64) {
        let Some(cluster) = self.cluster_of(through) else { return };
        assert!(self.has_quorum(cluster), "a member was removed without a quorum");
        self.keeping_quorum(through, |world| {
            world.change_members(cluster, |members| members.retain(|(it, _)| *it != id));
        });
    }

    pub fn delete_data(&mut self, node: usize) {
        let Some(cluster) = self.cluster_of(node) else { return };
        let others: Vec<_> = self.clusters[cluster].iter().filter(|(_, at)| *at != node).collect();
        assert!(others.is_empty() || !self.is_member(node), "a voter's data was deleted");
        let has_copy = others.iter().any(|(_, at)| self.cluster_of(*at) == Some(cluster));
        assert!(others.is_empty() || has_copy, "the last copy of the data was deleted");
        self.nodes[node].data = None;
    }

    /// With one or two members the API is away meanwhile, which cannot be helped.
    pub fn restart_etcd(&mut self, node: usize) {
        let Some(cluster) = self.cluster_of(node) else { return };
        let (members, with_leader) = (self.clusters[cluster].len(), self.in_quorum(cluster));
        let is_spared =
            members == with_leader.len() || 2 * (with_leader.len().max(1) - 1) > members;
        assert!(!with_leader.contains(&node) || is_spared, "a restart cost the quorum");
        self.nodes[node].etcd_has_crashed = false;
    }

    /// The kubelet starts whatever the manifests say.
    pub fn write_manifests(&mut self, node: usize, manifests: Manifests) {
        let it = &mut self.nodes[node];
        let data = it.data.as_mut().expect("etcd was started without data");
        assert!(manifests.etcd_minor >= data.minor, "an older etcd was started on newer data");
        assert!(manifests.has_keys || !it.has_encrypted, "the keys of Secrets were taken away");
        data.minor = manifests.etcd_minor;
        it.has_encrypted |= manifests.has_keys;
        it.manifests = Some(manifests);
    }
}
