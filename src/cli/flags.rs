//! The flags that several commands share.

use super::flag::Flag;

pub const VERBOSITY: Flag =
    Flag::one("v", "LEVEL", "From 1 up, also show timings, file writes and API calls").short('v');

pub const CONFIG: Flag =
    Flag::one("config", "FILE", "Configuration file, or - for standard input; flags win over it");
pub const ALLOW_UNKNOWN_FIELDS: Flag =
    Flag::switch("allow-unknown-fields", "Only warn about unknown fields in the configuration");
/// There is no experimental version of the configuration API.
pub const ALLOW_EXPERIMENTAL_API: Flag =
    Flag::switch("allow-experimental-api", "").without_effect();
pub const DRY_RUN: Flag =
    Flag::switch("dry-run", "Change nothing: show the objects, and leave the files in a directory");
pub const KUBECONFIG: Flag = Flag::one(
    "kubeconfig",
    "FILE",
    "Reach the cluster with this file [default: /etc/kubernetes/admin.conf]",
);
pub const SKIP_PHASES: Flag = Flag::many(
    "skip-phases",
    "PHASES",
    "Phases to leave out, such as preflight or addon/kube-proxy",
);
pub const IGNORE_PREFLIGHT_ERRORS: Flag = Flag::many(
    "ignore-preflight-errors",
    "CHECKS",
    "Checks whose failure is only a warning, or all",
);
pub const PATCHES: Flag = Flag::one(
    "patches",
    "DIR",
    "Patch files, named TARGET[SUFFIX][+strategic|+merge|+json].yaml or .json",
);

pub const NODE_NAME: Flag =
    Flag::one("node-name", "NAME", "This node's name [default: the host name]");
pub const NODE_IP: Flag = Flag::one(
    "node-ip",
    "ADDRESSES",
    "The address the kubelet reports for this node, or one of each family",
);
pub const CRI_SOCKET: Flag =
    Flag::one("cri-socket", "URL", "The container runtime's socket [default: the only one found]");
pub const ADVERTISE_ADDRESS: Flag = Flag::one(
    "apiserver-advertise-address",
    "ADDRESS",
    "Where others reach this node's API server [default: the default route's address]",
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
pub const CERTIFICATE_KEY: Flag =
    Flag::one("certificate-key", "KEY", "The 64 hex digits that encrypt the uploaded certificates");

pub const KUBERNETES_VERSION: Flag = Flag::one(
    "kubernetes-version",
    "VERSION",
    "A version, or a label such as stable-1.34 to look up online [default: the kubelet's]",
);
pub const IMAGE_REPOSITORY: Flag =
    Flag::one("image-repository", "REGISTRY", "Where images come from [default: registry.k8s.io]");
pub const FEATURE_GATES: Flag = Flag::many("feature-gates", "NAME=BOOL", "kubeadm's feature gates");
pub const ADDONS: Flag = Flag::many(
    "addons",
    "NAMES",
    "Built-in addons to install: coredns, kube-proxy; or none [env: KUBESTRAP_ADDONS]",
);

pub const YES: Flag = Flag::switch("yes", "Do not ask first").short('y');
pub const FAIL_ON_DRIFT: Flag =
    Flag::switch("fail-on-drift", "Exit 1 if anything differs from the configuration");
