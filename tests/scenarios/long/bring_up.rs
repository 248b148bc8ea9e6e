//! `init` and `join` with two address families, and with the oldest minor.

use serde_json::json;

use crate::bring_up::BOTH_ADDONS;
use crate::harness::{ClusterConfig, Kubernetes, Lab, Network};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_dual_stack_service_answers_on_both_families() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts_with(["cp1", "w1"], |host| host.network(Network::Dual));
    let node_ip = json!({"name": "node-ip", "value": "192.0.2.10,2001:db8::10"});
    let config = ClusterConfig::new(&cp)
        .addons(BOTH_ADDONS)
        .init(json!({"nodeRegistration": {"kubeletExtraArgs": [node_ip]}}));

    worker.sh(&cp.init(&config).last_two_lines());

    cp.await_ready(&[&cp, &worker]);
    let addresses =
        r#"get node cp1 -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}'"#;
    assert_eq!(cp.kubectl(addresses), "192.0.2.10 2001:db8::10");
    cp.await_kubectl("get node w1 -o json | jq '.spec.podCIDRs | length'", "2");

    cp.assert_service_answers_by_name(&cp, &worker);
    cp.kubectl(r#"patch service web -p '{"spec":{"ipFamilyPolicy":"RequireDualStack"}}'"#);
    let ipv6 = cp.kubectl("get service web -o 'jsonpath={.spec.clusterIPs[1]}'");
    assert!(ipv6.starts_with("fd00:10:96::"), "{ipv6}");
    cp.await_page("client", &format!("[{ipv6}]"), "web");
}

/// The file names neither a version nor an address, so both are found on the host.
#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn the_oldest_minor_comes_up_with_the_installed_version() {
    let kubernetes = Kubernetes::V1_32;
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts_with(["cp1", "w1"], |host| host.kubernetes(kubernetes));
    let config = ClusterConfig::new(&cp)
        .addons(BOTH_ADDONS)
        .init(json!({"localAPIEndpoint": null}))
        .cluster(json!({"kubernetesVersion": null, "controlPlaneEndpoint": null}));

    worker.sh(&cp.init(&config).last_two_lines());

    cp.await_ready(&[&cp, &worker]);
    let serving = cp.kubectl("get --raw /version | jq -r .gitVersion");
    assert!(serving.starts_with(kubernetes.version()), "{serving}");
    cp.assert_service_answers_by_name(&cp, &worker);
}
