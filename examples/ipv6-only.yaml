# A cluster without IPv4. The host needs net.ipv6.conf.all.forwarding=1.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "2001:db8::10"
nodeRegistration:
  kubeletExtraArgs:
    - {name: node-ip, value: "2001:db8::10"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
addons: [coredns, kube-proxy]
networking:
  podSubnet: fd00:10:244::/56  # a /64 for each of 256 nodes
  serviceSubnet: fd00:10:96::/112
