//! Time and memory of the commands for a running cluster, with a gigabyte in etcd.

use serde_json::json;

use crate::harness::{ClusterConfig, Lab};
use crate::round::Run;

pub fn table() -> String {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    let config = ClusterConfig::new(&cp).addons(&["coredns", "kube-proxy"]);
    cp.init(&config);
    cp.sh("head -c 1000000 /dev/urandom >/root/value");
    for hundred in 0..10 {
        cp.sh(&format!(
            "cd /etc/kubernetes/pki/etcd; for n in {{1..100}}; do etcdctl --cacert ca.crt --cert healthcheck-client.crt \
             --key healthcheck-client.key put /filler/{hundred}/$n </root/value; done"
        ));
    }
    cp.await_doctor_ok();
    let bytes =
        cp.json("kubestrap etcd members")["members"][0]["databaseBytes"].as_f64().expect("a size");
    let quota = json!([{"name": "quota-backend-bytes", "value": "4000000000"}]);
    config.cluster(json!({"etcd": {"local": {"extraArgs": quota}}})).write_to(&cp);

    let mut table = format!(
        "| With {:.2} GB in etcd | Seconds | Peak memory, MB |\n|---|---|---|\n",
        bytes / 1e9
    );
    for (name, arguments) in [
        ("doctor", ""),
        ("etcd snapshot", "/root/a.tar"),
        ("etcd restore", "/root/a.tar --yes"),
        ("reconfigure", "--config /root/init.yaml --yes"),
        ("certs renew all", "--restart --yes"),
    ] {
        let run = Run::of(&cp, &format!("kubestrap {name} {arguments}"));
        table += &format!("| `{name}` | {:.1} | {:.1} |\n", run.seconds, run.megabytes);
    }
    table
}
