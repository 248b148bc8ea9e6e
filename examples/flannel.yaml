# Flannel from its Helm chart, which needs `helm` on this machine: kubestrap init --config flannel.yaml
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
networking:
  podSubnet: 10.244.0.0/16
addons:
  - coredns
  - kube-proxy
  - name: flannel
    namespace: kube-flannel
    chart: flannel
    repository: https://flannel-io.github.io/flannel/
    version: v0.27.4
    values:
      podCidr: 10.244.0.0/16  # the same as podSubnet
