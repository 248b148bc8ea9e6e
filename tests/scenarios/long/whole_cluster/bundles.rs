//! A cluster is built and upgraded from bundles, with the registry and the mirror switched off.

use serde_json::json;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::addons::{deployment, serving};
use crate::harness::registry::{LOCAL_REGISTRY, LOGIN};
use crate::harness::{AS_OPERATOR, Fleet, Host, HostSpec, Lab};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn hosts_without_images_become_a_cluster_and_are_upgraded_from_bundles() {
    let lab = Lab::acquire();
    let machine = &lab.host(HostSpec::new("laptop", 20));
    let cp = &lab.host(HostSpec::new("cp1", 10).kubernetes(V1_33).without_images());
    let worker = &lab.host(HostSpec::new("w1", 11).containerd_2().without_images());
    let mut fleet = Fleet::new(machine, cp);
    fleet.add("control-plane", &[cp]);
    fleet.add("worker", &[worker]);
    machine.serve_images("v1.3[34]|pause|coredns|etcd:3.5.16-0|busybox");
    list_addons(&mut fleet);

    fleet.run("bundle create first.tar").fails_with(2, "kube-apiserver:v1.33.4");
    machine.log_in_to_registry("/home/me");
    fleet.run("bundle create first.tar").succeeds().stdout_has("chart     -       oci://");
    fleet.change_cluster(json!({"kubernetesVersion": V1_34.version()}));
    fleet.run("bundle create second.tar --upgrade-from v1.33.4").succeeds();
    assert_eq!(
        machine.sh(&format!(
            "grep -ac -e {LOGIN} -e $(printf {LOGIN} | base64) /home/me/first.tar || true"
        )),
        "0"
    );
    machine.sh("systemctl stop registry mirror");

    fleet
        .run("apply --yes --bundle first.tar")
        .fails_with(2, "the bundle lacks the image localhost:5000/kube-apiserver:v1.34.3");
    fleet.change_cluster(json!({"kubernetesVersion": V1_33.version()}));
    damaged_bundles_change_nothing(&fleet, cp);

    fleet.run("apply --yes --bundle first.tar").succeeds();
    assert_eq!(cp.nodes(), "cp1:v1.33.4 w1:v1.33.4");
    cp.await_served("greet", "hello", "bundled");
    cp.await_kubectl("exec deployment/web -- busybox timeout 2 busybox nslookup -type=a kubernetes.default.svc.cluster.local | grep -c 10.96.0.1$", "1");
    assert_eq!(pinned(worker), "busybox:1 coredns:v1.8.4 kube-proxy:v1.33.4 pause:3.10");
    // One that stayed would keep the layers after their images are deleted.
    assert!(!worker.sh("ctr -n k8s.io leases list -q").contains("kubestrap"));
    let again = fleet.json("apply --bundle first.tar");
    assert_eq!((&again["plan"], &again["changed"]), (&json!([]), &json!(false)));

    fleet.change_cluster(json!({"kubernetesVersion": V1_34.version()}));
    fleet
        .run("apply --yes --bundle second.tar")
        .succeeds()
        .stdout_has("192.0.2.11: receive 2 images");
    assert_eq!(cp.nodes(), "cp1:v1.34.3 w1:v1.34.3");
    cp.assert_control_plane_runs(V1_34);
    cp.kubectl("-n kube-system rollout status daemonset/kube-proxy --timeout=3m");
    // containerd still starts its sandboxes from the older pause.
    assert_eq!(
        pinned(worker),
        "busybox:1 coredns:v1.8.4 kube-proxy:v1.34.3 pause:3.10 pause:3.10.1"
    );
    assert_eq!(worker.sh("ls /var/cache/kubestrap"), "");
}

/// One of manifests, and a chart in the registry.
fn list_addons(fleet: &mut Fleet) {
    let (machine, image) = (fleet.machine, format!("{LOCAL_REGISTRY}/busybox:1"));
    machine.install_helm(3);
    machine.write_chart("/home/me/hello", &image);
    machine.write_objects("/home/me/web.yaml", &[deployment("web", &image, &serving("web"))]);
    let (user, password) = LOGIN.split_once(':').expect("a login");
    machine.sh(&format!(
        "cd /home/me; as_me='{AS_OPERATOR}'; $as_me helm package hello
        $as_me helm registry login --plain-http -u {user} -p {password} {LOCAL_REGISTRY}
        $as_me helm push --plain-http hello-0.1.0.tgz oci://{LOCAL_REGISTRY}/charts; rm -r hello*"
    ));
    let chart = format!("oci://{LOCAL_REGISTRY}/charts/hello");
    let addons = json!([
        "coredns",
        "kube-proxy",
        {"name": "web", "manifests": ["web.yaml"]},
        {"name": "hello", "namespace": "greet", "chart": chart, "version": "0.1.0", "values": {"word": "bundled"}},
    ]);
    fleet.change_cluster(
        json!({"imageRepository": LOCAL_REGISTRY, "controlPlaneEndpoint": null, "addons": addons}),
    );
}

fn damaged_bundles_change_nothing(fleet: &Fleet, cp: &Host) {
    let machine = fleet.machine;
    machine.sh("cd /home/me; cp first.tar changed.tar; cp first.tar lacking.tar
        byte=$(od -An -tu1 -j5000000 -N1 first.tar)
        printf \"\\x$(printf %x $((byte ^ 1)))\" | dd of=changed.tar bs=1 seek=5000000 conv=notrunc status=none
        manifest=$(tar -xOf first.tar bundle.json | jq -r '.contents.images[] | select(.name | contains(\"busybox\")).manifest.digest')
        tar --delete -f lacking.tar blobs/sha256/${manifest#*:}");
    fleet.run("apply --yes --bundle changed.tar").fails_with(2, "does not match its digest");
    fleet.run("apply --yes --bundle lacking.tar").fails_with(2, "image localhost:5000/busybox:1");
    assert_eq!(cp.sh("ctr -n k8s.io images list -q; ls /usr/local/bin"), "");

    let images = || machine.sh("ctr -n k8s.io images list; ls -A /usr/local/bin");
    let before = images();
    machine
        .run("kubestrap bundle import /home/me/changed.tar")
        .fails_with(2, "does not match its digest");
    assert_eq!(images(), before);
    machine.sh("rm /home/me/changed.tar /home/me/lacking.tar");
}

fn pinned(host: &Host) -> String {
    host.sh("ctr -n k8s.io images list | grep io.cri-containerd.pinned=pinned | grep -o '^localhost:5000/[^ @]* ' | cut -d/ -f2 | xargs")
}
