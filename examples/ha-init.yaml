# The first of three control-plane nodes: kubestrap init --config ha-init.yaml --upload-certs
# The others use ha-join.yaml.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.example.com:6443  # a load balancer or virtual IP in front of all three
addons: [coredns, kube-proxy]
networking:
  podSubnet: 10.244.0.0/16
