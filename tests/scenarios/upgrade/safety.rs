//! An upgrade loses nothing, and undoes itself when it fails.

use serde_json::json;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Host, HostSpec, Lab};

const APPLY: &str = "kubestrap upgrade apply v1.34.3 --yes";
const SCHEDULER: &str = "/etc/kubernetes/manifests/kube-scheduler.yaml";
const NEW_SCHEDULER: &str = "registry.k8s.io/kube-scheduler:v1.34.3";
const BACKUPS: &str = "/etc/kubernetes/tmp";

pub fn a_failed_upgrade_rolls_back_and_the_next_keeps_edits_and_patches(lab: &Lab) {
    let cp = lab.host(HostSpec::new("edited", 30).kubernetes(V1_33));
    cp.write("/root/patches/kube-apiserver.yaml", "metadata: {labels: {patched: always}}");
    let patches = json!({"patches": {"directory": "/root/patches"}});
    cp.init(&ClusterConfig::new(&cp).addons(&["kube-proxy"]).init(patches));
    cp.sh("rm -r /root/patches");
    cp.sh(&format!(
        "sed 's/^\\( *- \\)--leader-elect=true/&\\n\\1--v=3/' {SCHEDULER} >/root/edited"
    ));
    cp.sh(&format!("mv /root/edited {SCHEDULER}"));
    let command =
        "get pod -n kube-system kube-scheduler-edited -o 'jsonpath={.spec.containers[0].command}'";
    cp.await_kubectl(&format!("{command} | grep -o -- --v=3"), "--v=3");
    cp.kubectl("wait -n kube-system pod/kube-scheduler-edited --for condition=Ready --timeout 3m");
    cp.await_ready(&[&cp]);
    let etcd = cp.container_id("etcd");

    looking_and_refusing_change_nothing(&cp);
    an_image_that_cannot_start_is_rolled_back(&cp);

    let before = certificates(&cp);
    cp.sh(&format!(
        "mkdir {BACKUPS}/{{kubeadm-backup-etcd,kubestrap-backup-200{{1..4}}0101T000000.000Z}}
        echo 1 | tee {BACKUPS}/kubestrap-backup-200{{1..4}}0101T000000.000Z/FORMAT"
    ));
    cp.run(APPLY).succeeds().stdout_has("SUCCESS").stderr_has("flag --v: added as --v=3");

    cp.assert_control_plane_runs(V1_34);
    assert!(cp.read(SCHEDULER).contains("- --v=3\n"));
    assert!(cp.read("/etc/kubernetes/manifests/kube-apiserver.yaml").contains("patched: always"));
    assert_eq!(cp.container_id("etcd"), etcd, "etcd is unchanged");
    assert_eq!(cp.kube_proxy_version(), V1_34.version());
    let after = certificates(&cp);
    let kept: Vec<_> = after.lines().filter(|line| before.contains(line)).collect();
    assert!(kept.iter().all(|line| line.ends_with("ca.crt")) && kept.len() == 3, "{kept:?}");
    let backups = cp.sh(&format!("ls -d {BACKUPS}/kubestrap-backup-*"));
    assert_eq!(backups.lines().count(), 3, "{backups}");
    assert!(cp.exists(&format!("{BACKUPS}/kubeadm-backup-etcd")), "it is not ours to delete");
    let newest = backups.lines().last().expect("a backup");
    cp.sh(&format!("etcdctl snapshot restore {newest}/etcd.snapshot --data-dir /root/restored"));
    cp.destroy();
}

fn looking_and_refusing_change_nothing(cp: &Host) {
    let state = || {
        let stored =
            cp.kubectl("-n kube-system get configmaps kubeadm-config kubelet-config -o yaml");
        let containers = ["kube-apiserver", "kube-scheduler"].map(|name| cp.container_id(name));
        (cp.node_files(), cp.sh("cat /var/lib/kubestrap/* | sha256sum"), stored, containers)
    };
    let before = state();

    cp.run("kubestrap upgrade plan v1.34.3").succeeds().stdout_has("upgrade apply v1.34.3");
    let diff = cp.run("kubestrap upgrade diff v1.34.3").succeeds().stderr_has("--v=3");
    assert!(!diff.stdout.contains("etcd.yaml"), "{diff}");
    diff.stdout_has(&format!("+    image: {NEW_SCHEDULER}"));
    cp.run(&format!("{APPLY} --dry-run")).succeeds();
    cp.write(
        "/root/other/kube-scheduler+json.yaml",
        "[{op: add, path: /spec/containers/0/command/-, value: --v=1}]",
    );
    let conflict = cp.run(&format!("{APPLY} --patches /root/other")).stderr_has("--v=1");
    assert!(conflict.code != Some(0), "{conflict}");
    conflict.stderr_has("is --v=3 on this node");

    assert_eq!(state(), before);
    assert_eq!(cp.kube_proxy_version(), V1_33.version());
}

/// The API server before it and the controller manager beside it have to come back as well.
fn an_image_that_cannot_start_is_rolled_back(cp: &Host) {
    let tag =
        |from: &str, to: &str| cp.sh(&format!("ctr -n k8s.io images tag --force {from} {to}"));
    tag(NEW_SCHEDULER, "lab.test/scheduler:good");
    tag("lab.test/busybox:1", NEW_SCHEDULER);
    let files = || (certificates(cp), cp.sh("cd /etc/kubernetes; sha256sum manifests/* pki/*.key"));
    let before = files();

    // The rollback is killed too, and the next run has to finish it.
    let first = cp.spawn(APPLY);
    assert!(first.line_with("putting the previous files").is_some(), "{}", first.finish());
    first.signal("KILL");
    assert_eq!(first.finish().code, None);
    cp.run(APPLY).fails_with(1, "kube-scheduler").stderr_has("executable file not found");

    assert_eq!(files(), before);
    assert_eq!(
        cp.kubectl(
            "-n kube-system get lease kubestrap-control-plane -o 'jsonpath={.spec.holderIdentity}'"
        ),
        ""
    );
    cp.assert_control_plane_runs(V1_33);
    let stored = cp.kubectl("-n kube-system get configmap kubeadm-config -o yaml");
    assert!(stored.contains("kubernetesVersion: v1.33.4"), "{stored}");
    tag("lab.test/scheduler:good", NEW_SCHEDULER);
}

fn certificates(cp: &Host) -> String {
    cp.sh("cd /etc/kubernetes; sha256sum pki/*.crt pki/etcd/*.crt *admin.conf {controller-manager,scheduler}.conf")
}
