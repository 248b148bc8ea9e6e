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

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_signalled_command_ends_in_its_own_time_and_with_its_own_status() {
    let lab = Lab::acquire();
    let [host] = lab.hosts(["h1"]);
    // Longer than `timeout` waits between passing a signal on and killing.
    host.write(
        "/root/slow",
        "trap 'sleep 11; echo done >&2; exit 7' INT TERM HUP; echo ready >&2; sleep 600",
    );
    let runs = [("INT", ""), ("TERM", ""), ("HUP", ""), ("TERM", "exec")].map(|(signal, exec)| {
        let run = host.spawn_in_lockstep(&format!("{exec} bash /root/slow"));
        run.run_until(|line| line.contains("ready")).expect("a first line");
        host.await_output("pgrep --count --full '^sleep 600'", "1");
        run.job.signal(signal);
        host.await_output("pgrep --count --full '^sleep 600' || true", "0");
        run
    });
    std::thread::scope(|scope| {
        for run in runs {
            scope.spawn(|| run.finish().exits(7).stderr_has("ready").stderr_has("done"));
        }
    });
}
