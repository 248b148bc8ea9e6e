//! `etcd snapshot` and `etcd restore`.

use serde_json::json;

use crate::harness::{ClusterConfig, Host, HostSpec, Lab};

pub const RESTORE: &str = "kubestrap etcd restore /root/a.tar";
pub const KEYS: &str = "/etc/encryption/keys.yaml";

pub fn keys(secret: &str) -> String {
    let provider =
        json!({"aescbc": {"keys": [{"name": "one", "secret": secret.repeat(43) + "="}]}});
    let resources = json!([{"resources": ["secrets"], "providers": [provider]}]);
    json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources}).to_string()
}

pub fn encrypted(cp: &Host) -> ClusterConfig {
    ClusterConfig::new(cp).addons(&[]).cluster(json!({"apiServer": {
        "extraArgs": [{"name": "encryption-provider-config", "value": "/keys/keys.yaml"}],
        "extraVolumes": [{"name": "keys", "hostPath": "/etc/encryption", "mountPath": "/keys"}],
    }}))
}

pub fn secrets(cp: &Host) -> String {
    cp.kubectl(r#"get secrets -o 'go-template={{range .items}}{{.metadata.name}}={{.data.word | base64decode}} {{end}}'"#)
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_blank_host_takes_the_only_ones_place() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts_from(20, ["lost", "w1"]);
    cp.write(KEYS, &keys("A"));
    cp.sh("install -m 750 /dev/null /etc/encryption/helper");
    let unusual = json!({"certificatesDir": "/srv/pki", "etcd": {"local": {"imageTag": "3.5.16-no-etcdutl"}}});
    worker.sh(&cp.init(&encrypted(&cp).cluster(unusual)).last_two_lines());
    cp.kubectl("create secret generic kept --from-literal word=before");
    cp.start_web_pod("web", &worker);
    let (archive, untouched) = (
        cp.sh("kubestrap etcd snapshot /root/a.tar >&2; gzip </root/a.tar | base64"),
        (worker.node_files(), worker.running_processes()),
    );
    let receive = |host: &Host| {
        host.write("/root/a.txt", &archive);
        host.sh("base64 -d /root/a.txt | gunzip >/root/a.tar");
    };
    cp.destroy();
    receive(&worker);
    worker.run(&format!("{RESTORE} --yes")).fails_with(2, "has joined as w1");

    let blank = lab.host(HostSpec::new("spare", 20));
    receive(&blank);
    let restore = format!("{RESTORE} --yes");
    blank.interrupt_in(&restore, "unpack", false);
    blank.interrupt_in(&restore, "files", true);
    blank.assert_findings(&[&["Unfinished", "kubestrap etcd restore"]]);
    blank.sh(&restore);

    assert_eq!(secrets(&blank), "kept=before");
    assert_eq!(blank.sh("stat -c %a /etc/encryption/helper"), "700");
    blank.await_lease_renewal(&worker);
    assert_eq!((worker.node_files(), worker.running_processes()), untouched);
    blank.start_web_pod("new", &worker);
    assert_eq!(blank.kubectl("get nodes -o name"), "node/lost\nnode/w1");
    blank.await_doctor_ok();

    // On a node that has data, no power cut may leave etcd to start without any.
    blank.interrupt_in(&restore, "data", true);
    assert!(!blank.exists("/etc/kubernetes/manifests/etcd.yaml"));
    blank.sh(&restore);
    assert_eq!(blank.kubectl("get pods -o name"), "pod/web");
}
