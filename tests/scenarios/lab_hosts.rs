//! The lab itself, checked without kubestrap, so that its faults are not taken for the product's.

use crate::harness::{HostSpec, Kubernetes, Lab, Network};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_power_cut_ends_processes_and_keeps_the_disk() {
    let lab = Lab::acquire();
    let [host] = lab.hosts(["h1"]);
    let paths = ["/etc/kept", "/var/lib/kept", "/run/lost"];
    for path in paths {
        host.write(path, "text\n");
    }
    let job = host.spawn("sleep 600");

    host.power_off();
    assert_ne!(job.finish().code, Some(0));
    host.power_on();

    assert_eq!(paths.map(|path| host.exists(path)), [true, true, false]);
    assert_eq!(host.read("/etc/kept"), "text\n");

    host.destroy();
    let [replacement] = lab.hosts(["h1"]);
    assert!(!replacement.exists("/etc/kept"));
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_host_is_as_specified_and_can_be_changed() {
    let lab = Lab::acquire();
    let spec = HostSpec::new("h1", 42).kubernetes(Kubernetes::V1_32);
    let host = lab.host(spec.network(Network::Dual).without_cni());

    host.run("hostname --all-ip-addresses").stdout_has("192.0.2.42 2001:db8::42");
    assert!(!host.exists("/etc/cni/net.d/10-lab.conflist"));
    host.run("haproxy -v").stdout_has("HAProxy");

    host.install("kubelet", Kubernetes::V1_33);
    assert_eq!(host.sh("kubeadm version -o short"), "v1.32.3");
    assert_eq!(host.sh("kubelet --version"), "Kubernetes v1.33.4");

    host.throttle(20);
    host.run("timeout 1 sh -c 'while :; do :; done'").exits(124);
    let throttled = "cat /sys/fs/cgroup/cpu.stat /sys/fs/cgroup/cpu/cpu.stat | grep nr_throttled";
    assert_ne!(host.sh(&format!("set +o pipefail; {throttled}")), "nr_throttled 0");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_signal_reaches_the_process_inside_the_host() {
    let lab = Lab::acquire();
    let [host] = lab.hosts(["h1"]);
    let job = host.spawn("echo asleep >&2; sleep 600");
    assert!(job.line_with("asleep").is_some());

    job.signal("KILL");

    assert_eq!(job.finish().stderr_has("asleep").code, None);
    host.await_output("pgrep --count sleep || true", "0");
}
