//! The virtual IP outlives its host, and `apply` replaces that host.

use serde_json::json;

use crate::harness::{Fleet, Lab, VIRTUAL_IP};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn the_host_with_the_virtual_ip_loses_power_and_is_replaced() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, cp4, w1, machine] = lab.hosts(["cp1", "cp2", "cp3", "cp4", "w1", "laptop"]);
    let mut fleet = Fleet::new(&machine, &cp1);
    fleet.add("control-plane", &[&cp1, &cp2, &cp3]);
    fleet.add("worker", &[&w1]);
    fleet.apply();
    assert!(cp1.holds(VIRTUAL_IP));

    cp1.power_off();
    machine.await_output(&format!("curl -sk -m 2 https://{VIRTUAL_IP}:6443/readyz"), "ok");
    cp2.await_lease_renewal(&w1);
    fleet
        .run("apply --yes")
        .fails_with(2, "192.0.2.10: ssh cannot reach it")
        .fails_with(2, "state: absent");
    fleet.run("status").succeeds().stdout_has("no answer");

    fleet.entry(&cp1)["state"] = json!("absent");
    fleet.add("control-plane", &[&cp4]);
    fleet.apply();
    assert_eq!(cp4.healthy_members(), "cp2 cp3 cp4");
    assert_eq!(cp4.nodes(), "cp2:v1.34.3 cp3:v1.34.3 cp4:v1.34.3 w1:v1.34.3");
    fleet.assert_nothing_to_do();

    // With one of three down, taking out another would leave one of two.
    fleet.hosts().remove(0);
    cp4.sh("systemctl stop kubelet; pkill -STOP -x etcd");
    fleet.entry(&cp3)["state"] = json!("absent");
    fleet.run("apply --yes").fails_with(2, "quorum while cp4 is down");
    assert!(cp3.exists("/var/lib/etcd/member"));
}
