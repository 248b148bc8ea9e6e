//! One file builds a cluster over SSH, and edits of that file grow, change and shrink it.

use serde_json::json;

use crate::harness::{Fleet, Host, Lab, TIMEOUT, VIRTUAL_IP, eventually};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn one_file_builds_grows_and_shrinks_a_cluster() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, w1, w2, machine] = lab.hosts(["cp1", "cp2", "cp3", "w1", "w2", "laptop"]);
    let mut fleet = Fleet::new(&machine, &cp1);
    fleet.add("control-plane", &[&cp1, &cp2, &cp3]);
    fleet.add("worker", &[&w1]);
    fleet.entry(&w1)["labels"] = json!({"disk": "ssd"});

    fleet.run("apply").stdout_has("192.0.2.10: init a new cluster").fails_with(1, "not confirmed");
    assert!(!cp1.exists("/usr/local/bin/kubestrap") && !cp1.exists("/etc/kubernetes/pki"));
    fleet
        .run("apply --yes --kubeconfig-out admin.conf")
        .succeeds()
        .stdout_has("The cluster is as the file says.");
    let ready = machine.sh("kubectl --kubeconfig /home/me/admin.conf get --raw /readyz");
    assert_eq!(
        (ready.as_str(), machine.sh("stat -c %a /home/me/admin.conf").as_str()),
        ("ok", "600")
    );
    assert_eq!(cp1.healthy_members(), "cp1 cp2 cp3");
    assert_eq!(cp1.kubectl("get nodes -l disk=ssd -o name"), "node/w1");
    assert_eq!([&cp1, &cp2, &cp3].iter().filter(|it| it.holds(VIRTUAL_IP)).count(), 1);
    assert!(cp1.read("/etc/kubernetes/virtual-ip.conf").contains("advert_int 1\n"));
    cp1.assert_service_answers_by_name(&cp2, &w1);

    a_second_run_restarts_nothing(&fleet, &[&cp1, &cp2, &cp3, &w1]);
    eventually("every host is healthy", TIMEOUT, || {
        let status = fleet.json("status");
        if status["healthy"] == true { Ok(()) } else { Err(status.to_string()) }
    });
    fleet.run("status").succeeds().stdout_has("192.0.2.13   worker").stdout_has("healthy");

    // The one that leaves holds the virtual IP, and is the first in the file.
    assert!(cp1.holds(VIRTUAL_IP));
    fleet.add("worker", &[&w2]);
    fleet.entry(&cp1)["state"] = json!("absent");
    fleet.entry(&w1)["labels"] = json!({"rack": ""});
    fleet.apply();
    assert_eq!(cp2.nodes(), "cp2:v1.34.3 cp3:v1.34.3 w1:v1.34.3 w2:v1.34.3");
    assert_eq!(cp2.healthy_members(), "cp2 cp3");
    assert_eq!(cp2.kubectl("get nodes -l 'rack,!disk' -o name"), "node/w1");
    cp1.assert_blank();
    assert!(!cp1.holds(VIRTUAL_IP));
    fleet.assert_nothing_to_do();

    machine.sh("echo mine >/home/me/admin.conf");
    fleet.run("apply --kubeconfig-out admin.conf").succeeds().warns(1, "is kept");
    assert_eq!(machine.read("/home/me/admin.conf"), "mine\n");
}

fn a_second_run_restarts_nothing(fleet: &Fleet, hosts: &[&Host]) {
    hosts[0].kubectl("-n kube-system rollout status deployment/coredns --timeout=3m");
    hosts[0].kubectl("-n kube-system rollout status daemonset/kube-proxy --timeout=3m");
    let state = |host: &&Host| {
        let others = host.sh("systemctl show -p MainPID containerd kubestrap-virtual-ip");
        (host.running_processes(), host.node_files(), others)
    };
    let before: Vec<_> = hosts.iter().map(state).collect();
    fleet.assert_nothing_to_do();
    assert_eq!(Vec::from_iter(hosts.iter().map(state)), before);
}
