//! Every name that `--ignore-preflight-errors` may hold: kubeadm's, run here or not, and our own.

use crate::config::nearest;

const NAMES: &str = "all AdvertiseAddress CgroupDriver ContainerRuntimeVersion \
    ControlPlaneNodesReady CoreDNSMigration CoreDNSUnsupportedPlugins CreateJob CRI \
    BootstrapToken CertificateKey ControlPlaneEndpoint DiskSpace EtcdIntermediateVersion \
    EtcdFlags ExtraVolumes ExternalCA KubeletFlags KubeletSettings NetworkRanges \
    ExternalEtcdClientCertificates ExternalEtcdVersion Firewalld Hostname HTTPProxy HTTPProxyCIDR \
    ImagePull IsDockerSystemdCheck IsPrivilegedUser KubeletVersion KubernetesVersion Mem NodeIP \
    NumCPU SandboxImage StaticPodManifest Swap SystemVerification";

/// These are followed by a port, a path, a program or a unit.
const FAMILIES: [&str; 6] =
    ["DirAvailable-", "FileAvailable-", "FileContent-", "FileExisting-", "Port-", "Service-"];

/// What to tell a user who asked to ignore `typed`, if no check has that name.
pub fn problem(typed: &str) -> Option<String> {
    let lower = typed.to_lowercase();
    let in_family = |family: &&str| {
        lower.strip_prefix(&family.to_lowercase()).is_some_and(|subject| !subject.is_empty())
    };
    if NAMES.split(' ').any(|name| name.eq_ignore_ascii_case(typed))
        || FAMILIES.iter().any(in_family)
    {
        return None;
    }
    let meant = nearest(typed, NAMES.split(' ')).map(str::to_owned).or_else(|| {
        let (family, subject) = typed.split_once('-').filter(|(_, subject)| !subject.is_empty())?;
        Some(format!("{}{subject}", nearest(family, FAMILIES)?))
    });
    let hint = meant.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
    Some(format!("there is no preflight check {typed:?} to ignore{hint}"))
}
