//! Joins that would end with a Node that is not this machine's, or not all of it.

use crate::harness::{ClusterConfig, HostSpec, Lab, Network};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn one_of_two_clones_joins_and_registers_both_families() {
    let lab = Lab::acquire();
    let [cp, one, two] = lab.hosts_with(["cp1", "one", "two"], |host| host.network(Network::Dual));
    let narrow = lab.host(HostSpec::new("narrow", 20));
    let join = cp.init(&ClusterConfig::new(&cp).addons(&[])).last_two_lines();
    narrow.run(&join).fails_with(2, "no IPv6 address");

    // Both are past their checks before either has a Node.
    let runs = [&one, &two]
        .map(|host| host.spawn_in_lockstep(&format!("{join} --node-name clone -o json")));
    for run in &runs {
        run.run_until(|line| line.contains("phase-finished")).expect("preflight passes");
    }
    let [won, lost] = runs.map(|run| run.finish());

    won.succeeds();
    lost.exits(1).stdout_has(&format!("belongs to another machine, at {}", one.address()));
    assert_eq!(two.run("systemctl is-active kubelet").stdout.trim(), "inactive");
    let addresses =
        r#"get node clone -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}'"#;
    one.sh("systemctl restart kubelet");
    cp.await_kubectl(addresses, "192.0.2.11 2001:db8::11");
    two.sh(&format!("kubestrap reset --force; {join}"));

    // As a clone that has joined in some other way would report it.
    one.sh("systemctl stop kubelet; echo other >/etc/machine-id");
    let status =
        r#"'{"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.99"}]}}'"#;
    cp.kubectl(&format!("patch node clone --subresource status --type merge -p {status}"));
    one.assert_findings(&[&["NodeIdentity", "192.0.2.99"]]);
}
