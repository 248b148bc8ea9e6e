//! Sweeps of `init` and both joins. Each round ends in a `reset`, which is swept too.

use super::plan::{Baseline, Plan};
use super::rounds::{After, Sweep};
use super::{assert_healthy, config};
use crate::harness::{Host, Lab};

const INIT: &str = "kubestrap init --config /root/init.yaml --upload-certs";
const RESET: &str = "kubestrap reset --force";
const CA: &str = "cat /etc/kubernetes/pki/ca.crt 2>/dev/null || true";

pub fn init_and_reset(lab: &Lab, inits: Plan, resets: Plan) -> usize {
    let [host] = &lab.hosts_from(10, ["solo"]);
    config(host).write_to(host);
    let mut init =
        Sweep::new(host, INIT, inits.chains(&Baseline::of(host, INIT))).followed_by(RESET);
    let mut reset =
        Sweep::new(host, RESET, resets.chains(&Baseline::of(host, RESET))).followed_by(INIT);
    while init.has_cuts() || reset.has_cuts() {
        let (mut ca, mut wrote) = (String::new(), false);
        let result = init.round(|after| match after {
            After::Cut(_) => {
                let now = host.sh(CA);
                assert!(now.starts_with(&ca), "the CA changed");
                ca = now;
                let write = "--request-timeout 2s -n kube-system create configmap earlier";
                wrote = wrote || host.try_kubectl(write).code == Some(0);
            }
            After::OtherCommand => {
                host.assert_blank();
                (ca, wrote) = (String::new(), false);
            }
        });
        assert!(host.sh(CA).starts_with(&ca), "the CA changed");
        if wrote {
            host.kubectl("-n kube-system get configmap earlier");
        }
        assert_healthy(host, &[host]);
        assert_eq!(
            host.kubectl("-n kube-system get daemonsets -o name"),
            "daemonset.apps/kube-proxy"
        );
        let tokens = host.sh("kubeadm token list | awk '/signing/ {print $1}'");
        assert_eq!(tokens, result["token"], "one token, and the one that was printed");
        reset_round(&mut reset, host);
    }
    init.hits() + reset.hits()
}

pub fn worker_join_and_reset(lab: &Lab, joins: Plan, resets: Plan) -> usize {
    let [first, node] = &lab.hosts_from(20, ["cp", "w1"]);
    join_and_reset(first, node, false, joins, resets)
}

pub fn control_plane_join_and_reset(lab: &Lab, joins: Plan, resets: Plan) -> usize {
    let [first, node] = &lab.hosts_from(30, ["cp1", "cp2"]);
    join_and_reset(first, node, true, joins, resets)
}

fn join_and_reset(
    first: &Host,
    node: &Host,
    control_plane: bool,
    joins: Plan,
    resets: Plan,
) -> usize {
    config(first).write_to(first);
    let (field, members) = if control_plane {
        ("controlPlaneJoinCommand", format!("{} {}", first.name(), node.name()))
    } else {
        ("workerJoinCommand", first.name().to_owned())
    };
    let init = first.json(INIT);
    let command = init[field].as_str().expect("a join command");
    first.kubectl("-n kube-system create configmap earlier");
    // Until the controllers run, a baseline would mostly be a wait for them.
    first.await_kubectl("get serviceaccount default -o name", "serviceaccount/default");
    let mut join = Sweep::new(node, command, joins.chains(&Baseline::of(node, command)))
        .watching_the_lease_from(first)
        .followed_by(RESET);
    let mut reset = Sweep::new(node, RESET, resets.chains(&Baseline::of(node, RESET)))
        .watching_the_lease_from(first)
        .followed_by(command);
    while join.has_cuts() || reset.has_cuts() {
        first.kubectl(&format!("delete node {}", node.name()));
        join.round(|after| {
            if let After::OtherCommand = after {
                node.assert_blank();
                assert_eq!(first.etcd_members(), first.name());
            }
        });
        assert_healthy(first, &[node]);
        assert_eq!(first.etcd_members(), members);
        if control_plane {
            assert_healthy(node, &[]);
        }
        reset_round(&mut reset, node);
        assert_eq!(first.etcd_members(), first.name());
        first.kubectl("-n kube-system get configmap earlier");
    }
    join.hits() + reset.hits()
}

fn reset_round(reset: &mut Sweep, host: &Host) {
    let result = reset.round(|_| ());
    assert!(!result["warnings"].to_string().contains("pods-not-removed"), "{result}");
    host.assert_blank();
}
