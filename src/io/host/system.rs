//! Facts about the machine and its kernel.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use super::Host;

const CGROUP_ROOTS: [&str; 3] = ["/sys/fs/cgroup", "/sys/fs/cgroup/cpu", "/sys/fs/cgroup/systemd"];

const CGROUPS: &str = "/sys/fs/cgroup";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroups {
    /// cgroup v2 alone. To the kubelet, a hybrid layout is v1.
    pub unified: bool,
    pub controllers: Vec<String>,
}

/// Go's name for what `uname -m` prints, or for Rust's name.
pub fn architecture_of(machine: &str) -> &str {
    match machine {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

impl Host {
    /// In lower case, as the kubelet names its Node.
    pub fn hostname(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().trim().to_lowercase()
    }

    /// As Go, and so Kubernetes, names it.
    pub fn architecture(&self) -> String {
        architecture_of(&rustix::system::uname().machine().to_string_lossy()).to_owned()
    }

    pub fn is_root(&self) -> bool {
        rustix::process::geteuid().is_root()
    }

    /// The processors that may run us. A CPU quota on our own cgroup says nothing about the node.
    pub fn cpu_count(&self) -> Option<u32> {
        rustix::thread::sched_getaffinity(None).ok().map(|cpus| cpus.count())
    }

    pub fn memory_mebibytes(&self) -> Option<u64> {
        let table = fs::read_to_string("/proc/meminfo").ok()?;
        let total = table.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        Some(total.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
    }

    /// The swap files and devices in use.
    pub fn swap_areas(&self) -> Vec<String> {
        let table = fs::read_to_string("/proc/swaps").unwrap_or_default();
        let names = table.lines().skip(1).filter_map(|line| line.split_whitespace().next());
        names.map(str::to_owned).collect()
    }

    pub fn cgroups(&self) -> Cgroups {
        if let Ok(list) = fs::read_to_string(Path::new(CGROUPS).join("cgroup.controllers")) {
            let controllers = list.split_whitespace().map(str::to_owned).collect();
            return Cgroups { unified: true, controllers };
        }
        // A v1 hierarchy is a directory named after its controllers, such as `cpu,cpuacct`.
        let mut controllers = Vec::new();
        for hierarchy in fs::read_dir(CGROUPS).into_iter().flatten().flatten() {
            controllers
                .extend(hierarchy.file_name().to_string_lossy().split(',').map(str::to_owned));
        }
        Cgroups { unified: false, controllers }
    }

    /// Whether the kubelet keeps a cgroup for this Pod, under either driver and either version.
    pub fn has_pod_cgroup(&self, uid: &str) -> bool {
        let places = [
            format!("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice"),
            format!("kubepods.slice/kubepods-pod{uid}.slice"),
            format!("kubepods/burstable/pod{uid}"),
            format!("kubepods/pod{uid}"),
        ];
        CGROUP_ROOTS
            .iter()
            .any(|root| places.iter().any(|place| Path::new(root).join(place).exists()))
    }

    /// Kills every process in a Pod's cgroup, and returns how many there were.
    pub fn kill_pod_processes(&self) -> usize {
        let tops = |root| ["kubepods.slice", "kubepods"].map(|top| Path::new(root).join(top));
        let mut cgroups: Vec<_> = CGROUP_ROOTS.into_iter().flat_map(tops).collect();
        let mut ids = BTreeSet::<i32>::new();
        while let Some(cgroup) = cgroups.pop() {
            cgroups.extend(self.list(&cgroup).into_iter().flatten().filter(|it| it.is_dir()));
            let listed = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
            ids.extend(listed.lines().filter_map(|id| id.parse::<i32>().ok()));
        }
        if ids.is_empty() || self.only_reports(format_args!("kill any process left in a Pod")) {
            return 0;
        }
        let processes = ids.into_iter().filter_map(Pid::from_raw);
        processes.filter(|id| kill_process(*id, Signal::KILL).is_ok()).count()
    }

    pub fn has_program(&self, name: &str) -> bool {
        self.find_program(name).is_some()
    }

    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let is_program =
            |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut places = std::env::split_paths(&path).map(|directory| directory.join(name));
        places.find(|place| fs::metadata(place).is_ok_and(is_program))
    }
}
