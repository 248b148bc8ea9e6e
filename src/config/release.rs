//! Kubernetes versions, and the one table of what differs between minors.

use std::fmt;
use std::str::FromStr;

use derive_more::Display;

use super::text_value::{InvalidValue, invalid, stored_as_text};

/// A full Kubernetes version, such as `v1.34.3` or `v1.35.0-rc.1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(semver::Version);

impl Version {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }

    pub fn minor(&self) -> Minor {
        Minor::new(self.0.major, self.0.minor)
    }

    pub fn patch(&self) -> u64 {
        self.0.patch
    }

    /// The part after `-`, such as `rc.1`.
    pub fn pre_release(&self) -> Option<&str> {
        Some(self.0.pre.as_str()).filter(|pre| !pre.is_empty())
    }

    /// An image tag cannot hold `+`, so Kubernetes publishes such builds with `_`.
    pub fn image_tag(&self) -> String {
        self.to_string().replace('+', "_")
    }

    /// The version that an image's tag names, if it has a tag and that is one.
    pub fn of_image(image: &str) -> Option<Self> {
        let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
        tag.replacen('_', "+", 1).parse().ok()
    }

    /// The numbers that a tag such as `v1.11.3_acme.2` or `3.6-slim` starts with.
    pub fn at_start_of(tag: &str) -> Option<Self> {
        let tag = tag.strip_prefix('v').unwrap_or(tag);
        let digits = tag.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let mut numbers = digits.split('.').map(|number| number.parse().ok());
        Some(Self::new(numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
    }

    /// The release that this is a build of. To semver, `3.5.16-0` and `v1.33.4-acme.1` would be
    /// older than their releases.
    pub fn upstream(&self) -> Self {
        let mut release = semver::Version::new(self.0.major, self.0.minor, self.0.patch);
        if ["alpha", "beta", "rc"].iter().any(|stage| self.0.pre.starts_with(stage)) {
            release.pre = self.0.pre.clone();
        }
        Self(release)
    }

    /// This version's row of the table, or the nearest one. [`Release::of`] refuses instead.
    pub fn release(&self) -> &'static Release {
        RELEASES.iter().find(|release| release.minor >= self.minor()).unwrap_or(Release::newest())
    }
}

impl FromStr for Version {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        semver::Version::parse(text.strip_prefix('v').unwrap_or(text))
            .map(Self)
            .map_err(|_| invalid!("{text:?} is not a full version such as v1.34.3"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("v{}", self.0))
    }
}

stored_as_text!(Version, to_string, {"type": "string"});

/// A version without its patch level, such as `1.34`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{major}.{minor}")]
pub struct Minor {
    pub major: u64,
    pub minor: u64,
}

impl Minor {
    pub const fn new(major: u64, minor: u64) -> Self {
        Self { major, minor }
    }

    pub fn plus(self, steps: u64) -> Self {
        Self { minor: self.minor.saturating_add(steps), ..self }
    }

    /// The newest patch release in the table.
    pub fn newest_known(self) -> Option<Version> {
        RELEASES.iter().find(|release| release.minor == self).map(Release::default_version)
    }
}

/// One of kubeadm's own feature gates (`featureGates` in ClusterConfiguration).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureGate {
    EtcdLearnerMode,
    WaitForAllControlPlaneComponents,
    ControlPlaneKubeletLocalMode,
    NodeLocalCriSocket,
    PublicKeysEcdsa,
    RootlessControlPlane,
}

impl FeatureGate {
    /// In the order of the `gates` column of the table.
    pub const ALL: [Self; 6] = [
        Self::EtcdLearnerMode,
        Self::WaitForAllControlPlaneComponents,
        Self::ControlPlaneKubeletLocalMode,
        Self::NodeLocalCriSocket,
        Self::PublicKeysEcdsa,
        Self::RootlessControlPlane,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::EtcdLearnerMode => "EtcdLearnerMode",
            Self::WaitForAllControlPlaneComponents => "WaitForAllControlPlaneComponents",
            Self::ControlPlaneKubeletLocalMode => "ControlPlaneKubeletLocalMode",
            Self::NodeLocalCriSocket => "NodeLocalCRISocket",
            Self::PublicKeysEcdsa => "PublicKeysECDSA",
            Self::RootlessControlPlane => "RootlessControlPlane",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|gate| gate.name() == name)
    }
}

/// Where a feature gate stands in one release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateState {
    /// Not yet introduced, or withdrawn: the behaviour is off and the name unknown.
    Absent,
    Off,
    On,
    /// May be named, but only as `true`.
    Locked,
    /// The behaviour is on and the name no longer known.
    Graduated,
}

impl GateState {
    /// Whether the behaviour is on, given what the configuration asks for.
    pub fn enabled(self, requested: Option<bool>) -> bool {
        match self {
            Self::Absent => false,
            Self::Off => requested.unwrap_or(false),
            Self::On => requested.unwrap_or(true),
            Self::Locked | Self::Graduated => true,
        }
    }
}

/// An option of the stock Corefile that older releases of CoreDNS refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CorefileOption {
    MaxConcurrent,
    CacheDisable,
}

impl CorefileOption {
    pub const ALL: [Self; 2] = [Self::MaxConcurrent, Self::CacheDisable];

    pub fn label(self) -> &'static str {
        match self {
            Self::MaxConcurrent => "`max_concurrent`",
            Self::CacheDisable => "the cache's `disable` lines",
        }
    }

    /// A tag that names no version is taken for a recent CoreDNS.
    pub fn is_known_to(self, image_tag: &str) -> bool {
        let since = match self {
            Self::MaxConcurrent => Minor::new(1, 7),
            Self::CacheDisable => Minor::new(1, 10),
        };
        Version::at_start_of(image_tag).is_none_or(|version| version.minor() >= since)
    }
}

/// What kubeadm of one Kubernetes minor does differently from the others.
#[derive(Debug, PartialEq, Eq)]
pub struct Release {
    pub minor: Minor,
    default_patch: u64,
    /// Image tags, each with the first patch release that uses it.
    etcd_tags: &'static [(u64, &'static str)],
    coredns_tags: &'static [(u64, &'static str)],
    pub pause_tag: &'static str,
    /// Indexed by [`FeatureGate`]. With `NodeLocalCriSocket` on, the CRI socket is kept in the
    /// kubelet's `instance-config.yaml`; otherwise in a Node annotation and a kubelet flag.
    gates: [GateState; FeatureGate::ALL.len()],
    /// The kubelet is given `--pod-infra-container-image`; later ones will not start with it.
    pub pod_infra_container_image: bool,
    /// The kubelet will not start on cgroup v1 unless `failCgroupV1` is false.
    pub refuses_cgroup_v1: bool,
    /// Static Pod probes refer to a container port named `probe-port`.
    pub named_probe_port: bool,
    /// The first patch release whose `extraArgs` follow the default flags, unsorted.
    unsorted_args_since: Option<u64>,
    /// The controller manager mounts the flex-volume directory.
    pub flex_volumes: bool,
    /// What an empty kube-proxy `mode` is written as.
    pub kube_proxy_mode: &'static str,
    /// The first patch release whose `apiserver-kubelet-client` certificate has no organisation.
    kubelet_client_binding_since: Option<u64>,
}

use GateState::{Absent, Graduated, Locked, Off, On};

// Each row states what changed since the one before.
const V1_31: Release = Release {
    minor: Minor::new(1, 31),
    default_patch: 14,
    etcd_tags: &[(0, "3.5.15-0"), (14, "3.5.24-0")],
    coredns_tags: &[(0, "v1.11.1"), (1, "v1.11.3")],
    pause_tag: "3.10",
    gates: [On, Off, Off, Absent, Off, Off],
    pod_infra_container_image: true,
    refuses_cgroup_v1: false,
    named_probe_port: false,
    unsorted_args_since: None,
    flex_volumes: true,
    kube_proxy_mode: "",
    kubelet_client_binding_since: None,
};
const V1_32: Release = Release {
    minor: Minor::new(1, 32),
    default_patch: 10,
    etcd_tags: &[(0, "3.5.16-0"), (10, "3.5.24-0")],
    coredns_tags: &[(0, "v1.11.3")],
    gates: [Locked, Off, Off, Off, Off, Off],
    unsorted_args_since: Some(12),
    ..V1_31
};
const V1_33: Release = Release {
    minor: Minor::new(1, 33),
    default_patch: 12,
    etcd_tags: &[(0, "3.5.21-0"), (6, "3.5.24-0")],
    coredns_tags: &[(0, "v1.12.0")],
    gates: [Graduated, On, On, Off, Off, Off],
    unsorted_args_since: Some(8),
    kubelet_client_binding_since: Some(12),
    ..V1_32
};
const V1_34: Release = Release {
    minor: Minor::new(1, 34),
    default_patch: 10,
    etcd_tags: &[(0, "3.6.4-0"), (2, "3.6.5-0")],
    coredns_tags: &[(0, "v1.12.1")],
    pause_tag: "3.10.1",
    gates: [Graduated, Locked, On, On, Off, Off],
    named_probe_port: true,
    unsorted_args_since: Some(4),
    kubelet_client_binding_since: Some(8),
    ..V1_33
};
const V1_35: Release = Release {
    minor: Minor::new(1, 35),
    default_patch: 5,
    etcd_tags: &[(0, "3.6.6-0")],
    coredns_tags: &[(0, "v1.13.1")],
    gates: [Graduated, Graduated, Locked, On, Off, Off],
    pod_infra_container_image: false,
    refuses_cgroup_v1: true,
    unsorted_args_since: Some(1),
    kubelet_client_binding_since: Some(5),
    ..V1_34
};
const V1_36: Release = Release {
    minor: Minor::new(1, 36),
    default_patch: 1,
    etcd_tags: &[(0, "3.6.8-0")],
    coredns_tags: &[(0, "v1.14.2")],
    pause_tag: "3.10.2",
    gates: [Graduated, Graduated, Graduated, Locked, Off, Off],
    unsorted_args_since: Some(0),
    flex_volumes: false,
    kubelet_client_binding_since: Some(1),
    ..V1_35
};
const V1_37: Release = Release {
    minor: Minor::new(1, 37),
    default_patch: 0,
    etcd_tags: &[(0, "3.7.0-0")],
    coredns_tags: &[(0, "v1.14.6")],
    gates: [Graduated, Graduated, Graduated, Graduated, Absent, Off],
    kube_proxy_mode: "iptables",
    kubelet_client_binding_since: Some(0),
    ..V1_36
};

/// Every supported minor, oldest first.
pub static RELEASES: [Release; 7] = [V1_31, V1_32, V1_33, V1_34, V1_35, V1_36, V1_37];

impl Release {
    pub fn of(version: &Version) -> Result<&'static Self, InvalidValue> {
        let (oldest, newest) = (RELEASES[0].minor, Self::newest().minor);
        RELEASES.iter().find(|release| release.minor == version.minor()).ok_or_else(|| {
            invalid!(
                "Kubernetes {version} is not supported: this kubestrap handles {oldest} to {newest}"
            )
        })
    }

    pub fn newest() -> &'static Self {
        &RELEASES[RELEASES.len() - 1]
    }

    /// The version to install when only the minor is known.
    pub fn default_version(&self) -> Version {
        Version::new(self.minor.major, self.minor.minor, self.default_patch)
    }

    pub fn gate(&self, gate: FeatureGate) -> GateState {
        self.gates[gate as usize]
    }
}

/// What changes within a minor, from one patch release to the next.
impl Version {
    pub fn etcd_tag(&self) -> &'static str {
        self.tag_among(self.release().etcd_tags)
    }

    pub fn coredns_tag(&self) -> &'static str {
        self.tag_among(self.release().coredns_tags)
    }

    /// Whether `apiserver-kubelet-client` has no organisation, and so relies on the
    /// ClusterRoleBinding `kubeadm:apiserver-kubelet-client`.
    pub fn kubelet_client_uses_binding(&self) -> bool {
        self.release().kubelet_client_binding_since.is_some_and(|since| self.patch() >= since)
    }

    /// Whether `extraArgs` are sorted in among the default flags, rather than following them.
    pub fn sorts_extra_args(&self) -> bool {
        self.release().unsorted_args_since.is_none_or(|since| self.patch() < since)
    }

    fn tag_among(&self, tags: &[(u64, &'static str)]) -> &'static str {
        let reached = tags.iter().rfind(|(since, _)| self.patch() >= *since);
        reached.unwrap_or(&tags[0]).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn versions_parse_with_or_without_v_and_order_as_semver() {
        assert_eq!(version("1.34.3").to_string(), "v1.34.3");
        assert_eq!(version("v1.35.0-rc.1+abc").image_tag(), "v1.35.0-rc.1_abc");
        assert!(version("1.35.0-rc.1") < version("1.35.0"));
        assert!(version("1.34.9") < version("1.34.10"));
        for bad in ["", "v", "1.34", "vv1.34.0", "1.34.x", "1.034.0"] {
            assert!(bad.parse::<Version>().is_err(), "{bad}");
        }
    }

    #[test]
    fn an_images_version_is_its_tag_without_the_builders_suffix() {
        for (image, expected) in [
            ("registry:5000/etcd:3.5.16-0", Some("3.5.16")),
            ("r/kube-apiserver:v1.35.0-rc.1_abc@sha256:00", Some("1.35.0-rc.1")),
            ("registry:5000/etcd@sha256:00", None),
            ("coredns:latest", None),
        ] {
            assert_eq!(Version::of_image(image).map(|it| it.upstream()), expected.map(version));
        }
    }

    #[test]
    fn tags_follow_the_patch_release() {
        for (text, etcd, coredns) in [
            ("1.31.0", "3.5.15-0", "v1.11.1"),
            ("1.32.3", "3.5.16-0", "v1.11.3"),
            ("1.33.4", "3.5.21-0", "v1.12.0"),
            ("1.34.3", "3.6.5-0", "v1.12.1"),
        ] {
            assert_eq!((version(text).etcd_tag(), version(text).coredns_tag()), (etcd, coredns));
        }
        assert!(!version("1.34.7").kubelet_client_uses_binding());
        assert!(version("1.34.8").kubelet_client_uses_binding());
    }

    #[test]
    fn extra_args_keep_their_order_from_the_patch_release_that_has_the_fix() {
        for sorted in ["1.31.14", "1.32.11", "1.33.7", "1.34.3", "1.35.0"] {
            assert!(version(sorted).sorts_extra_args(), "{sorted}");
        }
        for unsorted in ["1.32.12", "1.33.8", "1.34.4", "1.35.1", "1.36.0", "1.37.0"] {
            assert!(!version(unsorted).sorts_extra_args(), "{unsorted}");
        }
    }

    #[test]
    fn a_vendors_tag_has_the_version_that_it_starts_with() {
        for (tag, expected) in [
            ("v1.11.3_acme.2", Some("1.11.3")),
            ("v1.11.4-eks-1-32-1", Some("1.11.4")),
            ("1.9.3.2@sha256:00", Some("1.9.3")),
            ("3.6-slim", Some("3.6.0")),
            ("latest", None),
            ("7", None),
        ] {
            assert_eq!(Version::at_start_of(tag), expected.map(version), "{tag}");
        }
    }

    #[test]
    fn versions_outside_the_table_are_refused_but_have_a_nearest_row() {
        assert!(Release::of(&version("1.30.9")).is_err());
        assert_eq!(version("1.30.9").release(), &RELEASES[0]);
        assert_eq!(version("2.0.0").release(), Release::newest());
    }
}
