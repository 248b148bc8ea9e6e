//! Configuration files for `init` that fit the lab's images and network.

use serde_json::{Value, json};

use super::host::Host;

const KUBEADM_API: &str = "kubeadm.k8s.io/v1beta4";

/// Each setter takes a JSON merge patch: objects merge, and `null` removes a field.
#[derive(Clone)]
pub struct ClusterConfig {
    init: Value,
    cluster: Value,
    kube_proxy: Value,
    kubelet: Option<Value>,
}

impl ClusterConfig {
    /// A cluster of the host's version and address families, with no `addons` key, so that
    /// kubeadm reads it too.
    pub fn new(control_plane: &Host) -> Self {
        let network = control_plane.spec.network;
        Self {
            init: json!({
                "apiVersion": KUBEADM_API,
                "kind": "InitConfiguration",
                "localAPIEndpoint": {"advertiseAddress": control_plane.address()},
            }),
            cluster: json!({
                "apiVersion": KUBEADM_API,
                "kind": "ClusterConfiguration",
                "kubernetesVersion": control_plane.spec.kubernetes.version(),
                "controlPlaneEndpoint": control_plane.endpoint(),
                "networking": {
                    "podSubnet": network.pod_subnet(),
                    "serviceSubnet": network.service_subnet(),
                },
                "etcd": {"local": {"imageTag": "3.5.16-0"}},
                "dns": {"imageTag": "v1.8.4"},
            }),
            kube_proxy: json!({
                "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
                "kind": "KubeProxyConfiguration",
                // The conntrack limit is the machine's; a host cannot set it.
                "conntrack": {"maxPerCore": 0},
            }),
            kubelet: None,
        }
    }

    pub fn addons(self, names: &[&str]) -> Self {
        self.cluster(json!({"addons": names}))
    }

    pub fn init(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.init, &patch);
        self
    }

    pub fn cluster(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.cluster, &patch);
        self
    }

    pub fn kubelet(mut self, patch: Value) -> Self {
        let empty =
            json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
        json_patch::merge(self.kubelet.get_or_insert(empty), &patch);
        self
    }

    /// The documents that concern all nodes.
    pub(super) fn shared_documents(&self) -> impl Iterator<Item = &Value> {
        [&self.cluster, &self.kube_proxy].into_iter().chain(&self.kubelet)
    }

    /// Writes the file to /root/init.yaml.
    pub fn write_to(&self, host: &Host) {
        let documents = [&self.init].into_iter().chain(self.shared_documents());
        let texts: Vec<_> =
            documents.map(|it| serde_yaml::to_string(it).expect("JSON is YAML")).collect();
        host.write("/root/init.yaml", &texts.join("---\n"));
    }
}
