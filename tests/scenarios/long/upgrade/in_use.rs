//! Upgrading three control-plane nodes while the cluster is in use.

use std::collections::BTreeSet;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Lab};

/// Prints the name of each ConfigMap whose creation was acknowledged, until told to stop.
/// `times` gets the moment of each, and of the end.
const WRITER: &str = r#"
cd /root
field() { awk "/$1:/ {print \$2}" writer.conf; }
for part in certificate-authority client-certificate client-key; do
  field $part-data | base64 -d >$part
done
for ((i = 0; ; i++)); do
  [ ! -e stop ] || break
  if curl -sf -m 5 -o /dev/null --cacert certificate-authority --cert client-certificate --key client-key \
    --json "{\"metadata\": {\"name\": \"write-$i\"}}" "$(field server)/api/v1/namespaces/default/configmaps"
  then echo $EPOCHSECONDS >>times; echo configmap/write-$i; else echo write-$i >&2; fi
  sleep 0.2
done
echo $EPOCHSECONDS >>times
"#;

/// Two API servers of three serve throughout, so only an election or the balancer's checks cost
/// writes. Both limits leave room for a loaded machine. The upgrade takes over a minute.
const LONGEST_GAP_SECONDS: u64 = 25;
const FAILED_PERCENT: usize = 20;

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn three_control_planes_upgrade_without_losing_a_write_or_restarting_a_pod() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, worker] =
        lab.hosts_with(["cp1", "cp2", "cp3", "w1"], |host| host.kubernetes(V1_33));
    cp1.init_balanced(
        ClusterConfig::new(&cp1).addons(&["coredns", "kube-proxy"]),
        &[&cp2, &cp3],
        &worker,
    );
    cp1.start_web_pod("steady", &worker);
    let workload = worker.container_id("steady");
    worker.write("/root/writer.conf", &cp1.read("/etc/kubernetes/admin.conf"));
    let writer = worker.spawn(WRITER);
    assert!(writer.line_with("configmap/").is_some(), "the writer ended");

    for (node, command, kube_proxy) in
        [(&cp1, "apply v1.34.3 --yes", V1_33), (&cp2, "node", V1_33), (&cp3, "node", V1_34)]
    {
        // A changed setting makes each etcd member restart too: the lab has only one etcd release.
        node.write("/root/patches/etcd.yaml", "metadata: {labels: {restarted: once}}");
        let etcd = node.container_id("etcd");
        let command = format!("kubestrap upgrade {command} --patches /root/patches");
        if node.name() == cp2.name() {
            let killed = node.spawn(&command);
            assert!(killed.line_with("etcd is replaced").is_some(), "{}", killed.finish());
            killed.signal("KILL");
            assert_eq!(killed.finish().code, None);
        }
        let upgrade = node.run(&command).succeeds();
        assert!(!upgrade.stderr.contains("hand edit"), "{upgrade}");
        assert_ne!(node.container_id("etcd"), etcd);
        node.assert_control_plane_runs(V1_34);
        assert_eq!(node.kube_proxy_version(), kube_proxy.version(), "after {}", node.name());
    }
    worker.sh("kubestrap upgrade node");
    assert_eq!(worker.container_id("steady"), workload);
    for node in [&cp1, &cp2, &cp3, &worker] {
        node.upgrade_kubelet(V1_34, &cp1);
    }

    worker.sh("touch /root/stop");
    let writes = writer.finish().succeeds();
    let stored = cp1.kubectl("get configmaps -o name");
    let [acknowledged, stored] =
        [&writes.stdout, &stored].map(|names| names.lines().collect::<BTreeSet<_>>());
    let failed = writes.stderr.lines().count();
    let times: Vec<u64> =
        worker.read("/root/times").lines().map(|it| it.parse().expect("seconds")).collect();
    let gap =
        times.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).max().expect("two times");
    let summary = format!(
        "{} writes were acknowledged, {failed} not; the longest gap was {gap} s",
        acknowledged.len()
    );
    println!("{summary}");
    assert!(failed * 100 <= (failed + acknowledged.len()) * FAILED_PERCENT, "{summary}");
    assert!(gap <= LONGEST_GAP_SECONDS, "{summary}");
    assert_eq!(acknowledged.difference(&stored).collect::<Vec<_>>(), [&""; 0], "lost");
    assert_eq!(cp1.etcd_members(), "cp1 cp2 cp3");
    cp1.assert_service_answers_by_name(&worker, &cp3);
}
