# Three control-plane nodes and two workers: kubestrap apply --config whole-cluster.yaml
apiVersion: kubestrap.io/v1
kind: Inventory
hosts:  # the user, port, key and jump host come from ~/.ssh/config, unless given here
  - {address: 192.0.2.10, role: control-plane}
  - {address: 192.0.2.11, role: control-plane}
  - {address: 192.0.2.12, role: control-plane}
  - {address: 192.0.2.20, role: worker, labels: {disk: ssd}}
  - {address: 192.0.2.21, role: worker, user: admin}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
controlPlaneEndpoint: 192.0.2.100:6443  # a free address on the control-plane nodes' network
networking:
  podSubnet: 10.244.0.0/16
addons:
  - coredns
  - kube-proxy
  - virtual-ip
  # Nodes become Ready once they have a Pod network, from manifests or from a chart as in flannel.yaml:
  # - {name: flannel, manifests: [./kube-flannel.yml]}
