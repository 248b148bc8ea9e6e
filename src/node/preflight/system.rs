//! Checks of the machine and its kernel.

use std::path::Path;

use super::finding::{Finding, name_for_path};
use crate::config::Networking;
use crate::io::host::{Cgroups, Host};

const FEWEST_CPUS: u32 = 2;
const LEAST_MEBIBYTES: u64 = 1700;
const NEEDED_CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

pub fn root(host: &Host) -> Option<Finding> {
    let message = "this needs root";
    let step = "run it with sudo";
    (!host.is_root()).then(|| Finding::failure("IsPrivilegedUser", message).next_step(step))
}

pub fn cpus(count: u32) -> Option<Finding> {
    let message = format!("this host has {count} CPU and a control plane needs {FEWEST_CPUS}");
    let step = "use a larger one";
    (count < FEWEST_CPUS).then(|| Finding::failure("NumCPU", message).next_step(step))
}

pub fn memory(mebibytes: u64) -> Option<Finding> {
    let message = format!(
        "this host has {mebibytes} MiB of memory and a control plane needs {LEAST_MEBIBYTES}"
    );
    let step = "use a larger one";
    (mebibytes < LEAST_MEBIBYTES).then(|| Finding::failure("Mem", message).next_step(step))
}

pub fn cgroup_controllers(cgroups: &Cgroups) -> Option<Finding> {
    let absent = |needed: &&str| !cgroups.controllers.iter().any(|name| name == needed);
    let missing = NEEDED_CONTROLLERS.into_iter().filter(absent).collect::<Vec<_>>().join(", ");
    let message = format!("the kubelet needs cgroup controllers that this host lacks: {missing}");
    let step = "enable them on the kernel's command line (cgroup_enable=NAME) and reboot";
    (!missing.is_empty()).then(|| Finding::failure("SystemVerification", message).next_step(step))
}

/// We run no such program ourselves, but the kubelet cannot give a Pod its token without it.
pub fn mount_program(host: &Host) -> Option<Finding> {
    let message = "the kubelet needs `mount`, which is not on the PATH";
    let step = "install util-linux";
    (!host.has_program("mount"))
        .then(|| Finding::failure("FileExisting-mount", message).next_step(step))
}

/// The cluster's first family has to be forwarded; a CNI may be left to see to the second.
pub fn forwarding(host: &Host, networking: &Networking) -> Vec<Finding> {
    let check = |range: ipnet::IpNet| {
        let (key, setting) = if range.addr().is_ipv4() {
            ("net/ipv4/ip_forward", "net.ipv4.ip_forward")
        } else {
            ("net/ipv6/conf/default/forwarding", "net.ipv6.conf.all.forwarding")
        };
        let path = Path::new("/proc/sys").join(key);
        let value = host.read_text(&path).ok().flatten();
        if value.is_some_and(|value| value.trim() != "0") {
            return None;
        }
        let message = "packet forwarding is off, so Pods could not reach each other";
        let step =
            format!("run `echo {setting}=1 >> /etc/sysctl.d/kubernetes.conf && sysctl --system`");
        let finding =
            Finding::failure(name_for_path("FileContent", &path), message).next_step(step);
        Some(finding.fatal_if(range == networking.service_subnet.primary()))
    };
    networking.service_subnet.iter().filter_map(check).collect()
}
