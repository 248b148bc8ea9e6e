//! A cluster gets an endpoint, and its nodes get other addresses.

use serde_json::json;

use super::interrupt_in_each_stage;
use crate::harness::{ClusterConfig, Fleet, Host, Lab, VIRTUAL_IP};

const SECOND_VIRTUAL_IP: &str = "192.0.2.101";

/// The files, certificates and ConfigMaps that have this address.
fn copies_of(address: &str, cp: &Host) -> String {
    let in_files = cp.sh(&format!(
        "grep -rlFw {address} /etc/kubernetes --exclude-dir tmp || true
        for file in /etc/kubernetes/pki/{{,etcd/}}*.crt; do openssl x509 -in $file -noout -text | grep -Fw {address} || true; done"
    ));
    in_files
        + &cp.kubectl(&format!("get configmaps -A -o yaml | {{ grep -Fw {address} || true; }}"))
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn kubeadms_only_control_plane_gains_a_virtual_ip_and_two_more() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, w1, machine] = lab.hosts(["cp1", "cp2", "cp3", "w1", "laptop"]);
    cp1.kubeadm_init(&ClusterConfig::new(&cp1).cluster(json!({"controlPlaneEndpoint": null})));
    w1.sh(&cp1.sh("kubeadm token create --print-join-command"));
    cp1.assert_service_answers_by_name(&w1, &cp1);
    let mut fleet = Fleet::new(&machine, &cp1);
    for (host, role) in [(&cp1, "control-plane"), (&w1, "worker")] {
        host.admit(&machine);
        fleet.hosts().push(json!({"address": host.address(), "role": role}));
    }
    fleet.add("control-plane", &[&cp2, &cp3]);

    fleet.apply().stdout_has("change the endpoint on all nodes");
    assert_eq!(cp1.healthy_members(), "cp1 cp2 cp3");
    assert!(w1.read("/etc/kubernetes/kubelet.conf").contains(VIRTUAL_IP));
    assert_eq!(
        cp1.kubectl(&format!(
            "get configmaps -A -o yaml | grep -c 'server: https://{VIRTUAL_IP}:6443'"
        )),
        "2"
    );
    fleet.assert_nothing_to_do();

    cp1.sh(&format!("echo {VIRTUAL_IP} api.test >>/etc/hosts"));
    fleet.run("endpoint change api.test:6443 --yes").fails_with(2, "stands for the virtual IP");

    // As a network plugin that replaces kube-proxy does, this addon names the endpoint.
    let name_in_addon = |address: &str| {
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "network"}, "data": {"server": address}});
        machine.write_objects("/home/me/network.yaml", &[settings]);
    };
    name_in_addon(VIRTUAL_IP);
    fleet.change_cluster(json!({"addons": ["coredns", "kube-proxy", "virtual-ip", {"name": "network", "manifests": ["network.yaml"]}]}));
    fleet.apply();
    name_in_addon(SECOND_VIRTUAL_IP);
    fleet.change_cluster(json!({"controlPlaneEndpoint": format!("{SECOND_VIRTUAL_IP}:6443")}));
    let stages = interrupt_in_each_stage(&fleet, &[&cp1, &cp2, &cp3, &w1], "apply --yes");
    assert_eq!(stages, "names reach store switch retire");
    fleet.apply();
    for cp in [&cp1, &cp2, &cp3] {
        assert_eq!((copies_of(VIRTUAL_IP, cp).as_str(), cp.holds(VIRTUAL_IP)), ("", false));
    }
    assert!(w1.read("/etc/kubernetes/kubelet.conf").contains(SECOND_VIRTUAL_IP));
    fleet.assert_nothing_to_do();

    let (old, cp1) = (cp1.address(), cp1.reboot_as(50));
    cp2.await_lease_renewal(&w1);
    cp1.assert_findings(&[&["Address", "now has 192.0.2.50", "kubestrap node set-address"]]);
    cp1.sh("kubestrap node set-address 192.0.2.50 --yes");
    assert_eq!(
        (cp1.healthy_members().as_str(), copies_of(&old, &cp1).as_str()),
        ("cp1 cp2 cp3", "")
    );
    assert_eq!(cp1.json("kubestrap node set-address 192.0.2.50")["changed"], false);
    cp1.await_doctor_ok();
    // The other two can now do without any one member.
    cp2.power_off();
    cp1.await_lease_renewal(&w1);
    cp1.start_web_pod("later", &cp1);
    cp1.await_kubectl("logs later", "later started");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn the_only_control_plane_and_its_worker_move() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts(["cp1", "w1"]);
    let config = ClusterConfig::new(&cp).addons(&["coredns", "kube-proxy"]);
    worker.sh(&cp.init(&config.cluster(json!({"controlPlaneEndpoint": null}))).last_two_lines());

    let (old, cp, worker) = (cp.address(), cp.reboot_as(50), worker.reboot_as(51));
    cp.run("kubestrap node set-address 192.0.2.60 --yes").fails_with(2, "not an address");
    let moved =
        cp.run("kubestrap node set-address 192.0.2.50 --yes").succeeds().warns(1, "on each worker");
    worker.follow(moved.stderr.lines().find(|it| it.contains("on each worker")).expect("advice"));
    assert_eq!(copies_of(&old, &cp), "");
    cp.assert_service_answers_by_name(&worker, &cp);
    cp.await_doctor_ok();
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn an_endpoint_that_is_gone_is_replaced_while_the_worker_is_cut_off() {
    let lab = Lab::acquire();
    let [cp, worker, machine] = lab.hosts(["cp1", "w1", "laptop"]);
    let endpoint = json!({"controlPlaneEndpoint": format!("{}:6443", cp.address())});
    let config = ClusterConfig::new(&cp).addons(&["coredns", "kube-proxy"]).cluster(endpoint);
    worker.sh(&cp.init(&config).last_two_lines());
    cp.kubectl("-n kube-system rollout status daemonset/kube-proxy --timeout=3m");

    let (old, cp) = (cp.address(), cp.reboot_as(50));
    cp.run("kubestrap node set-address 192.0.2.50 --yes").succeeds().stderr_has("endpoint change");
    let mut fleet = Fleet::new(&machine, &cp);
    for (host, role) in [(&cp, "control-plane"), (&worker, "worker")] {
        fleet.hosts().push(json!({"address": host.address(), "role": role}));
    }
    fleet.run("operation show").fails_with(1, "refused");
    [&cp, &worker].iter().for_each(|host| host.admit(&machine));

    let unwanted = format!("endpoint change {VIRTUAL_IP}:6443 --virtual-ip --yes");
    fleet.run(&format!("{unwanted} --stop-before reach")).succeeds();
    fleet.run("status").succeeds().stdout_has("unfinished");
    fleet.run("operation cancel").succeeds();
    fleet.run("operation show").succeeds().stdout_has("is cancelled");
    fleet.run(&unwanted).succeeds().stdout_has("the cluster is as before");
    assert_eq!((copies_of(VIRTUAL_IP, &cp).as_str(), cp.holds(VIRTUAL_IP)), ("", false));

    // The worker's kube-proxy can be replaced only after the stage that points its kubelet here.
    fleet.run("endpoint change 192.0.2.50:6443 --yes").succeeds();
    cp.kubectl("-n kube-system rollout status daemonset/kube-proxy --timeout=10s");
    assert_eq!(copies_of(&old, &cp), "");
    cp.assert_service_answers_by_name(&worker, &cp);
}
