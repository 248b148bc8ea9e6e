# The cluster that try-it.sh makes. On real machines, leave out the lines marked "lab".
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
addons:
  - coredns
  - kube-proxy
networking:
  podSubnet: 10.244.0.0/16
etcd: {local: {imageTag: 3.5.16-0}}  # lab: the versions it has images of
dns: {imageTag: v1.8.4}              # lab
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}           # lab: its hosts share one kernel
