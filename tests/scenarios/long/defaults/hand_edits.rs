//! What a manifest needs beyond the configuration.

use serde_json::json;

use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::{MANIFESTS, RECONFIGURE, edit_configuration, flag};

pub fn the_audit_log_reaches_the_host(cluster: &Cluster) {
    let node = cluster.first();
    node.write(
        "/etc/policy.yaml",
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [create]}]",
    );
    let mut api_server = flag("audit-log-path", "/var/log/audit/api.log");
    let flags = api_server["extraArgs"].as_array_mut().expect("a list");
    flags.push(json!({"name": "audit-policy-file", "value": "/etc/policy.yaml"}));
    edit_configuration(node, json!({"apiServer": api_server}));

    let refusal = node.run(RECONFIGURE).fails_with(2, "--audit-policy-file=/etc/policy.yaml");

    let volume = refusal.error().split("extraVolumes: ").nth(1).and_then(|it| it.lines().next());
    api_server["extraVolumes"] =
        serde_yaml::from_str(&format!("[{}]", volume.expect("a volume"))).expect("YAML");
    edit_configuration(node, json!({"apiServer": api_server}));
    node.run(RECONFIGURE).succeeds().stderr_has("/var/log/audit is mounted");
    node.kubectl("create configmap audited");
    node.await_output("grep -q audited /var/log/audit/api.log && echo logged", "logged");
    node.await_doctor_ok();
}

pub fn a_phase_keeps_the_edits_of_a_manifest(cluster: &Cluster) {
    let (node, manifest) = (cluster.first(), format!("{MANIFESTS}/kube-scheduler.yaml"));
    node.sh(&format!("sed 's/- kube-scheduler$/&\\n    - --v=3/' {manifest} >/root/edited; mv /root/edited {manifest}"));
    let (edited, others) = (node.read(&manifest), node.container_id("kube-apiserver"));

    node.sh("kubestrap init phase control-plane all");
    assert_eq!(node.read(&manifest), edited);
    node.sh(
        "kubestrap init phase control-plane scheduler --scheduler-extra-args kube-api-burst=77",
    );

    let merged = node.read(&manifest);
    assert!(merged.contains("--v=3") && merged.contains("--kube-api-burst=77"), "{merged}");
    assert_eq!(
        node.sh(&format!("cat /etc/kubernetes/tmp/kubestrap-phase-*/files{manifest}")),
        edited.trim()
    );
    assert_eq!(node.container_id("kube-apiserver"), others);
    node.await_output("grep -c kube-api-burst /proc/$(pidof kube-scheduler)/cmdline", "1");
}
