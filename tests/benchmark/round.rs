//! One tool's way from three blank hosts to an upgraded cluster.

use std::time::Instant;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::outcome::Outcome;
use crate::harness::{ClusterConfig, Host, Lab};

/// The time to make an RSA key varies a great deal.
const CERTIFICATE_RUNS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Kubeadm,
    Kubestrap,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubeadm => "kubeadm",
            Self::Kubestrap => "kubestrap",
        }
    }
}

pub struct Round {
    /// Each figure's name and value.
    pub figures: Vec<(&'static str, f64)>,
    pub init: Run,
    pub worker_join: Run,
    pub second_join: Run,
    pub upgrade: Run,
}

pub struct Run {
    pub seconds: f64,
    /// Each line of output, and when it came.
    pub lines: Vec<(f64, String)>,
    pub megabytes: f64,
    outcome: Outcome,
}

impl Run {
    pub fn of(host: &Host, command: &str) -> Self {
        let started = Instant::now();
        // GNU time would report the peak of `kubelet --version`, which both tools run.
        let job = host.spawn(&format!(
            "KUBESTRAP_ADDONS=coredns,kube-proxy {command} &
            pid=$!; exec 9<> <(:)
            while mapfile status 2>/dev/null </proc/$pid/status && [[ ${{status[*]}} =~ VmHWM:[^0-9]*([0-9]+) ]]; do
                peak=${{BASH_REMATCH[1]}}; read -t 0.02 -u 9 || true
            done
            echo $peak >/root/peak; wait $pid"
        ));
        let lines = job.lines().map(|line| (started.elapsed().as_secs_f64(), line)).collect();
        let (seconds, outcome) = (started.elapsed().as_secs_f64(), job.finish().succeeds());
        let kibibytes: f64 = host.read("/root/peak").trim().parse().expect("the peak memory");
        Self { seconds, lines, megabytes: kibibytes * 1024.0 / 1e6, outcome }
    }
}

impl Round {
    pub fn play(tool: Tool) -> Self {
        let (lab, name) = (Lab::acquire(), tool.name());
        let [cp1, cp2, worker, latecomer] =
            lab.hosts_with(["cp1", "cp2", "w1", "w2"], |host| host.kubernetes(V1_33));
        ClusterConfig::new(&cp1).write_to(&cp1);
        let certificates = (0..CERTIFICATE_RUNS).map(|run| {
            let flags = format!("--kubernetes-version {} --cert-dir /root/{run}", V1_33.version());
            Run::of(&worker, &format!("{name} init phase certs all {flags}")).seconds
        });
        let certificates = certificates.sum::<f64>() / CERTIFICATE_RUNS as f64;

        let started = Instant::now();
        let init = Run::of(&cp1, &format!("{name} init --config /root/init.yaml --upload-certs"));
        let worker_join = Run::of(&worker, &init.outcome.last_two_lines());
        let second_join = Run::of(&cp2, &init.outcome.control_plane_join());
        cp1.await_ready(&[&cp1, &cp2, &worker]);
        let until_ready = started.elapsed().as_secs_f64();
        let late_join = Run::of(&latecomer, &init.outcome.last_two_lines());

        cp1.await_kubectl("-n kube-system get pods -l tier=control-plane --field-selector status.phase=Running -o name | wc -l", "8");
        cp1.fit_corefile_to_the_lab();
        cp1.kubectl("-n kube-system rollout status deployment/coredns --timeout=3m");
        let etcd = cp1.container_id("etcd");
        cp1.install("kubeadm", V1_34);
        let (upgrade, api_away) = while_probing(&worker, &cp1, || {
            Run::of(&cp1, &format!("{name} upgrade apply {} --yes", V1_34.version()))
        });
        cp1.assert_control_plane_runs(V1_34);

        let restarts_of_etcd = (cp1.container_id("etcd") != etcd).into();

        let peaks = [&init, &worker_join, &second_join, &upgrade].map(|run| run.megabytes);
        let bytes: f64 = cp1.sh(&format!("stat -L -c %s $(which {name})")).parse().expect("a size");
        [cp1, cp2, worker, latecomer].into_iter().for_each(Host::destroy);
        let etcd_upgrade = upgrade_with_etcd(tool, &lab);
        let figures = vec![
            ("`init --upload-certs` with both addons, s", init.seconds),
            ("A worker's `join` straight after, s", worker_join.seconds),
            ("A worker's `join` once the controllers run, s", late_join.seconds),
            ("A control plane's `join` after the first worker's, s", second_join.seconds),
            ("From nothing to those three nodes Ready, s", until_ready),
            ("`upgrade apply` on the first control plane, s", upgrade.seconds),
            ("Its API server not ready meanwhile, s", api_away),
            ("Restarts of its etcd", restarts_of_etcd),
            ("`upgrade apply` that changes etcd's version too, on a single node, s", etcd_upgrade),
            ("`init phase certs all`, s", certificates),
            ("Peak memory in init, joins and upgrade, MB", peaks.into_iter().fold(0.0, f64::max)),
            ("The binary, MB", bytes / 1e6),
        ];
        Self { figures, init, worker_join, second_join, upgrade }
    }
}

fn upgrade_with_etcd(tool: Tool, lab: &Lab) -> f64 {
    let [cp] = lab.hosts_with(["alone"], |host| host.kubernetes(V1_33));
    ClusterConfig::new(&cp).write_to(&cp);
    Run::of(&cp, &format!("{} init --config /root/init.yaml", tool.name()));
    cp.await_ready(&[&cp]);
    cp.await_kubectl("-n kube-system get pods -l tier=control-plane --field-selector status.phase=Running -o name | wc -l", "4");
    cp.fit_corefile_to_the_lab();
    let version = cp.store_newest_etcd();
    cp.install("kubeadm", V1_34);
    let upgrade = Run::of(&cp, &format!("{} upgrade apply {} --yes", tool.name(), V1_34.version()));
    assert_eq!(cp.json("kubestrap etcd members")["members"][0]["version"], format!("v{version}"));
    upgrade.seconds
}

/// Also returns for how many seconds `server` failed its readiness check, as `client` saw it.
fn while_probing(client: &Host, server: &Host, work: impl FnOnce() -> Run) -> (Run, f64) {
    let prober = client.spawn(&format!(
        "until [ -e /root/stop ]; do
            before=$EPOCHREALTIME; sleep 0.25
            curl -fsk -m 1 -o /dev/null https://{}/readyz || echo $before $EPOCHREALTIME
        done | awk '{{away += $2 - $1}} END {{print away + 0}}'",
        server.endpoint()
    ));
    let run = work();
    client.sh("touch /root/stop");
    (run, prober.finish().succeeds().stdout.trim().parse().expect("seconds"))
}
