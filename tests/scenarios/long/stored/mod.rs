//! What format 1 stored still opens, and each operation that it left half done can be finished.
//!
//! The hosts and the order of the steps are those that tests/fixtures/format-1/README.md gives.

mod fixture;

use fixture::{Fixture, RECORD};
use serde_json::{Value, json};

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Host, Lab, TIMEOUT, eventually};

const INIT: &str = "kubestrap init --config /root/init.yaml --upload-certs";
const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn operations_that_format_one_left_half_done_are_finished() {
    let lab = Lab::acquire();
    let [cp1, cp2] = lab.hosts_with(["cp1", "cp2"], |spec| spec.kubernetes(V1_33));
    for host in [&cp1, &cp2] {
        host.write("/root/patches/kube-apiserver.yaml", "metadata: {labels: {patched: always}}");
    }
    let config = ClusterConfig::new(&cp1)
        .addons(&[])
        .cluster(json!({"encryptionAlgorithm": "ECDSA-P256"}))
        .init(json!({"patches": {"directory": "/root/patches"}}));
    config.write_to(&cp1);

    init_resumes(&cp1);
    let join = a_finished_init_is_repeated(&cp1);
    // From here on, only the record has the patch.
    cp1.sh("rm -r /root/patches");
    join_resumes(&cp1, &cp2, &join);
    reset_resumes(&cp1, &cp2);
    restore_resumes(&cp1);
    reconfigure_resumes(&cp1);
    upgrade_resumes(&cp1);
}

fn init_resumes(cp: &Host) {
    let fixture = Fixture::open("init");
    let (token, key) = (fixture.token(), fixture.certificate_key());
    cp.interrupt_in(INIT, "kubelet-finalize/enable-client-cert-rotation", false);
    cp.sh(&format!(
        "kubestrap token create {token}
        kubestrap init phase upload-certs --upload-certs --certificate-key {key}"
    ));
    cp.kubectl("create configmap kept");
    fixture.install_record(cp);
    cp.assert_findings(&[&["Unfinished", "kubestrap init"]]);

    let result = cp.json(INIT);

    assert_eq!((&result["token"], &result["certificateKey"]), (&json!(token), &json!(key)));
    assert_finished_and_whole(cp);
}

/// Returns the join command for a control plane.
fn a_finished_init_is_repeated(cp: &Host) -> String {
    let fixture = Fixture::open("finished");
    fixture.install_record(cp);
    assert_finished_and_whole(cp);
    let before = cp.running_processes();

    let result = cp.json(INIT);

    assert_eq!(result["token"], fixture.token());
    assert_eq!(result["certificateKey"], fixture.certificate_key());
    assert_eq!(cp.json("kubestrap reconfigure --yes")["nodeChanges"], json!([]));
    assert_eq!(cp.running_processes(), before);
    result["controlPlaneJoinCommand"].as_str().expect("a command").to_owned()
}

fn join_resumes(cp1: &Host, cp2: &Host, join: &str) {
    let join = format!("{join} --patches /root/patches");
    cp2.interrupt_in(&join, "kubelet-start", false);
    Fixture::open("join").install_record(cp2);

    cp2.sh(&join);

    assert_eq!(cp1.etcd_members(), "cp1 cp2");
    assert_finished_and_whole(cp2);
}

fn reset_resumes(cp1: &Host, cp2: &Host) {
    let id = cp1.etcdctl("member list | grep ', cp2,' | cut -d, -f1");
    // etcd refuses this until the members have been connected for five seconds.
    eventually("etcd removes cp2", TIMEOUT, || {
        cp1.try_etcdctl(&format!("member remove {id}")).result()
    });
    Fixture::open("reset").install_record(cp2);

    cp2.sh("kubestrap reset --force");

    cp2.assert_blank();
    assert_eq!(cp1.etcd_members(), "cp1");
    cp1.await_kubectl("delete node cp2 --ignore-not-found >/dev/null", "");
    assert_finished_and_whole(cp1);
}

fn restore_resumes(cp: &Host) {
    let fixture = Fixture::open("restore");
    take_an_archive_with_the_stored_index(cp, &fixture);
    cp.kubectl("create configmap after-the-snapshot");
    fixture.install_backup(cp);
    let old_data = "/var/lib/etcd.kept-20261229-124556";
    cp.sh("rm /etc/kubernetes/manifests/*; systemctl stop kubelet
        pkill -KILL -x 'etcd|kube-apiserver|kube-scheduler|kube-controller'");
    cp.await_output("pgrep --count -x etcd || true", "0");
    cp.sh(&format!(
        "mkdir -m 700 {old_data}; mv /var/lib/etcd/member {old_data}
        mkdir -m 700 /var/lib/etcd/kubestrap-restore; cd /var/lib/etcd/kubestrap-restore
        tar xf /root/a.tar etcd.snapshot; etcdutl snapshot restore etcd.snapshot --data-dir data"
    ));
    fixture.install_record(cp);
    cp.run("kubestrap reconfigure --yes").fails_with(2, "etcd restore");

    cp.sh("kubestrap etcd restore /root/a.tar --yes");

    assert_eq!(cp.kubectl("get configmap after-the-snapshot --ignore-not-found -o name"), "");
    assert!(cp.exists(&format!("{old_data}/member/snap/db")));
    assert_finished_and_whole(cp);
}

/// A real archive holds keys, so only its index is a fixture.
fn take_an_archive_with_the_stored_index(cp: &Host, fixture: &Fixture) {
    cp.sh("kubestrap etcd snapshot /root/new.tar; mkdir /root/x; tar xpf /root/new.tar -C /root/x");
    assert_eq!(cp.read("/root/x/FORMAT").trim(), "1");
    let parse = |text: String| serde_json::from_str::<Value>(&text).expect("JSON");
    let (own, mut index) =
        (parse(cp.read("/root/x/index.json")), parse(fixture.read("index.json")));
    for field in ["taken", "revision"] {
        index[field] = own[field].clone();
    }
    cp.write("/root/x/index.json", &index.to_string());
    cp.sh(r#"cd /root/x; sed -i "s/^.* index.json$/$(sha256sum index.json)/" SHA256SUMS
        tar tf ../new.tar | tar cf ../a.tar -T -"#);
}

fn reconfigure_resumes(cp: &Host) {
    let fixture = Fixture::open("reconfigure");
    ClusterConfig::new(cp)
        .addons(&[])
        .cluster(json!({
            "encryptionAlgorithm": "ECDSA-P256",
            "apiServer": {"extraArgs": [{"name": "event-ttl", "value": "2h"}]},
        }))
        .write_to(cp);
    fixture.install_backup(cp);
    leave_rollout_half_done(cp, &fixture);

    cp.sh("kubestrap reconfigure --config /root/init.yaml --yes");

    cp.sh("grep -q -- --event-ttl=2h /proc/$(pidof kube-apiserver)/cmdline");
    assert!(cp.sh("kubestrap config view").contains("event-ttl"));
    assert_finished_and_whole(cp);
}

fn upgrade_resumes(cp: &Host) {
    let fixture = Fixture::open("upgrade");
    fixture.install_backup(cp);
    cp.sh("for name in apiserver{,-etcd-client,-kubelet-client} front-proxy-client; do
        kubestrap certs renew $name; done");
    leave_rollout_half_done(cp, &fixture);

    cp.sh("kubestrap upgrade apply v1.34.3 --yes");

    cp.assert_control_plane_runs(V1_34);
    assert!(cp.read(API_SERVER).contains("--event-ttl=2h"));
    assert_finished_and_whole(cp);
    cp.assert_lease_is_free();
}

/// The killed run held the Lease, and had just written the API server's manifest.
fn leave_rollout_half_done(cp: &Host, fixture: &Fixture) {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": "kube-system", "name": "kubestrap-control-plane"},
        "spec": {
            "holderIdentity": cp.name(),
            "leaseDurationSeconds": 1200,
            "renewTime": cp.sh("date -u +%FT%T.%6NZ"),
        },
    });
    cp.write("/root/lease.json", &lease.to_string());
    cp.kubectl("apply --server-side --force-conflicts -f /root/lease.json");
    fixture.install_record(cp);
    cp.write("/root/written.yaml", &fixture.read("kube-apiserver.yaml"));
    cp.sh(&format!("chmod 600 /root/written.yaml; mv /root/written.yaml {API_SERVER}"));
}

/// Nothing is unfinished, and the patch, the token and the data have survived.
#[track_caller]
fn assert_finished_and_whole(cp: &Host) {
    cp.assert_nothing_unfinished();
    assert!(cp.read(API_SERVER).contains("patched: always"));
    assert!(cp.read(RECORD).contains("/root/patches/kube-apiserver.yaml"));
    assert!(cp.sh("kubestrap token list").contains(Fixture::open("init").token()));
    cp.kubectl("get configmap kept");
}
