//! Every field of the kubelet's and kube-proxy's documents, with a value of the wrong type.

use super::generator::Generator;
use crate::harness::{ClusterConfig, Lab};

pub fn both_tools_name_each_field(lab: &Lab) {
    let [host] = lab.hosts(["cp1"]);
    ClusterConfig::new(&host).write_to(&host);
    // The last document is kube-proxy's.
    let start = host.read("/root/init.yaml").rsplit_once("---\n").expect("documents").0.to_owned();
    let generator =
        Generator::new(0, serde_json::from_str(&host.sh("kubestrap config schema")).expect("JSON"));
    let cases = ["KubeletConfiguration", "KubeProxyConfiguration"]
        .map(|kind| generator.wrongly_typed(kind))
        .concat();
    assert!(cases.len() > 200);
    for (path, document) in cases {
        host.write("/root/wrong.yaml", &format!("{start}---\n{}\n", document));
        let theirs = host.run("kubeadm config validate --config /root/wrong.yaml");
        assert!(
            theirs.code != Some(0) && !theirs.stderr.contains("unknown field"),
            "{path}: {theirs}"
        );
        host.run("kubestrap config validate --config /root/wrong.yaml")
            .fails_with(3, &format!("{}: ", &path[1..]));
    }
}
