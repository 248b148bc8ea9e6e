//! An etcd without a quorum. ../high_availability.rs has the dead member that blocks a join.

use std::thread;

use crate::harness::{ClusterConfig, Lab};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_lost_quorum_is_named_on_either_side() {
    let lab = Lab::acquire();
    let [cp1, cp2, worker] = lab.hosts(["cp1", "cp2", "w1"]);
    let init = cp1.init_and_upload(&ClusterConfig::new(&cp1).addons(&[]));
    cp2.sh(&init.control_plane_join());

    cp2.power_off();

    cp1.await_output(
        "curl -s 127.0.0.1:2381/metrics | grep ^etcd_server_has_leader",
        "etcd_server_has_leader 0",
    );
    thread::scope(|scope| {
        for command in ["upgrade apply v1.34.3 --yes", "token create"] {
            let (cp1, line) = (&cp1, format!("kubestrap {command}"));
            scope.spawn(move || {
                cp1.verdict("etcd without quorum", &line, 1, &["no quorum", "etcd member cp2"]);
            });
        }
        worker.says_while_waiting(
            "etcd without quorum, in join",
            &init.last_two_lines(),
            "has no quorum",
        );
    });
}
