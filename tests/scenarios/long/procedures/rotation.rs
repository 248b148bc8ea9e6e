//! All CAs and the service-account key are replaced under a cluster that goes on serving.

use serde_json::json;

use super::{interrupt_in_each_stage, kubelets};
use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{Fleet, Lab};
use crate::procedures::as_present_administrator;

const ROTATE: &str = "certs rotate-ca --yes";
const SIGNERS: &str = "cd /etc/kubernetes/pki; sha256sum ca.crt ca.key etcd/ca.crt etcd/ca.key front-proxy-ca.crt front-proxy-ca.key sa.pub sa.key";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn all_signers_are_replaced_despite_kills_and_a_host_that_is_off() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, w1, w2, machine] =
        lab.hosts_with(["cp1", "cp2", "cp3", "w1", "w2", "laptop"], |it| it.kubernetes(V1_33));
    let (mut fleet, nodes) = (Fleet::new(&machine, &cp1), [&cp1, &cp2, &cp3, &w1]);
    fleet.config = fleet.config.clone().kubelet(json!({"serverTLSBootstrap": true}));
    fleet.add("control-plane", &nodes[..3]);
    fleet.add("worker", &[&w1]);
    fleet.apply();
    cp1.assert_service_answers_by_name(&cp2, &cp3);
    kubelets::a_name_that_is_not_its_own_is_not_approved(&mut fleet, &cp1, &w1);
    let (old_signers, as_old_administrator) = (cp1.sh(SIGNERS), as_present_administrator(&cp1));
    let with_old_token = format!(
        "curl -sk -H 'Authorization: Bearer {}' -o /dev/null -w '%{{http_code}}' https://{}/apis",
        cp1.kubectl("create token default"),
        cp2.endpoint()
    );
    let identities = || cp1.kubectl("get nodes -o 'jsonpath={..metadata.uid}'");
    let (before, join) = (identities(), cp1.join_command());

    let stages = interrupt_in_each_stage(&fleet, &nodes, &format!("{ROTATE} --stop-before drop"));
    assert_eq!(stages, "keys trust publish issue kubelets serving tokens");
    fleet.run("apply --yes").fails_with(2, "is at its stage drop");
    assert!(fleet.run("status").stdout.contains("stage drop"));
    assert_ne!(w2.run(&join).code, Some(0));
    w1.power_off();
    fleet.run(ROTATE).fails_with(2, &w1.address());
    assert_eq!([&as_old_administrator, &with_old_token].map(|it| cp1.sh(it)), ["200", "200"]);
    w1.power_on();
    cp1.await_lease_renewal(&w1);
    assert_eq!(interrupt_in_each_stage(&fleet, &nodes, ROTATE), "drop finish clean");

    assert_eq!([&as_old_administrator, &with_old_token].map(|it| cp1.sh(it)), ["401", "401"]);
    let new_signers = cp1.sh(SIGNERS);
    assert!(old_signers.lines().all(|it| !new_signers.contains(it)), "{new_signers}");
    assert_eq!([&cp2, &cp3].map(|it| it.sh(SIGNERS)), [new_signers.as_str(); 2]);
    assert_eq!((identities(), cp1.healthy_members().as_str()), (before, "cp1 cp2 cp3"));
    nodes.iter().for_each(|node| cp1.await_lease_renewal(node));
    cp1.start_web_pod("later", &w1);
    cp1.await_kubectl("logs later", "later started");
    // Only a CoreDNS and a kube-proxy that still reach the API know of a new Service.
    cp1.kubectl("expose pod later --port 80 --target-port 8080");
    cp1.await_page("client", "later.default.svc.cluster.local", "later");
    cp1.kubectl("delete pods --all");

    fleet.add("worker", &[&w2]);
    fleet.change_cluster(json!({"kubernetesVersion": V1_34.version()}));
    fleet.apply();
    assert_eq!(cp1.nodes(), "cp1:v1.34.3 cp2:v1.34.3 cp3:v1.34.3 w1:v1.34.3 w2:v1.34.3");
    fleet.assert_nothing_to_do();
}
