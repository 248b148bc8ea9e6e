#!/bin/bash
# Makes a real two-node cluster on this machine. The nodes are lab hosts: they live in Linux
# namespaces, with their own disks and a network that has no way out.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/lab/prepare.sh
. tests/lab/prepare.sh

lab() { as_root tests/lab/lab --name demo "$@"; }
step() { printf '\n==> %s\n' "$*"; }
kubectl() { lab exec cp1 kubectl "$@"; }

abandon() {
    echo "Stopped early. The hosts' logs are in $(lab logs)" >&2
    lab down
}

step "Building kubestrap"
kubestrap=${LAB_KUBESTRAP:-$(built_executable kubestrap build --bin kubestrap)}

step "Booting two hosts (the first time, this downloads Debian and Kubernetes)"
lab build
lab down # an earlier demo, if any
trap abandon EXIT
lab up cp1 10 >/dev/null
lab up w1 11 >/dev/null
lab put cp1 "$kubestrap" /usr/local/bin/kubestrap
lab put w1 "$kubestrap" /usr/local/bin/kubestrap
lab put cp1 examples/lab-cluster.yaml /root/cluster.yaml

step "cp1# kubestrap init --config cluster.yaml"
lab exec cp1 kubestrap init --config /root/cluster.yaml
lab exec cp1 install -D -m 600 /etc/kubernetes/admin.conf /root/.kube/config

join=$(lab exec cp1 kubestrap token create --print-join-command)
step "w1# $join"
lab exec w1 sh -c "$join"

step "cp1# kubectl get nodes"
kubectl wait --for=condition=Ready node/cp1 node/w1 --timeout=3m >/dev/null
kubectl get nodes
trap - EXIT

command="$(printf %q "$PWD/tests/lab/lab") --name demo"
[ -z "${LAB_HOME:-}" ] || command="env LAB_HOME=$(printf %q "$LAB_HOME") $command"
[ "$(id -u)" -eq 0 ] || command="sudo $command"
cat <<END

The cluster is running. It cannot pull images; lab.test/busybox:1 is there to try.
  Use it:       $command exec cp1 kubectl get pods -A
  Get a shell:  $command exec cp1 bash
  Remove it:    $command down
END
