# IPv4 and IPv6 together. The host needs an address of each family, net.ipv4.ip_forward=1 and
# net.ipv6.conf.all.forwarding=1. Nodes register both addresses by themselves.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
addons: [coredns, kube-proxy]
networking:
  podSubnet: 10.244.0.0/16,fd00:10:244::/56     # a /24 and a /64 for each of 256 nodes
  serviceSubnet: 10.96.0.0/16,fd00:10:96::/112  # Services get the first family unless they ask
