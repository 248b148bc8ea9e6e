//! The steps around an upgrade, and what to look at afterwards.

use super::host::Host;
use super::spec::Kubernetes;

impl Host<'_> {
    /// Does what upgrading the kubelet's package does, and waits for `control_plane` to see it.
    #[track_caller]
    pub fn upgrade_kubelet(&self, kubernetes: Kubernetes, control_plane: &Host) {
        self.replace_kubelet(kubernetes, control_plane);
        if self.exists("/etc/kubernetes/manifests/kube-apiserver.yaml") {
            self.await_static_pods_of_this_kubelet();
        }
        control_plane.await_ready(&[self]);
    }

    /// A kubelet of another version may give the static Pods other UIDs, and so replace them all.
    #[track_caller]
    fn await_static_pods_of_this_kubelet(&self) {
        let line = format!(
            r#"export KUBECONFIG=/etc/kubernetes/admin.conf; running=$(ctr -n k8s.io tasks list | grep RUNNING)
            uids=$(kubectl get --raw /api/v1/nodes/{}/proxy/pods | jq -er '.items[].metadata | select(.labels.tier == "control-plane").uid')
            for uid in $uids; do
                ctr -n k8s.io containers list -q "labels.\"io.kubernetes.pod.uid\"==$uid,labels.\"io.cri-containerd.kind\"==container" |
                    grep -cFf - <(echo "$running") >/dev/null
            done
            kubectl --server https://{} get --raw /readyz"#,
            self.name(),
            self.endpoint()
        );
        self.await_output(&line, "ok");
    }

    /// The same, for a node that need not become Ready.
    #[track_caller]
    pub fn replace_kubelet(&self, kubernetes: Kubernetes, control_plane: &Host) {
        self.install("kubelet", kubernetes);
        self.sh("systemctl restart kubelet");
        let query = "-o 'jsonpath={.status.nodeInfo.kubeletVersion}'";
        control_plane
            .await_kubectl(&format!("get node {} {query}", self.name()), kubernetes.version());
    }

    /// Has the next upgrade move etcd to the lab's newest release, and returns that release.
    #[track_caller]
    pub fn store_newest_etcd(&self) -> String {
        let version = self.newest_etcd();
        let get = "-n kube-system get configmap kubeadm-config -o yaml";
        self.write(
            "/root/stored.yaml",
            &self.kubectl(&format!("{get} | sed s/3.5.16-0/{version}-0/")),
        );
        self.kubectl("replace -f /root/stored.yaml");
        version
    }

    #[track_caller]
    pub fn newest_etcd(&self) -> String {
        self.sh("/opt/testing/etcd --version | sed -n 's/^etcd Version: //p'")
    }

    /// The ID of the running container of this name; a restart changes it.
    #[track_caller]
    pub fn container_id(&self, name: &str) -> String {
        let id = self.sh(&format!(
            r#"ctr -n k8s.io tasks list | awk '$3 == "RUNNING" {{print $1}}' |
               grep -Fx "$(ctr -n k8s.io containers list -q 'labels."io.kubernetes.container.name"=={name}')""#
        ));
        assert_eq!(id.lines().count(), 1, "{name} runs in {id:?}");
        id
    }

    /// Asserts the version of the programs that run, whatever the manifests say.
    #[track_caller]
    pub fn assert_control_plane_runs(&self, kubernetes: Kubernetes) {
        for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
            let id = self.container_id(name);
            let version = self
                .sh(&format!("ctr -n k8s.io tasks exec --exec-id version {id} {name} --version"));
            assert_eq!(version, format!("Kubernetes {}", kubernetes.version()), "{name}");
        }
        assert_eq!(
            self.kubectl(&format!("--server https://{} get --raw /readyz", self.endpoint())),
            "ok"
        );
    }

    /// The tag of the image that the kube-proxy DaemonSet asks for.
    #[track_caller]
    pub fn kube_proxy_version(&self) -> String {
        let image = "-o 'jsonpath={.spec.template.spec.containers[0].image}'";
        self.kubectl(&format!("-n kube-system get daemonset kube-proxy {image} | cut -d: -f2"))
    }
}
