//! `node prepare` and the virtual IP without `apply`, as a playbook would use them.

use serde_json::json;

use crate::harness::{ClusterConfig, Fleet, Lab, Network, TIMEOUT, eventually};

const ADDRESS: &str = "2001:db8::100";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn plain_init_and_join_hold_a_virtual_ipv6_address() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3] = lab.hosts_with(["cp1", "cp2", "cp3"], |it| it.network(Network::Ipv6));
    let config = ClusterConfig::new(&cp1)
        .addons(&["kube-proxy", "virtual-ip"])
        .cluster(json!({"controlPlaneEndpoint": format!("[{ADDRESS}]:6443")}));
    config.write_to(&cp1);
    cp1.run("kubestrap init --config /root/init.yaml").fails_with(2, "needs keepalived");
    for host in [&cp1, &cp2, &cp3] {
        config.write_to(host);
        host.sh("kubestrap node prepare --config /root/init.yaml --control-plane");
    }
    let result = cp1.json("kubestrap init --config /root/init.yaml --upload-certs");
    for host in [&cp2, &cp3] {
        host.sh(result["controlPlaneJoinCommand"].as_str().unwrap());
    }
    assert!(cp1.holds(ADDRESS) && !cp2.holds(ADDRESS) && !cp3.holds(ADDRESS));
    assert_eq!(cp1.json("kubestrap init --config /root/init.yaml")["changed"], false);

    // A watch sends nothing, so only the old holder can tell it that the address has moved.
    let watch = cp3.spawn(&format!(
        "key() {{ kubectl --kubeconfig /etc/kubernetes/admin.conf config view --raw -o \"jsonpath={{..client-$1-data}}\" | base64 -d; }}
        (key certificate; key key) >/root/admin.pem
        curl -sSNgk --no-keepalive --cert /root/admin.pem 'https://[{ADDRESS}]:6443/api/v1/namespaces?watch=true'"
    ));
    assert!(watch.line_with("ADDED").is_some());
    cp1.run("kubestrap restart kube-apiserver --yes")
        .succeeds()
        .stderr_has("handed the virtual IP");
    assert!(!cp1.holds(ADDRESS));
    watch.finish().stderr_has("reset by peer");
    let (holder, other) = if cp2.holds(ADDRESS) { (&cp2, &cp3) } else { (&cp3, &cp2) };
    holder.sh("systemctl restart kubelet");
    cp1.await_lease_renewal(holder);
    let registered =
        cp1.kubectl("get nodes -o 'jsonpath={..addresses[?(@.type==\"InternalIP\")].address}'");
    assert_eq!(registered, "2001:db8::10 2001:db8::11 2001:db8::12");

    other.sh("systemctl stop kubestrap-virtual-ip");
    other.follow(&other.run("kubestrap doctor").stdout_has("[VirtualIP]").stdout);
    other.sh("systemctl is-active kubestrap-virtual-ip");
    holder.sh("kubestrap reset --force");
    assert!(
        !holder.holds(ADDRESS)
            && !holder.exists("/etc/systemd/system/kubestrap-virtual-ip.service")
    );
    eventually("the API answers at the virtual IP", TIMEOUT, || {
        cp1.try_kubectl("get --raw /readyz").result()
    });
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn prepare_lasts_and_spares_what_is_in_use() {
    let lab = Lab::acquire();
    let [node, machine] = lab.hosts(["cp1", "laptop"]);
    let mirror = Fleet::new(&machine, &node).inventory["kubernetesDownloads"].take();
    let prepare = format!(
        "kubestrap node prepare --kubernetes-version v1.33.4 --kubernetes-downloads {mirror}"
    );
    let settings = "/etc/containerd/config.toml";
    node.sh(&format!("echo '/dev/sda2 none swap sw 0 0' >>/etc/fstab; sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' {settings}; systemctl restart containerd"));

    machine.sh("cd /srv/mirror/release/v1.33.4/bin/linux/*; mv kubelet.sha256 right; echo x | sha256sum >kubelet.sha256");
    node.run(&prepare).fails_with(1, "does not match its checksum");
    assert_eq!(node.sh("ls -A /usr/local/bin"), "kubestrap");
    machine.sh("cd /srv/mirror/release/v1.33.4/bin/linux/*; mv right kubelet.sha256");
    assert_eq!(node.json(&format!("{prepare} --dry-run"))["changed"], false);
    assert!(!node.exists("/etc/sysctl.d/90-kubestrap.conf"));

    assert_eq!(node.json(&prepare)["changed"], true);
    assert_eq!(node.json(&prepare)["changed"], false);
    assert_eq!(
        node.sh("kubelet --version; /usr/bin/kubelet --version"),
        "Kubernetes v1.33.4\nKubernetes v1.34.3"
    );
    for (file, text) in [
        ("/etc/fstab", "# Turned off by kubestrap: /dev/sda2"),
        ("/etc/modules-load.d/kubestrap.conf", "br_netfilter"),
        ("/etc/sysctl.d/90-kubestrap.conf", "net/ipv4/ip_forward = 1"),
        (settings, "SystemdCgroup = true"),
        (settings, "# The machine may not grant"),
    ] {
        assert!(node.read(file).contains(text), "{file} lacks {text}");
    }

    node.init(
        &ClusterConfig::new(&node).addons(&[]).cluster(json!({"kubernetesVersion": "v1.33.4"})),
    );
    node.run(&prepare.replace("v1.33.4", "v1.34.3")).fails_with(2, "newer than the control plane");
    node.sh(&format!("sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' {settings}; systemctl restart containerd"));
    node.run(&prepare).fails_with(2, "cgroup driver");
    assert!(node.read(settings).contains("SystemdCgroup = false"));
}
