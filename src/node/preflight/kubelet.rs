//! Whether this kubelet will start on this host, and get on with this runtime and this cluster.

use serde_json::{Map, Value};

use super::facts::Facts;
use super::finding::Finding;
use crate::components::kubelet::PAUSE_FLAG;
use crate::config::release::{Minor, Version};
use crate::config::{Arg, Problem, kubelet_type_errors};
use crate::io::host::cri::{CgroupDriver, RuntimeStatus};
use crate::io::host::paths;

/// How many minors a kubelet may lag behind the API server.
const ALLOWED_LAG: u64 = 3;
/// From this minor on, the end of the kubelet's own `cgroupDriver` is announced.
const WANTS_RUNTIME_CONFIG: Minor = Minor::new(1, 35);

pub fn runtime(facts: &Facts) -> Option<Finding> {
    match &facts.runtime {
        Err(error) => Some(Finding::of_error("CRI", error)),
        Ok(status) => status.not_ready.as_ref().map(|why| {
            Finding::failure("CRI", format!("{} is not ready ({why})", status.name))
                .next_step("see its log")
        }),
    }
}

pub fn runtime_version(facts: &Facts) -> Option<Finding> {
    let status = facts.runtime.as_ref().ok().filter(|status| !status.announces_driver)?;
    let kubelet = facts.kubelet_version.as_ref().ok()?.as_ref()?;
    let message = format!(
        "{} does not tell the kubelet its cgroup driver, which Kubernetes is due to require from \
         1.38",
        status.name
    );
    let step = "upgrade the runtime before then, containerd to 2.0 or later";
    (kubelet.minor() >= WANTS_RUNTIME_CONFIG)
        .then(|| Finding::warning("ContainerRuntimeVersion", message).next_step(step))
}

pub fn network(facts: &Facts) -> Option<Finding> {
    let why = facts.runtime.as_ref().ok()?.no_network.as_ref()?;
    let message = format!("this node has no Pod network ({why})");
    let step = "list a CNI's manifests under `addons` and run \
         `kubestrap reconfigure --config FILE`, or apply them with kubectl";
    Some(Finding::failure("CNI", message).next_step(step))
}

pub fn installed(facts: &Facts) -> Option<Finding> {
    let message = "there is no kubelet on the PATH";
    let step = "install the kubelet package";
    match &facts.kubelet_version {
        Ok(Some(_)) => None,
        Ok(None) => Some(Finding::failure("KubeletVersion", message).next_step(step)),
        Err(error) => Some(Finding::of_error("KubeletVersion", error)),
    }
}

pub fn service(facts: &Facts) -> Option<Finding> {
    match &facts.kubelet_service {
        Err(error) => Some(Finding::of_error("Service-kubelet", error).fatal_if(false)),
        Ok(None) => Some(
            Finding::warning("Service-kubelet", "this host does not run systemd")
                .next_step("start the kubelet yourself"),
        ),
        Ok(Some(unit)) if !unit.installed => Some(
            Finding::failure("Service-kubelet", "systemd has no usable kubelet.service")
                .next_step("install the kubelet package, or unmask the unit"),
        ),
        Ok(Some(_)) if facts.kubelet_flag("config").is_none() => {
            let message = "kubelet.service passes no --config, so the kubelet would not start the Pods or join";
            let step = "install the drop-in 10-kubestrap.conf or kubeadm's in /etc/systemd/system/kubelet.service.d, \
                and run `systemctl daemon-reload`";
            let finding = Finding::failure("Service-kubelet", message).next_step(step);
            // Any other program may add the flag.
            Some(finding.fatal_if(facts.unit_runs_kubelet))
        }
        Ok(Some(_)) => None,
    }
}

pub fn version(facts: &Facts, cluster: &Version) -> Option<Finding> {
    let kubelet = facts.kubelet_version.as_ref().ok()?.as_ref()?;
    let (ours, theirs) = (kubelet.minor(), cluster.minor());
    let fault = if ours > theirs {
        "newer than".to_owned()
    } else if ours.major < theirs.major || ours.minor + ALLOWED_LAG < theirs.minor {
        format!("more than {ALLOWED_LAG} minor versions older than")
    } else {
        return None;
    };
    let message = format!("kubelet {kubelet} is {fault} the control plane, {cluster}");
    let step = format!("install a {theirs} kubelet");
    Some(Finding::failure("KubeletVersion", message).next_step(step))
}

/// An upgrade takes the flag out of our own file. `unit_flags` are those of the operator's.
pub fn removed_flag(unit_flags: &[Arg], target: &Version) -> Option<Finding> {
    let has_it = unit_flags.iter().any(|flag| flag.name == PAUSE_FLAG);
    let message = format!("kubelet {} will not start with --{PAUSE_FLAG}", target.minor());
    let step = "take the flag out of the files that `systemctl cat kubelet` names";
    (has_it && !target.release().pod_infra_container_image)
        .then(|| Finding::failure("KubeletFlags", message).next_step(step))
}

pub fn sandbox_image(facts: &Facts, expected: &str) -> Option<Finding> {
    let status = facts.runtime.as_ref().ok()?;
    let actual = status.sandbox_image.as_deref().filter(|actual| *actual != expected)?;
    let message = format!(
        "{} starts Pods with {actual}, which is not among this cluster's images",
        status.name
    );
    let step = format!("set {} to {expected}", status.sandbox_setting());
    Some(Finding::warning("SandboxImage", message).next_step(step))
}

/// The kubelet's settings as it will see them: a flag outranks the configuration file.
pub struct Settings<'a> {
    pub facts: &'a Facts,
    pub configuration: &'a Map<String, Value>,
}

impl Settings<'_> {
    pub fn types(&self) -> Option<Finding> {
        let Problem { field, message, .. } =
            kubelet_type_errors("", &self.configuration.clone().into()).pop()?;
        let message = format!(
            "the kubelet will not start with its setting {field} ({})",
            message.split("; ").next().unwrap_or_default()
        );
        let step = format!(
            "correct that in {} if it is there, \
             and in the cluster with `kubestrap reconfigure --config FILE`",
            paths::KUBELET_CONFIG
        );
        Some(Finding::failure("KubeletSettings", message).next_step(step))
    }

    pub fn swap(&self) -> Option<Finding> {
        let areas = &self.facts.swap_areas;
        if areas.is_empty() || !self.switch("fail-swap-on", "failSwapOn").unwrap_or(true) {
            return None;
        }
        let message =
            format!("swap is on ({}) and the kubelet will refuse to start", areas.join(", "));
        let step = "run `swapoff -a` and take it \
             out of /etc/fstab, or set failSwapOn: false in the KubeletConfiguration";
        Some(self.refusal("Swap", message).next_step(step))
    }

    pub fn cgroup_version(&self) -> Option<Finding> {
        let kubelet = self.facts.kubelet_version.as_ref().ok()?.as_ref()?;
        let asked = self.switch("fail-cgroupv1", "failCgroupV1");
        if self.facts.cgroups.unified || !asked.unwrap_or(kubelet.release().refuses_cgroup_v1) {
            return None;
        }
        let message =
            format!("this host uses cgroup v1, on which kubelet {kubelet} will refuse to start");
        let step = "boot with \
             systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false in the \
             KubeletConfiguration";
        Some(self.refusal("SystemVerification", message).next_step(step))
    }

    /// A kubelet that does not ask the runtime has to be given the same driver.
    pub fn cgroup_driver(&self) -> Option<Finding> {
        let (status, theirs, ours) =
            self.differing_drivers().filter(|_| !self.follows_runtime())?;
        let message = format!(
            "{} uses the {theirs} cgroup driver and the kubelet {ours}, so Pods would keep restarting",
            status.name
        );
        let step = driver_fix(status, theirs);
        Some(self.refusal("CgroupDriver", message).next_step(step))
    }

    /// One that does ask would go without the configured driver, in silence.
    pub fn announced_driver(&self) -> Option<Finding> {
        let (status, theirs, ours) = self.differing_drivers().filter(|_| self.follows_runtime())?;
        let message = format!(
            "{} has the kubelet use the {theirs} cgroup driver, and not {ours} as configured",
            status.name
        );
        let step = driver_fix(status, theirs);
        // Two managers of one cgroup tree make a node unstable under load.
        let runs_systemd = matches!(self.facts.kubelet_service, Ok(Some(_)));
        Some(match theirs == CgroupDriver::Cgroupfs && runs_systemd {
            true => self.refusal("CgroupDriver", message).next_step(step),
            false => Finding::warning("CgroupDriver", message).next_step(step),
        })
    }

    /// The runtime, its driver and the kubelet's.
    fn differing_drivers(&self) -> Option<(&RuntimeStatus, CgroupDriver, &str)> {
        let status = self.facts.runtime.as_ref().ok()?;
        let configured = self.configuration.get("cgroupDriver").and_then(Value::as_str);
        let ours = self.facts.kubelet_flag("cgroup-driver").or(configured).unwrap_or("systemd");
        let theirs = status.cgroup_driver.filter(|theirs| theirs.to_string() != ours)?;
        Some((status, theirs, ours))
    }

    fn follows_runtime(&self) -> bool {
        self.facts.runtime.as_ref().is_ok_and(|it| it.announces_driver)
            && self.asks_runtime_for_driver()
    }

    /// Kubelets do from 1.31 on, unless their feature gate is turned off.
    fn asks_runtime_for_driver(&self) -> bool {
        const GATE: &str = "KubeletCgroupDriverFromCRI";
        let in_flag = (self.facts.kubelet_flag("feature-gates").unwrap_or_default().split(','))
            .find_map(|gate| parse_switch(gate.strip_prefix(GATE)?.strip_prefix('=')?));
        let in_file =
            self.configuration.get("featureGates").and_then(|gates| gates[GATE].as_bool());
        let old =
            matches!(&self.facts.kubelet_version, Ok(Some(it)) if *it < Version::new(1, 31, 0));
        in_flag.or(in_file).unwrap_or(!old)
    }

    fn switch(&self, flag: &str, field: &str) -> Option<bool> {
        let in_flag = self.facts.kubelet_flag(flag).and_then(parse_switch);
        in_flag.or_else(|| self.configuration.get(field)?.as_bool())
    }

    /// Files in the kubelet's `--config-dir` can overrule what we see.
    fn refusal(&self, check: &str, message: String) -> Finding {
        Finding::failure(check, message).fatal_if(self.facts.kubelet_flag("config-dir").is_none())
    }
}

fn driver_fix(status: &RuntimeStatus, theirs: CgroupDriver) -> String {
    let wants_systemd = theirs == CgroupDriver::Cgroupfs;
    let in_runtime = match status.is_containerd() {
        true => format!(
            "set SystemdCgroup = {wants_systemd} for runc in /etc/containerd/config.toml and run \
             `systemctl restart containerd`"
        ),
        false => {
            format!("switch the runtime to {}", if wants_systemd { "systemd" } else { "cgroupfs" })
        }
    };
    format!("{in_runtime}, or set cgroupDriver: {theirs} in the KubeletConfiguration")
}

/// As Go reads a boolean flag.
fn parse_switch(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}
