//! Faults of the host, which preflight finds.

use serde_json::json;

use crate::harness::outcome::Outcome;
use crate::harness::{ClusterConfig, Host, Kubernetes, Lab, TIMEOUT, eventually};

const INIT: &str = "kubestrap init --config /root/init.yaml";
const CONTAINERD: &str = "/etc/containerd/config.toml";

#[track_caller]
fn refused(host: &Host, fault: &str, command: &str, words: &[&str]) -> Outcome {
    let outcome = host.verdict(fault, command, 2, words);
    assert_eq!(host.node_files(), "", "{fault}");
    outcome
}

#[track_caller]
fn with_containerd(host: &Host, edit: &str, check: impl Fn() -> Outcome) {
    host.sh(&format!("sed -i.good '{edit}' {CONTAINERD}; systemctl restart containerd"));
    let refusal = check();
    host.sh(&format!("mv {CONTAINERD}.good {CONTAINERD}; systemctl reset-failed containerd"));
    follow(host, &refusal);
}

#[track_caller]
fn follow(host: &Host, refusal: &Outcome) {
    host.follow(refusal.error());
    host.sh("kubestrap init phase preflight --config /root/init.yaml");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn what_is_wrong_with_the_host_is_named_before_any_change() {
    let lab = Lab::acquire();
    let [host] = lab.hosts(["cp1"]);
    let config = ClusterConfig::new(&host).addons(&[]);
    config.write_to(&host);

    let squatter = host.sh(
        "systemd-run -q -u squatter busybox httpd -f -p 6443; systemctl show -P MainPID squatter",
    );
    eventually("it listens", TIMEOUT, || host.run("ss -ltn | grep :6443").result());
    refused(
        &host,
        "a port in use",
        INIT,
        &[&format!("6443 is in use by busybox (process {squatter})")],
    );
    host.sh("systemctl stop squatter containerd");
    let refusal = refused(
        &host,
        "containerd stopped",
        INIT,
        &["containerd is stopped", "systemctl enable --now"],
    );
    follow(&host, &refusal);
    with_containerd(&host, r#"1a disabled_plugins = ["io.containerd.grpc.v1.cri"]"#, || {
        refused(
            &host,
            "the CRI plugin disabled",
            INIT,
            &["CRI plugin is disabled", "disabled_plugins"],
        )
    });
    with_containerd(&host, "s/SystemdCgroup = true/SystemdCgroup = false/", || {
        refused(
            &host,
            "a cgroup driver mismatch",
            INIT,
            &["cgroupfs cgroup driver", "SystemdCgroup = true"],
        )
    });

    let absent = format!("{INIT} --image-repository registry.lab.test");
    refused(
        &host,
        "an image that cannot be pulled",
        &absent,
        &["cannot pull registry.lab.test/kube-apiserver", "The same holds for", "etcd:3.5.16-0"],
    );

    // A host's /proc/swaps is a plain file, which its kubelet believes too.
    let no_swap = host.read("/proc/swaps");
    host.sh("echo '/dev/vdz partition 1024 0 -2' >>/proc/swaps");
    refused(&host, "swap", INIT, &["swap is on (/dev/vdz)", "failSwapOn"]);
    host.sh(&format!("echo '{}' >/proc/swaps", no_swap.trim_end()));

    // A host has the machine's cgroup version, so v2 is hidden under the look of v1.
    let kubelet = "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, failCgroupV1: true}";
    host.write("/root/v1.yaml", &format!("{}---\n{kubelet}", host.read("/root/init.yaml")));
    let on_v1 = "unshare -m sh -c '[ ! -e /sys/fs/cgroup/cgroup.controllers ] || mount -t tmpfs v1 /sys/fs/cgroup
        kubestrap init --config /root/v1.yaml'";
    refused(&host, "cgroup v1", on_v1, &["cgroup v1", "failCgroupV1"]);

    let older = format!("{INIT} --kubernetes-version v1.33.4");
    refused(
        &host,
        "a kubelet too new",
        &older,
        &["kubelet v1.34.3 is newer than the control plane"],
    );
    host.install("kubelet", Kubernetes::V1_32);
    let newer = format!("{INIT} --kubernetes-version v1.36.0");
    refused(
        &host,
        "a kubelet too old",
        &newer,
        &["kubelet v1.32.3 is more than 3 minor versions older"],
    );
    host.install("kubelet", Kubernetes::V1_34);

    let proxied = format!("HTTPS_PROXY=http://127.0.0.1:3128 {INIT}");
    refused(&host, "a proxy variable", &proxied, &["HTTPS_PROXY", "add 192.0.2.10 to NO_PROXY"]);
    let elsewhere = format!("{INIT} --apiserver-advertise-address 192.0.2.77");
    refused(
        &host,
        "an address the host lacks",
        &elsewhere,
        &["192.0.2.77 is not an address", "192.0.2.10 on eth0"],
    );

    for range in ["--pod-network-cidr 192.0.0.0/16", "--service-cidr 192.0.2.0/24"] {
        refused(
            &host,
            "a range that holds the node",
            &format!("{INIT} {range}"),
            &["[NetworkRanges]", "192.0.2.10"],
        );
    }
    let published = format!("{INIT} --token abcdef.0123456789abcdef");
    refused(&host, "a published token", &published, &["[BootstrapToken]", "token generate"]);

    host.add_interface("198.51.100.10");
    config.init(json!({"localAPIEndpoint": {"advertiseAddress": "198.51.100.10"}})).write_to(&host);
    let checked = host.run("kubestrap init phase preflight --config /root/init.yaml").succeeds();
    checked
        .warns(1, "kubelet will register 192.0.2.10 (eth0)")
        .stderr_has("--node-ip=198.51.100.10");

    // Hosts share the machine's clock, so the CA is from the future instead.
    host.sh("mkdir -p /etc/kubernetes/pki; cd /etc/kubernetes/pki
        openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=kubernetes -keyout ca.key -out ca.crt \
            -not_before 20900101000000Z -not_after 20990101000000Z");
    host.verdict("a wrong clock, in init", INIT, 1, &["2090", "this host's clock says"]);
    host.sh("kubectl --kubeconfig /root/cluster.conf config set-cluster c --server https://192.0.2.11:6443 \
        --certificate-authority /etc/kubernetes/pki/ca.crt --embed-certs");
    let join = "kubestrap join --discovery-file /root/cluster.conf --tls-bootstrap-token abcdef.0123456789abcdef";
    host.verdict("a wrong clock, in join", join, 1, &["2090", "this host's clock says"]);
}
