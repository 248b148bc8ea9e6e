//! What stands between a node and its cluster.

use std::thread;

use crate::harness::{ClusterConfig, HostSpec, Lab};

const TOKEN: &str = "abcdef.fedcba9876543210";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_join_names_what_is_in_its_way_and_rides_out_what_passes() {
    let lab = Lab::acquire();
    let [cp, early, lossy, twin] = lab.hosts(["cp1", "w1", "w2", "twin"]);
    let trusting = |endpoint: &str| {
        format!(
            "kubestrap join {endpoint} --token {TOKEN} --discovery-token-unsafe-skip-ca-verification"
        )
    };

    let waiting = early.spawn(&trusting(&cp.endpoint()));
    assert!(waiting.line_with("refused the connection").is_some(), "{}", waiting.finish());
    cp.drop_packets("tcp dport 7443");
    // As if its name server were down.
    twin.drop_packets("ip saddr 192.0.2.1");
    thread::scope(|scope| {
        for (host, fault, endpoint, words) in [
            (&lossy, "a filtered endpoint", "192.0.2.10:7443", "does not answer (filtered"),
            (&twin, "an unresolvable endpoint", "api.lab.test:6443", "does not resolve"),
        ] {
            let join = trusting(endpoint);
            scope.spawn(move || host.says_while_waiting(fault, &join, words));
        }
        ClusterConfig::new(&cp).addons(&[]).write_to(&cp);
        cp.sh(&format!("kubestrap init --config /root/init.yaml --token {TOKEN}"));
    });
    waiting.finish().succeeds();

    twin.sh("nft delete table inet lab");
    let join = cp.join_command();
    cp.await_ready(&[&early]);
    twin.verdict(
        "a name held by a live machine",
        &format!("{join} --node-name w1"),
        2,
        &["w1 belongs to another machine", &early.address()],
    );

    lossy.drop_packets("iifname eth0 numgen random mod 100 < 20");
    let through_loss = lossy.spawn(&join);
    let across_restart = twin.spawn(&join);
    assert!(
        across_restart.line_with("started the kubelet").is_some(),
        "{}",
        across_restart.finish()
    );
    cp.sh("pkill -KILL -x kube-apiserver");
    for job in [across_restart, through_loss] {
        job.finish().succeeds();
    }
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn twenty_workers_join_at_once() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    let (join, workers) = thread::scope(|scope| {
        let init = scope.spawn(|| cp.init(&ClusterConfig::new(&cp).addons(&[])).last_two_lines());
        let workers: Vec<_> =
            (20..40).map(|n| lab.host(HostSpec::new(&format!("w{n}"), n))).collect();
        (init.join().expect("init succeeds"), workers)
    });

    let joins: Vec<_> = workers.iter().map(|worker| worker.spawn(&join)).collect();

    for join in joins {
        join.finish().succeeds();
    }
    assert_eq!(cp.kubectl("get nodes -o name | wc -l"), "21");
}
