//! The distribution's packages that a node needs.

use anyhow::{Result, bail};

use crate::io::host::{Host, PackageManager};
use crate::report::error::{Code, Failure};

/// Where CNI plugins are: as CNIs install them, and as Debian and Fedora do.
pub const CNI_DIRECTORIES: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

/// The names of those that this host lacks, as its package manager knows them.
pub fn missing(host: &Host, needs_keepalived: bool) -> Vec<&'static str> {
    let is_apt = host.package_manager() != Some(PackageManager::Dnf);
    let has_runtime = ["containerd", "crio", "cri-dockerd"].iter().any(|it| host.has_program(it));
    // A node in use has whatever its network needs.
    let has_plugins = crate::node::identity::is_in_use(host)
        || CNI_DIRECTORIES.iter().any(|it| host.exists(format!("{it}/loopback")));
    let needs = [
        ("containerd", !has_runtime),
        ("containernetworking-plugins", !has_plugins),
        ("iptables", !host.has_program("iptables")),
        (if is_apt { "mount" } else { "util-linux" }, !host.has_program("mount")),
        (if is_apt { "iproute2" } else { "iproute" }, needs_keepalived && !host.has_program("ss")),
        ("keepalived", needs_keepalived && !host.has_program("keepalived")),
    ];
    needs.into_iter().filter(|(_, is_missing)| *is_missing).map(|(name, _)| name).collect()
}

/// What would install `missing`, or `None` if that is nothing.
pub fn installer(
    host: &Host,
    missing: &[&str],
    may_install: bool,
) -> Result<Option<PackageManager>> {
    let why_not = match host.package_manager() {
        _ if missing.is_empty() => return Ok(None),
        Some(manager) if may_install => return Ok(Some(manager)),
        Some(_) => "installing packages is turned off",
        None => "it has neither apt nor dnf",
    };
    let message = format!("this host lacks {}, and {why_not}", missing.join(", "));
    bail!(Failure::new(Code::Preflight, message).next_step("install them, and run this again"))
}
