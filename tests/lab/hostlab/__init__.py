"""Hosts with systemd, containerd and the kubelet, each in its own Linux namespaces."""
