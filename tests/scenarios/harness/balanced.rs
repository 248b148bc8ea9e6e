//! A cluster with several control-plane nodes behind haproxy.

use serde_json::json;

use super::config::ClusterConfig;
use super::host::Host;
use super::outcome::Outcome;

impl ClusterConfig {
    /// Makes the haproxy on `balancer` the cluster's endpoint.
    pub fn behind(self, balancer: &Host) -> Self {
        self.cluster(json!({"controlPlaneEndpoint": balancer.endpoint()}))
    }
}

impl Host<'_> {
    /// Starts haproxy on port 6443 of this host, which may also be a worker.
    #[track_caller]
    pub fn balance(&self, control_planes: &[&Host]) {
        let server = |host: &&Host| format!("  server {} {}\n", host.name(), host.endpoint());
        let servers: String = control_planes.iter().map(server).collect();
        let configuration = format!(
            "defaults\n  mode tcp\n  timeout connect 1s\n  timeout client 1h\n  timeout server 1h\n  \
             timeout check 3s\n  retries 3\n  option redispatch 1\n\
             listen api\n  bind {}:6443\n  option httpchk GET /readyz\n  \
             default-server check check-ssl verify none inter 1s fall 2 rise 1 on-marked-down shutdown-sessions\n\
             {servers}",
            self.address()
        );
        self.write("/etc/haproxy/haproxy.cfg", &configuration);
        self.sh("systemctl restart haproxy");
    }

    /// Runs `kubestrap init --upload-certs`, which must succeed.
    #[track_caller]
    pub fn init_and_upload(&self, config: &ClusterConfig) -> Outcome {
        config.write_to(self);
        self.run("kubestrap init --config /root/init.yaml --upload-certs").succeeds()
    }

    /// Makes a whole cluster: init here, `others` as control-plane nodes, and `worker`, which
    /// also runs the balancer. Returns what init printed.
    #[track_caller]
    pub fn init_balanced(&self, config: ClusterConfig, others: &[&Host], worker: &Host) -> Outcome {
        let control_planes = [&[self], others].concat();
        worker.balance(&control_planes);
        let init = self.init_and_upload(&config.behind(worker));
        let joins: Vec<_> =
            others.iter().map(|host| host.spawn(&init.control_plane_join())).collect();
        worker.sh(&init.last_two_lines());
        for join in joins {
            join.finish().succeeds();
        }
        self.await_ready(&[&control_planes[..], &[worker]].concat());
        init
    }

    /// Runs etcdctl against this node's member.
    #[track_caller]
    pub fn etcdctl(&self, arguments: &str) -> String {
        self.try_etcdctl(arguments).succeeds().stdout.trim().to_owned()
    }

    #[must_use = "assert on the outcome, or use `etcdctl`"]
    pub fn try_etcdctl(&self, arguments: &str) -> Outcome {
        self.run(&format!(
            "cd /etc/kubernetes/pki/etcd; etcdctl --endpoints https://127.0.0.1:2379 --cacert ca.crt \
             --cert healthcheck-client.crt --key healthcheck-client.key {arguments}"
        ))
    }

    /// The names of etcd's members, sorted, a learner's as `learner:NAME`.
    #[track_caller]
    pub fn etcd_members(&self) -> String {
        self.etcdctl(
            r#"member list -w json | jq -r '[.members[] | (if .isLearner then "learner:" else "" end) + .name] | sort | join(" ")'"#,
        )
    }
}

impl Outcome {
    /// The join command for a control-plane node that init, ours or kubeadm's, printed.
    #[track_caller]
    pub fn control_plane_join(&self) -> String {
        let unfolded = self.stdout.replace("\\\n", " ");
        let command = unfolded
            .lines()
            .find(|line| line.contains(" --token ") && line.contains("--control-plane"));
        let command =
            command.unwrap_or_else(|| panic!("no control-plane join command from {self}"));
        command.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
