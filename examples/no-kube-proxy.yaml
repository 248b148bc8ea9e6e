# Cilium in place of kube-proxy, from its Helm chart, which needs `helm` on this machine.
# init notes that something must implement Services; joins warn once about kube-proxy and go on.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.example.com:6443
networking:
  podSubnet: 10.244.0.0/16
addons:
  - coredns
  - name: cilium
    namespace: kube-system
    chart: cilium
    repository: https://helm.cilium.io
    version: 1.18.4
    values:
      kubeProxyReplacement: true
      k8sServiceHost: api.example.com  # without kube-proxy, Cilium cannot reach the API by its Service
      k8sServicePort: 6443
      ipam: {mode: kubernetes}  # Pods get addresses from podSubnet
