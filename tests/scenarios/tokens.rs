//! The `token` commands, with kubeadm as a second reader and writer of the same Secrets.

use crate::harness::{ClusterConfig, Host, Lab};
use crate::restart;

fn is_token(text: &str) -> bool {
    let part = |part: &str, length| {
        part.len() == length && part.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
    };
    text.split_once('.').is_some_and(|(id, secret)| part(id, 6) && part(secret, 16))
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn tokens_are_generated_created_listed_and_deleted() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts(["cp1", "w1"]);
    cp.init(&ClusterConfig::new(&cp).addons(&[]));
    let listed = |tool: &str, token: &str| {
        let list = cp.sh(&format!("{tool} token list"));
        list.lines().find(|line| line.starts_with(token)).map(str::to_owned)
    };

    let generated = worker.sh("kubestrap token generate");
    assert!(is_token(&generated), "{generated}");
    assert_ne!(worker.sh("kubestrap token generate"), generated);

    let create = format!("kubestrap token create {generated} --ttl 0 --description 'rack: 7'");
    assert_eq!(cp.sh(&create), generated);
    let by_kubeadm = listed("kubeadm", &generated).expect("kubeadm lists our token");
    for column in [
        "<forever>",
        "authentication,signing",
        "rack: 7",
        "system:bootstrappers:kubeadm:default-node-token",
    ] {
        assert!(by_kubeadm.contains(column), "no {column} in {by_kubeadm}");
    }
    assert!(listed("kubestrap", &generated).is_some_and(|line| line.contains("rack: 7")));

    let random = cp.sh("kubestrap token create");
    assert!(is_token(&random), "{random}");
    let secret = cp.get(&format!("-n kube-system secret bootstrap-token-{}", &random[..6]));
    assert!(secret["data"]["expiration"].is_string(), "a token expires by default");

    let theirs = cp.sh("kubeadm token create");
    assert!(listed("kubestrap", &theirs).is_some());

    cp.sh(&format!("kubestrap token delete {generated} {}", &theirs[..6]));
    assert_eq!(listed("kubeadm", &generated), None);
    assert_eq!(listed("kubeadm", &theirs), None);
    assert!(listed("kubeadm", &random).is_some());
    cp.run(&format!("kubestrap token delete {}", &theirs[..6])).fails_with(1, &theirs[..6]);

    for format in ["json", "yaml"] {
        let list = |tool: &str| cp.sh(&format!("{tool} token list -o {format}"));
        assert_eq!(list("kubestrap"), list("kubeadm"));
    }
    renew_certificates_and_add_a_user(&cp);

    worker.sh(&cp.join_command());
    cp.await_ready(&[&worker]);

    restart::components_restart_and_an_unfinished_restart_is_abandoned(&cp, &worker);
}

fn renew_certificates_and_add_a_user(cp: &Host) {
    let before = cp.read("/etc/kubernetes/pki/apiserver.crt");
    cp.sh("kubestrap certs renew all");
    assert_ne!(cp.read("/etc/kubernetes/pki/apiserver.crt"), before);
    let report = |tool: &str| {
        cp.sh(&format!("{tool} certs check-expiration -o json | grep -v residualTime"))
    };
    assert_eq!(report("kubestrap"), report("kubeadm"));

    cp.power_off();
    cp.power_on();
    cp.await_kubectl("get --raw /readyz", "ok");

    cp.sh("kubestrap kubeconfig user --client-name ann --org a,b,c > /root/ann.conf");
    let who = "kubectl --kubeconfig /root/ann.conf auth whoami -o jsonpath='{..groups[*]}'";
    assert_eq!(cp.sh(who), "a b c system:authenticated");
}
