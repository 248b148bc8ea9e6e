//! Installing a kubelet from the repositories at pkgs.k8s.io, each of which holds one minor.

use crate::config::release::Version;

const APT_SYSTEMS: [&str; 5] = ["debian", "ubuntu", "raspbian", "armbian", "linux mint"];
const DNF_SYSTEMS: [&str; 7] =
    ["red hat", "centos", "fedora", "rocky", "almalinux", "oracle linux", "amazon linux 2023"];

/// `os_image` is the Node's. Where no package is known, a comment says so, and a check follows.
pub fn install(os_image: &str, current: Option<&Version>, target: &Version) -> Vec<String> {
    let system = os_image.to_lowercase();
    // CoreOS is named after its parents, but is updated as a whole image.
    let has_packages = target.pre_release().is_none() && !system.contains("coreos");
    let is_among = |names: &[&str]| has_packages && names.iter().any(|it| system.contains(it));
    let (minor, patch) = (target.minor(), target.patch());
    let switch_repository = |directory: &str| {
        let is_new_minor = current.is_none_or(|current| current.minor() != minor);
        // Tools give the file different names, and mirrors leave the colons out.
        is_new_minor.then(|| format!(
            r"find {directory} -type f -exec sed -i -E 's|(core:?/stable:?/)v1\.[0-9]+|\1v{minor}|' {{}} +"
        ))
    };
    let mut commands = Vec::new();
    if is_among(&APT_SYSTEMS) {
        commands.extend(switch_repository("/etc/apt/sources.list.d"));
        commands.extend([
            "apt-get update".to_owned(),
            format!("apt-get install -y --allow-change-held-packages 'kubelet={minor}.{patch}-*'"),
            "apt-mark hold kubelet".to_owned(),
        ]);
    } else if is_among(&DNF_SYSTEMS) {
        commands.extend(switch_repository("/etc/yum.repos.d"));
        commands.push(format!(
            "dnf install -y --refresh --setopt=disable_excludes=kubernetes 'kubelet-{minor}.{patch}-*'"
        ));
    } else {
        commands.push(format!("# install kubelet {target} the way this node got its kubelet"));
        commands.push(format!("kubelet --version | grep -wF {target}"));
    }
    commands
}
