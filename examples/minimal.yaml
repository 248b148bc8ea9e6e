# kubestrap init --config minimal.yaml
# The node's name, address, container runtime and Kubernetes version are found on the host.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
addons: [coredns, kube-proxy]
networking:
  podSubnet: 10.244.0.0/16  # the range that your network plugin expects
