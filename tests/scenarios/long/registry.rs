//! Blank hosts with containerd 2, which pull every image from a registry with its own CA and a password.

use serde_json::json;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::registry::{LOGIN, PASSWORD_FILE};
use crate::harness::{ClusterConfig, Host, HostSpec, Lab};

const REGISTRY: &str = "192.0.2.20:5000";
const RUNTIME_SETTINGS: &str = "/etc/containerd/config.toml";
const INIT: &str = "kubestrap init --config /root/init.yaml";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_cluster_on_containerd_2_pulls_upgrades_etcd_and_is_restored() {
    let lab = Lab::acquire();
    let registry = lab.host(HostSpec::new("registry", 20));
    let ca = start_registry(&registry);
    let [cp, worker] =
        &lab.hosts_with(["cp1", "w1"], |it| it.kubernetes(V1_33).containerd_2().without_images());
    let config = ClusterConfig::new(cp).addons(&["coredns", "kube-proxy"]);
    config.cluster(json!({"imageRepository": REGISTRY})).write_to(cp);

    the_unit_and_the_driver_are_checked(cp);
    each_refusal_of_the_registry_is_one_message(cp, &ca);
    use_sandbox_image(cp, "3.10");
    let join = cp.run(INIT).succeeds().warns(0, "SandboxImage").last_two_lines();

    trust(worker, &ca);
    log_in(worker);
    use_sandbox_image(worker, "9");
    let refused = worker.run(&join).warns(1, "SandboxImage").fails_with(2, "/pause:9");
    refused.stderr_has("pinned_images.sandbox");
    worker.assert_blank();
    use_sandbox_image(worker, "3.10");
    worker.sh(&join);
    cp.await_ready(&[cp, worker]);
    cp.kubectl("-n kube-system rollout status deployment/coredns --timeout=3m");

    let etcd = cp.store_newest_etcd();
    follow_the_plan(cp, worker);
    cp.assert_control_plane_runs(V1_34);
    assert_eq!(cp.json("kubestrap etcd members")["members"][0]["version"], format!("v{etcd}"));

    cp.kubectl("create configmap earlier");
    cp.sh("kubestrap etcd snapshot /root/a.tar");
    cp.kubectl("create configmap later");
    cp.sh("kubestrap etcd restore /root/a.tar --yes");
    assert_eq!(
        cp.kubectl("get configmap earlier later --ignore-not-found -o name"),
        "configmap/earlier"
    );
    cp.await_lease_renewal(worker);
    cp.await_doctor_ok();
    cp.run("kubestrap reset --force").succeeds().stderr_has("`rm -r /var/lib/etcd.kept-");
}

/// Returns its CA.
fn start_registry(host: &Host) -> String {
    host.write("/srv/passwords", PASSWORD_FILE);
    let settings = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "/var/lib/docker-registry"}},
        "http": {"addr": REGISTRY, "tls": {"certificate": "/srv/server.crt", "key": "/srv/server.key"}},
        "auth": {"htpasswd": {"realm": "lab", "path": "/srv/passwords"}},
    });
    host.write("/srv/registry.yaml", &settings.to_string());
    host.sh(&format!(
        "cd /srv; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc'
        $new -subj /CN=registry-ca -keyout ca.key -out ca.crt
        $new -subj /CN=registry -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{}
        systemd-run --unit registry docker-registry serve /srv/registry.yaml",
        host.address()
    ));
    host.await_output(
        &format!("curl -fsS --cacert /srv/ca.crt -u {LOGIN} https://{REGISTRY}/v2/"),
        "{}",
    );
    host.sh(&format!(
        "for image in $(ctr -n k8s.io images list -q | grep ^registry.k8s.io | grep -v -e v1.32 -e no-etcdutl); do
            ctr -n k8s.io images push --user {LOGIN} --tlscacert /srv/ca.crt {REGISTRY}/${{image##*/}} $image
        done"
    ));
    host.read("/srv/ca.crt")
}

fn the_unit_and_the_driver_are_checked(host: &Host) {
    // As the kubelet's package has it, without kubeadm's.
    host.sh(&format!(
        "sed -i -e /^Environment/d -e 's/^ExecStart=.*/ExecStart=\\/usr\\/bin\\/kubelet/' /etc/systemd/system/kubelet.service
        sed -i /SystemdCgroup/d {RUNTIME_SETTINGS}; systemctl daemon-reload; systemctl restart containerd"
    ));
    host.run(INIT).fails_with(2, "[Service-kubelet]").fails_with(2, "[CgroupDriver]");
    let drop_in = include_str!("../../../examples/10-kubestrap.conf");
    host.write("/etc/systemd/system/kubelet.service.d/10-kubestrap.conf", drop_in);
    host.sh(&format!("echo 'SystemdCgroup = true' >>{RUNTIME_SETTINGS}; systemctl daemon-reload"));
    use_sandbox_image(host, "3.10");
}

fn each_refusal_of_the_registry_is_one_message(host: &Host, ca: &str) {
    let assert_one_message = |advice: &str| {
        let refused = host.run(INIT).fails_with(2, advice).fails_with(2, "hosts.toml");
        assert_eq!(refused.error().matches("[ImagePull]").count(), 1, "{refused}");
        assert!(!refused.stderr.contains("trying again"), "{refused}");
    };
    assert_one_message("the registry's CA");
    trust(host, ca);
    assert_one_message("a user and password");
    log_in(host);
}

fn trust(host: &Host, ca: &str) {
    let directory = format!("/etc/containerd/certs.d/{REGISTRY}");
    host.write(&format!("{directory}/ca.crt"), ca);
    host.write(&format!("{directory}/hosts.toml"), "ca = 'ca.crt'\n");
}

fn log_in(host: &Host) {
    host.sh(&format!(
        r#"echo "header = {{ Authorization = 'Basic $(printf {LOGIN} | base64)' }}" >>/etc/containerd/certs.d/{REGISTRY}/hosts.toml"#
    ));
}

fn use_sandbox_image(host: &Host, tag: &str) {
    host.sh(&format!(
        r#"sed -i 's|sandbox = ".*"|sandbox = "{REGISTRY}/pause:{tag}"|' {RUNTIME_SETTINGS}; systemctl restart containerd"#
    ));
}

/// Pastes each block of `upgrade plan` into a shell that goes on after errors, as a terminal's does.
fn follow_the_plan(cp: &Host, worker: &Host) {
    start_pod_with_local_data(cp, worker);
    let plan = cp.sh("kubestrap upgrade plan v1.34.3");
    let blocks =
        plan.split("\n# on ").skip(1).map(|block| block.split_once('\n').expect("commands"));
    let paste = |host: &Host, commands: &str| {
        host.write("/root/pasted", commands);
        host.run("echo y | bash /root/pasted")
    };
    for host in [cp, worker] {
        // The lab has no repository of Kubernetes' packages, so this is all that the package would do.
        let install =
            format!("[ $1 != install ] || ln -sf {} /usr/bin/kubelet", V1_34.program("kubelet"));
        host.write(
            "/usr/local/bin/apt-get",
            &format!("#!/bin/sh\n[ ! -e /root/offline ] || exit 100\n{install}\n"),
        );
        host.sh("chmod +x /usr/local/bin/apt-get; ln -s /bin/true /usr/local/bin/apt-mark");
    }
    for (name, commands) in blocks {
        let host = if name == cp.name() { cp } else { worker };
        if name == worker.name() && commands.contains("apt-get") {
            let kubelet = || host.sh("systemctl show -p MainPID kubelet");
            let before = kubelet();
            host.sh("touch /root/offline");
            paste(host, commands).exits(100);
            assert_eq!(kubelet(), before);
            host.sh("rm /root/offline");
            cp.run("kubestrap upgrade plan")
                .succeeds()
                .stdout_has("\n  kubestrap node uncordon w1");
        }
        paste(host, commands).succeeds();
    }
    let nodes = cp.kubectl("get nodes --no-headers | awk '{print $2, $5}'");
    assert_eq!(nodes, "Ready v1.34.3\nReady v1.34.3");
    assert!(cp.get("pod cache")["metadata"]["deletionTimestamp"].is_null());
}

fn start_pod_with_local_data(cp: &Host, node: &Host) {
    let spec =
        json!({"spec": {"nodeName": node.name(), "volumes": [{"name": "data", "emptyDir": {}}]}});
    cp.kubectl(&format!("run cache --image={REGISTRY}/pause:3.10 --overrides='{spec}'"));
    cp.await_kubectl("get pod cache -o 'jsonpath={.status.phase}'", "Running");
}
