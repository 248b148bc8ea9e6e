# Cilium in place of kube-proxy. Put its manifests beside this file first:
#   helm template cilium cilium/cilium --namespace kube-system --set kubeProxyReplacement=true \
#     --set k8sServiceHost=api.example.com --set k8sServicePort=6443 > cilium.yaml
# init notes that something must implement Services; joins warn once about kube-proxy and go on.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.example.com:6443
addons:
  - name: cilium
    manifests: [./cilium.yaml]
  - coredns
networking:
  podSubnet: 10.244.0.0/16
