//! Where things live on a node. All but kubestrap's own are kubeadm's places.

pub const KUBERNETES: &str = "/etc/kubernetes";
pub const MANIFESTS: &str = "/etc/kubernetes/manifests";
pub const PKI: &str = "/etc/kubernetes/pki";
pub const BACKUPS: &str = "/etc/kubernetes/tmp";
/// The kubelet reads the cluster's CA here, whatever `certificatesDir` says.
pub const CLUSTER_CA: &str = "/etc/kubernetes/pki/ca.crt";

pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
pub const KUBELET_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
pub const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";

pub const KUBELET: &str = "/var/lib/kubelet";
pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub const KUBELET_INSTANCE_CONFIG: &str = "/var/lib/kubelet/instance-config.yaml";
pub const KUBELET_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";

pub const STATE: &str = "/var/lib/kubestrap";
/// It outlasts a reset, as imported images do.
pub const BUNDLED_CHARTS: &str = "/var/cache/kubestrap/charts";
/// Ties the record to this node. `kubeadm reset` deletes it, and a change of CA does not.
pub const NODE_ID: &str = "/var/lib/kubelet/kubestrap-node-id";
/// Here, so that kubeadm's reset deletes it too.
pub const SNAPSHOT_SERIES: &str = "/var/lib/kubelet/kubestrap-snapshot-series";
pub const LOCK: &str = "/run/kubestrap.lock";
/// Held on one control-plane node for as long as an operation on the whole cluster runs.
pub const OPERATION_LOCK: &str = "/run/kubestrap-operation.lock";
