//! A file and a survey to plan from.

use std::net::IpAddr;

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::config::{Etcd, HostState, InventoryHost, LocalEtcd, Role};
use crate::fleet::file::{ClusterFile, marks};
use crate::fleet::plan::{Plan, make};
use crate::fleet::remote::INSTALLED;
use crate::fleet::survey::{Answer, ClusterView, Member, NoAnswer, Survey, Surveyed};
use crate::phases::node_status::NodeStatus;
use crate::report::error::Report;

/// Hosts whose names start with `cp` are control-plane hosts.
#[derive(Clone)]
pub struct Case {
    pub file: ClusterFile,
    pub survey: Survey,
}

impl Case {
    pub fn blank(names: &str, version: &str) -> Self {
        let mut file = ClusterFile::default();
        file.config.cluster.control_plane_endpoint = Some("192.0.2.100:6443".parse().unwrap());
        let image_tag = Some("3.5.30-0".to_owned());
        file.config.cluster.etcd = Etcd::Local(LocalEtcd { image_tag, ..LocalEtcd::default() });
        let mut case = Self { file, survey: Survey::default() }.wanting(version);
        names.split(' ').for_each(|name| case.add(name));
        case
    }

    pub fn running(names: &str, version: &str) -> Self {
        let mut case = Self::blank(names, version);
        let (mut nodes, mut members) = (Vec::new(), Vec::new());
        for (index, name) in names.split(' ').enumerate() {
            let (address, role) = (address_of(index), role_of(name));
            let components: &[Value] = if role == Role::Worker {
                &[]
            } else {
                &[json!({"name": "kube-apiserver", "version": version})]
            };
            let taints = Vec::from_iter(marks(&case.survey.hosts[index].host).taint_texts());
            case = case.with(name, json!({
                "role": role,
                "cluster": {"answers": true, "caCertHash": format!("sha256:{}", "1".repeat(64))},
                "components": components,
                "kubelet": {"version": version},
                "registration": {"ready": true, "cordoned": false, "kubeletVersion": version, "addresses": [address], "labels": {}, "taints": taints, "managed": []},
            }));
            let name = name.to_owned();
            nodes.push(InventoryHost {
                address: address.to_string(),
                name: Some(name.clone()),
                role,
                ..Default::default()
            });
            let peer_urls = vec![format!("https://{address}:2380")];
            let member = Member {
                name,
                id: index.to_string(),
                peer_urls,
                learner: false,
                healthy: Some(true),
                version: "3.5.30".parse().ok(),
            };
            members.extend((role == Role::ControlPlane).then_some(member));
        }
        let version = version.parse().unwrap();
        case.survey.cluster = Some(ClusterView {
            version,
            nodes,
            members,
            addons: Vec::new(),
            settings: case.file.config.cluster.clone(),
            has_serving_requests: false,
            changes: Vec::new(),
            addon_changes: Vec::new(),
            node_changes: Default::default(),
        });
        case
    }

    pub fn add(&mut self, name: &str) {
        let address = address_of(self.survey.hosts.len());
        let host = InventoryHost {
            address: name.to_owned(),
            node_ip: Some(address),
            role: role_of(name),
            ..Default::default()
        };
        let status =
            NodeStatus { node: name.to_owned(), addresses: vec![address], ..Default::default() };
        let answer = Answer::new(INSTALLED.to_owned(), status, SignedDuration::ZERO);
        self.survey.hosts.push(Surveyed { host, answer: Ok(answer) });
    }

    pub fn and(mut self, name: &str) -> Self {
        self.add(name);
        self
    }

    pub fn wanting(mut self, version: &str) -> Self {
        self.file.config.cluster.kubernetes_version = version.parse().unwrap();
        self
    }

    pub fn change(mut self, name: &str, change: impl FnOnce(&mut Surveyed)) -> Self {
        change(self.survey.hosts.iter_mut().find(|it| it.host.address == name).unwrap());
        self
    }

    pub fn cluster(mut self, change: impl FnOnce(&mut ClusterView)) -> Self {
        change(self.survey.cluster.as_mut().unwrap());
        self
    }

    /// Merges `patch` into what the host's `node status` says.
    pub fn with(self, name: &str, patch: Value) -> Self {
        self.change(name, |host| {
            let status = &mut host.answer.as_mut().ok().unwrap().status;
            let mut document = json!(status);
            json_patch::merge(&mut document, &patch);
            *status = serde_json::from_value(document).unwrap();
        })
    }

    pub fn interrupted(self, name: &str, command: &str) -> Self {
        self.with(
            name,
            json!({"unfinished": {"command": command, "running": false, "nextStep": "go on"}}),
        )
    }

    pub fn absent(self, name: &str) -> Self {
        self.change(name, |it| it.host.state = HostState::Absent)
    }

    pub fn member_down(mut self, name: &str) -> Self {
        let members = self.survey.cluster.iter_mut().flat_map(|it| &mut it.members);
        members.filter(|it| it.name == name).for_each(|it| it.healthy = Some(false));
        self
    }

    pub fn off(self, name: &str) -> Self {
        let report = Report::from(&anyhow::anyhow!("unreachable"));
        self.member_down(name)
            .change(name, |it| it.answer = Err(NoAnswer { report, is_unreachable: true }))
    }

    pub fn wiped(self, name: &str) -> Self {
        let patch = json!({"role": null, "cluster": null, "registration": null, "components": []});
        self.member_down(name).with(name, patch)
    }

    pub fn plan(&self) -> Plan {
        let mut file = self.file.clone();
        file.inventory.hosts = self.survey.hosts.iter().map(|it| it.host.clone()).collect();
        file.inventory.upgrade.intermediate_versions =
            ["1.32.1", "1.33.1", "1.34.1"].map(|it| it.parse().unwrap()).into();
        make(&file, &self.survey)
    }

    #[track_caller]
    pub fn gives(&self, expected: &[&str]) {
        let plan = self.plan();
        assert_eq!(plan.refusals, [""; 0]);
        let mut lines = plan.lines(&self.survey);
        lines.retain(|line| !line.contains("download"));
        assert_eq!(lines, expected);
    }

    #[track_caller]
    pub fn is_refused(&self, cause: &str) {
        let refusals = self.plan().refusals;
        assert!(refusals.iter().any(|it| it.contains(cause)), "no {cause:?} in {refusals:#?}");
    }
}

pub fn address_of(index: usize) -> IpAddr {
    std::net::Ipv4Addr::from_bits(0x0a00_0001 + u32::try_from(index).unwrap()).into()
}

pub fn role_of(name: &str) -> Role {
    Role::of(name.starts_with("cp"))
}

pub fn usual() -> Case {
    Case::running("cp1 cp2 cp3 w1", "1.34.1")
}
