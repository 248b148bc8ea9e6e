//! Sweeps of `upgrade apply` and `upgrade node`.

use super::cluster::{self, RESTART};
use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{Host, HostSpec, Lab};
use crate::sweep::assert_healthy;
use crate::sweep::interruption::{Interruption, Means, Moment};
use crate::sweep::plan::{Baseline, Chain, Plan};
use crate::sweep::rounds::{After, Sweep};

const APPLY: &str = "kubestrap upgrade apply v1.34.3 --yes --patches /root/patches";
pub const HANDOVER_CUTS: usize = 4;

pub fn apply(lab: &Lab, plan: Plan) -> usize {
    let spec = HostSpec::new("old", 10);
    let host = old_cluster(lab, &spec);
    let chains = plan.chains(&Baseline::of(&host, APPLY));
    host.destroy();
    sweep_apply(lab, &spec, chains)
}

/// Cuts between the two writes of a manifest, when the old component is going or gone.
pub fn handovers(lab: &Lab) -> usize {
    let cut = |text, means| Interruption { moment: Moment::AtText(text), means };
    let chain = |(etcd, api_server)| Chain {
        cuts: vec![
            cut("wrote /etc/kubernetes/manifests/etcd.yaml", etcd),
            cut("wrote /etc/kubernetes/manifests/kube-apiserver.yaml", api_server),
        ],
        then_other_command: false,
    };
    let chains = [(Means::PowerCut, Means::Kill), (Means::Kill, Means::PowerCut)].map(chain);
    sweep_apply(lab, &HostSpec::new("handover", 20), chains.into())
}

fn old_cluster<'lab>(lab: &'lab Lab, spec: &HostSpec) -> Host<'lab> {
    let host = lab.host(spec.clone().kubernetes(V1_33));
    cluster::start(&host, &[]);
    // So that etcd is replaced too: the lab has only one release of it.
    host.write("/root/patches/etcd.yaml", "metadata: {labels: {restarted: once}}");
    host
}

/// An upgrade cannot be taken back, so each round has a new cluster.
fn sweep_apply(lab: &Lab, spec: &HostSpec, mut chains: Vec<Chain>) -> usize {
    let mut hits = 0;
    // Each cut that misses, or that the command outlives, can cost one more.
    let mut clusters = 0..2 * chains.len() + 2;
    while !chains.is_empty() {
        assert!(clusters.next().is_some(), "the cuts keep coming too late");
        let host = old_cluster(lab, spec);
        let mut sweep =
            Sweep::new(&host, APPLY, chains).watching_the_lease_from(&host).followed_by(RESTART);
        sweep.round(|after| {
            if let After::Cut(Interruption { moment: Moment::AtText(_), .. }) = after {
                host.sh("grep -q handover /etc/kubernetes/manifests/*");
            }
            assert_eq!(host.sh("ls /etc/kubernetes/manifests | wc -l"), "4");
        });
        hits += sweep.hits();
        chains = sweep.into_remaining();
        host.assert_control_plane_runs(V1_34);
        assert_healthy(&host, &[]);
        assert_eq!(host.kube_proxy_version(), V1_34.version());
        host.kubectl("-n kube-system get configmap earlier");

        let state = || (host.node_files(), host.container_id("kube-apiserver"));
        let before = state();
        host.sh(APPLY);
        assert_eq!(state(), before, "a finished upgrade changes nothing");
        host.destroy();
    }
    hits
}

/// At the cluster's own version, where a new patch gives each round a component to replace.
pub fn node(lab: &Lab, control_plane: Plan, workers: Plan) -> usize {
    let [cp, worker] = &lab.hosts_from(30, ["cp", "w1"]);
    cluster::start(cp, &[worker]);
    let command = "kubestrap upgrade node --patches /root/patches";
    let patch = |round: usize| {
        let label = format!("metadata: {{labels: {{round: round-{round}}}}}");
        cp.write("/root/patches/kube-scheduler.yaml", &label);
    };
    patch(0);
    let mut sweep = Sweep::new(cp, command, control_plane.chains(&Baseline::of(cp, command)))
        .watching_the_lease_from(cp)
        .followed_by(RESTART);
    let mut round = 0;
    while sweep.has_cuts() {
        round += 1;
        patch(round);
        let before = cp.container_id("kube-scheduler");
        sweep.round(|after| cluster::await_boot(cp, after));
        cp.sh(&format!("grep -qw round-{round} /etc/kubernetes/manifests/kube-scheduler.yaml"));
        assert_ne!(cp.container_id("kube-scheduler"), before);
        cluster::assert_intact(cp);
    }
    sweep.hits() + cluster::sweep_worker(cp, worker, "kubestrap upgrade node", workers)
}
