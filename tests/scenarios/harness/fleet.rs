//! An operator's machine, hosts that it reaches over SSH, and the file that describes them.

use serde_json::{Value, json};

use super::config::ClusterConfig;
use super::host::Host;
use super::outcome::Outcome;
use super::spec::Kubernetes;

pub const VIRTUAL_IP: &str = "192.0.2.100";
const FILE: &str = "/home/me/cluster.yaml";
/// The operator is no root, on either side.
pub const AS_OPERATOR: &str = "setpriv --reuid=me --regid=me --init-groups --reset-env";

pub struct Fleet<'a> {
    /// It also serves the kubelets.
    pub machine: &'a Host<'a>,
    pub inventory: Value,
    pub config: ClusterConfig,
}

impl<'a> Fleet<'a> {
    /// For a cluster of `first`'s version, with both usual addons and the virtual IP.
    pub fn new(machine: &'a Host<'a>, first: &Host) -> Self {
        machine.become_operators();
        for release in [Kubernetes::V1_32, Kubernetes::V1_33, Kubernetes::V1_34] {
            machine.sh(&format!(
                "place=/srv/mirror/release/{}/bin/linux/$(dpkg --print-architecture); mkdir -p $place; cd $place
                ln -s {} kubelet; sha256sum <kubelet | cut -c1-64 >kubelet.sha256",
                release.version(),
                release.program("kubelet")
            ));
        }
        machine.sh("systemd-run --quiet --unit mirror busybox httpd -f -p 8000 -h /srv/mirror");
        let inventory = json!({
            "apiVersion": "kubestrap.io/v1",
            "kind": "Inventory",
            "kubernetesDownloads": format!("http://{}:8000", machine.address()),
            "upgrade": {"intermediateVersions": [Kubernetes::V1_33.version()]},
            "hosts": [],
        });
        let config = ClusterConfig::new(first)
            .addons(&["coredns", "kube-proxy", "virtual-ip"])
            .cluster(json!({"controlPlaneEndpoint": format!("{VIRTUAL_IP}:6443")}));
        Self { machine, inventory, config }
    }

    /// Takes the kubelet and kubestrap off these hosts, lets the operator in, and lists them.
    pub fn add(&mut self, role: &str, hosts: &[&Host]) {
        for host in hosts {
            host.sh("systemctl disable --now kubelet
                rm /usr/bin/kubelet /etc/systemd/system/kubelet.service /usr/local/bin/kubestrap
                systemctl daemon-reload");
            host.admit(self.machine);
            self.hosts().push(json!({"address": host.address(), "role": role}));
        }
    }

    pub fn hosts(&mut self) -> &mut Vec<Value> {
        self.inventory["hosts"].as_array_mut().expect("a list")
    }

    /// The host's entry in the Inventory.
    pub fn entry(&mut self, host: &Host) -> &mut Value {
        self.hosts().iter_mut().find(|it| it["address"] == host.address()).expect("a listed host")
    }

    pub fn change_cluster(&mut self, patch: Value) {
        self.config = self.config.clone().cluster(patch);
    }

    pub fn write_to(&self, machine: &Host) {
        let documents = [&self.inventory].into_iter().chain(self.config.shared_documents());
        let texts: Vec<_> =
            documents.map(|it| serde_yaml::to_string(it).expect("JSON is YAML")).collect();
        machine.write(FILE, &texts.join("---\n"));
    }

    /// The line that runs a kubestrap command with the file, as the operator.
    pub fn line(command: &str) -> String {
        format!("cd /home/me; {AS_OPERATOR} kubestrap {command} --config {FILE}")
    }

    #[must_use = "assert on the outcome"]
    pub fn run(&self, command: &str) -> Outcome {
        self.write_to(self.machine);
        self.machine.run(&Self::line(command))
    }

    #[track_caller]
    pub fn apply(&self) -> Outcome {
        self.run("apply --yes").succeeds()
    }

    #[track_caller]
    pub fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{command} -o json")).succeeds().stdout)
            .expect("JSON")
    }

    #[track_caller]
    pub fn assert_nothing_to_do(&self) {
        let result = self.json("apply");
        assert_eq!(
            (&result["plan"], &result["changed"]),
            (&json!([]), &json!(false)),
            "{result:#}"
        );
    }
}

impl Host<'_> {
    /// Gives the machine the user `me`, with a key.
    pub fn become_operators(&self) {
        self.sh(&format!(
            "useradd --create-home me; cd /home/me
            {AS_OPERATOR} sh -ec 'mkdir .ssh; ssh-keygen -q -t ed25519 -N \"\" -f .ssh/id_ed25519
                echo User admin >.ssh/config; touch .ssh/known_hosts'"
        ));
    }

    /// Starts sshd, and lets the operator on `machine` in as a user who may use sudo.
    pub fn admit(&self, machine: &Host) {
        let key = machine.sh("cat /home/me/.ssh/id_ed25519.pub");
        let host_key = self.sh(&format!(
            "if ! id admin >/dev/null 2>&1; then
                useradd --create-home admin; mkdir /home/admin/.ssh
                echo 'admin ALL=NOPASSWD: ALL' >/etc/sudoers.d/admin
                ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
                systemctl --quiet enable --now ssh
            fi
            echo '{key}' >>/home/admin/.ssh/authorized_keys; cat /etc/ssh/ssh_host_ed25519_key.pub"
        ));
        machine.sh(&format!("echo '{} {host_key}' >>/home/me/.ssh/known_hosts", self.address()));
    }

    pub fn holds(&self, address: &str) -> bool {
        self.sh("ip -brief address").contains(&format!(" {address}/"))
    }

    /// Every Node's name and kubelet version, and `true` after one that is cordoned.
    #[track_caller]
    pub fn nodes(&self) -> String {
        self.kubectl("get nodes -o 'jsonpath={range .items[*]}{.metadata.name}:{.status.nodeInfo.kubeletVersion}{.spec.unschedulable} {end}'")
    }

    /// The names of etcd's members, each of which must be a healthy voter.
    #[track_caller]
    pub fn healthy_members(&self) -> String {
        self.sh("kubestrap etcd members -o json | jq -r '[.members[] | if .healthy and (.learner | not) then .name else error end] | sort | join(\" \")'")
    }
}
