//! Each workflow is cut short, and the same command must then finish the job.

mod interruption;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, thread};

use serde_json::{Value, json};

use self::interruption::{Baseline, Interruption, is_full};
use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Host, HostSpec, Lab};

const INIT: &str = "kubestrap init --config /root/init.yaml --upload-certs";
const RESET: &str = "kubestrap reset --force";
const UPGRADE: &str = "kubestrap upgrade apply v1.34.3 --yes";
const CA: &str = "cat /etc/kubernetes/pki/ca.crt 2>/dev/null || true";

/// Counts the interruptions that hit a running command.
#[derive(Default)]
struct Sweep(AtomicUsize);

/// Three clusters side by side, since each spends much of its time waiting.
#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn every_workflow_finishes_after_an_interruption() {
    let (lab, sweep) = (Lab::acquire(), Sweep::default());
    let [solo, first, second, worker] = lab.hosts(["solo", "cp1", "cp2", "w1"]);
    let tracks: [(_, &(dyn Fn() + Sync)); 3] = [
        ("init", &|| sweep.init_and_reset(&solo)),
        ("join", &|| sweep.joins_and_reset(&first, &second, &worker)),
        ("upgrade", &|| sweep.upgrade(&lab)),
    ];
    let extent = env::var("LAB_SWEEP").ok();
    thread::scope(|scope| {
        for (name, track) in tracks {
            if extent.as_ref().is_none_or(|extent| extent == "all" || extent == name) {
                scope.spawn(track);
            }
        }
    });
    let count = sweep.0.into_inner();
    println!("{count} interruptions, all recovered");
    assert!(count >= if extent.is_some_and(|it| it == "all") { 100 } else { 3 });
}

impl Sweep {
    /// Returns the result of the second run.
    #[track_caller]
    fn cut_and_repeat(
        &self,
        cut: &Interruption,
        host: &Host,
        command: &str,
        between: impl FnOnce(),
    ) -> Value {
        let hit = cut.interrupt(host, command);
        let verb = command.split(' ').nth(1).expect("a command");
        println!("{verb} on {}: {cut}{}", host.name(), if hit { "" } else { " (too late)" });
        self.0.fetch_add(hit.into(), Ordering::Relaxed);
        between();
        host.json(command)
    }

    /// Interrupted while `cuts` lasts.
    fn reset(&self, host: &Host, cuts: &mut Vec<Interruption>) {
        let result = match cuts.pop() {
            Some(cut) => self.cut_and_repeat(&cut, host, RESET, || ()),
            None => host.json(RESET),
        };
        assert!(!result["warnings"].to_string().contains("pods-not-removed"), "{result}");
        host.assert_blank();
    }

    fn init_and_reset(&self, host: &Host) {
        config(host).write_to(host);
        let cuts = Baseline::of(host, INIT).interruptions(9, 2);
        let mut reset_cuts = Baseline::of(host, RESET).interruptions(18, 1);
        for cut in cuts {
            let (mut ca, mut wrote) = (String::new(), false);
            let result = self.cut_and_repeat(&cut, host, INIT, || {
                ca = host.sh(CA);
                let write = "--request-timeout 2s -n kube-system create configmap earlier";
                wrote = host.try_kubectl(write).code == Some(0);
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
            self.reset(host, &mut reset_cuts);
        }
    }

    fn joins_and_reset(&self, first: &Host, second: &Host, worker: &Host) {
        config(first).write_to(first);
        let init = first.json(INIT);
        first.kubectl("-n kube-system create configmap earlier");
        // Until the controllers run, a baseline would mostly be a wait for them.
        first.await_kubectl("get serviceaccount default -o name", "serviceaccount/default");
        for (node, command, random, members) in [
            (worker, "workerJoinCommand", 12, "cp1"),
            (second, "controlPlaneJoinCommand", 9, "cp1 cp2"),
        ] {
            let join = init[command].as_str().expect("a join command");
            let cuts = Baseline::of(node, join).interruptions(random, 1);
            let mut reset_cuts = Baseline::of(node, RESET).interruptions(6, 1);
            for cut in cuts {
                first.kubectl(&format!("delete node {}", node.name()));
                self.cut_and_repeat(&cut, node, join, || ());
                assert_healthy(first, &[node]);
                assert_eq!(first.etcd_members(), members);
                if node.name() == second.name() {
                    assert_healthy(second, &[]);
                }
                self.reset(node, &mut reset_cuts);
                assert_eq!(first.etcd_members(), "cp1");
                first.kubectl("-n kube-system get configmap earlier");
            }
        }
    }

    fn upgrade(&self, lab: &Lab) {
        let cluster = || {
            let host = lab.host(HostSpec::new("old", 20).kubernetes(V1_33));
            host.init(&config(&host));
            host.await_ready(&[&host]);
            host.kubectl("-n kube-system create configmap earlier");
            // So that etcd is replaced too: the lab has only one release of it.
            host.write("/root/patches/etcd.yaml", "metadata: {labels: {restarted: once}}");
            host
        };
        let upgrade = format!("{UPGRADE} --patches /root/patches");
        // Between the two writes of a manifest, when the old component is going or gone.
        let mut gaps =
            Interruption::after_line("wrote /etc/kubernetes/manifests/kube-apiserver.yaml")
                .to_vec();
        let mut others = Vec::new();
        if is_full() {
            gaps.extend(Interruption::after_line("wrote /etc/kubernetes/manifests/etcd.yaml"));
            let host = cluster();
            others = Baseline::of(&host, &upgrade).interruptions(6, 0);
            host.destroy();
        } else {
            gaps.truncate(1);
        }
        for (number, cut) in gaps.iter().chain(&others).enumerate() {
            let host = cluster();
            self.cut_and_repeat(cut, &host, &upgrade, || {
                if number < gaps.len() {
                    host.sh("grep -q handover /etc/kubernetes/manifests/*");
                }
                assert_eq!(host.sh("ls /etc/kubernetes/manifests | wc -l"), "4");
            });
            host.assert_control_plane_runs(V1_34);
            assert_healthy(&host, &[]);
            assert_eq!(host.kube_proxy_version(), V1_34.version());
            host.kubectl("-n kube-system get configmap earlier");

            let state = || (host.node_files(), host.container_id("kube-apiserver"));
            let before = state();
            host.sh(&upgrade);
            assert_eq!(state(), before, "a finished upgrade changes nothing");
            host.destroy();
        }
    }
}

/// Keys that take no time to make leave more of the random moments to the other phases.
fn config(host: &Host) -> ClusterConfig {
    ClusterConfig::new(host)
        .addons(&["kube-proxy"])
        .cluster(json!({"encryptionAlgorithm": "ECDSA-P256"}))
}

#[track_caller]
fn assert_healthy(cp: &Host, nodes: &[&Host]) {
    let own = format!("--server https://{}", cp.endpoint());
    assert_eq!(cp.kubectl(&format!("{own} get --raw /readyz")), "ok");
    assert_eq!(cp.sh("curl -fsk https://127.0.0.1:{10257,10259}/healthz"), "okok");
    cp.kubectl(&format!("{own} annotate namespace kube-system --overwrite written=$RANDOM"));
    cp.await_ready(nodes);
}
