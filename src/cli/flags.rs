//! The flags that several commands share.

use super::flag::Flag;

pub const VERBOSITY: Flag =
    Flag::one("v", "LEVEL", "At level 1 or higher, also show timings, file writes and API calls")
        .short('v');

pub const CONFIG: Flag = Flag::one(
    "config",
    "FILE",
    "Read the configuration from this file, or from standard input with -. Flags override it",
);
pub const ALLOW_UNKNOWN_FIELDS: Flag =
    Flag::switch("allow-unknown-fields", "Only warn about unknown fields in the configuration");
/// There is no experimental version of the configuration API.
pub const ALLOW_EXPERIMENTAL_API: Flag =
    Flag::switch("allow-experimental-api", "").without_effect();
pub const DRY_RUN: Flag = Flag::switch(
    "dry-run",
    "Change nothing: show what would be done, and write any files to a temporary directory",
);
pub const KUBECONFIG: Flag = Flag::one(
    "kubeconfig",
    "FILE",
    "The kubeconfig to reach the cluster with [default: /etc/kubernetes/admin.conf]",
);
pub const SKIP_PHASES: Flag = Flag::many(
    "skip-phases",
    "PHASES",
    "Phases to leave out, such as preflight or addon/kube-proxy",
);
pub const IGNORE_PREFLIGHT_ERRORS: Flag = Flag::many(
    "ignore-preflight-errors",
    "CHECKS",
    "Preflight checks that only warn if they fail, such as Swap,NumCPU, or `all`",
);
pub const PATCHES: Flag = Flag::one(
    "patches",
    "DIR",
    "A directory of patches for the static Pods, the kubelet's configuration and the addons, with names such as kube-apiserver.yaml or etcd0+json.yaml",
);

pub const NODE_NAME: Flag =
    Flag::one("node-name", "NAME", "This node's name [default: the host name]");
pub const NODE_IP: Flag = Flag::one(
    "node-ip",
    "ADDRESSES",
    "The IP address that the kubelet reports for this node; for dual stack, IPv4,IPv6",
);
pub const CRI_SOCKET: Flag =
    Flag::one("cri-socket", "URL", "The container runtime's socket [default: detected]");
pub const ADVERTISE_ADDRESS: Flag = Flag::one(
    "apiserver-advertise-address",
    "ADDRESS",
    "The IP address at which other nodes reach this node's API server [default: that of the default route's interface]",
);
pub const BIND_PORT: Flag =
    Flag::one("apiserver-bind-port", "PORT", "The port of this node's API server [default: 6443]");

pub const CERT_DIR: Flag = Flag::one(
    "cert-dir",
    "DIR",
    "Where certificates and keys are kept [default: /etc/kubernetes/pki]",
);
pub const KUBECONFIG_DIR: Flag = Flag::one(
    "kubeconfig-dir",
    "DIR",
    "Where kubeconfig files are written [default: /etc/kubernetes]",
);
pub const CERTIFICATE_KEY: Flag = Flag::one(
    "certificate-key",
    "KEY",
    "The key, of 64 hex digits, that encrypts the certificates shared by `init --upload-certs`",
);

pub const KUBERNETES_VERSION: Flag = Flag::one(
    "kubernetes-version",
    "VERSION",
    "The Kubernetes version, such as v1.34.3, or a label to look up online, such as stable-1.34 [default: the installed kubelet's]",
);
pub const IMAGE_REPOSITORY: Flag = Flag::one(
    "image-repository",
    "REGISTRY",
    "The registry to pull images from [default: registry.k8s.io]",
);
pub const FEATURE_GATES: Flag = Flag::many(
    "feature-gates",
    "NAME=BOOL",
    "Turn kubeadm's feature gates on or off. The components' own gates go in their extraArgs",
);
pub const ADDONS: Flag = Flag::many(
    "addons",
    "NAMES",
    "The built-in addons to install: coredns, kube-proxy, both with a comma, or `none` [env: KUBESTRAP_ADDONS]",
);

pub const YES: Flag = Flag::switch("yes", "Do not ask for confirmation").short('y');
pub const FAIL_ON_DRIFT: Flag = Flag::switch(
    "fail-on-drift",
    "Exit with status 1 if anything differs from the cluster's stored configuration",
);
pub const CLUSTER_FILE: Flag =
    Flag::one("config", "FILE", "The cluster's file, with an Inventory and a ClusterConfiguration");
pub const DELETE_ADDON_DATA: Flag = Flag::switch(
    "delete-addon-data",
    "Also delete the CRDs, Namespaces and volumes that addons drop, with all that is in them",
);
