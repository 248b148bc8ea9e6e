# No internet: images come from your own registry. This lists the ones to copy there:
#   kubestrap config images list --config air-gapped.yaml
# Point the container runtime's sandbox image at that registry's `pause` too.
# Without a registry, use a bundle: see docs/bundles.md.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3  # a full version; a label such as stable-1.34 would ask the network
imageRepository: registry.example.com:5000/kubernetes
addons: [coredns, kube-proxy]
networking:
  podSubnet: 10.244.0.0/16
