#!/usr/bin/env bash
# Makes a cluster from a CI job, and prints its admin kubeconfig:
#   provision.sh minimal.yaml root@cp1 root@w1 root@w2 > admin.conf
# Needs ssh and jq here, and kubestrap on each host. After a failure, run it again.
set -euo pipefail

usage="usage: $0 CONFIG CONTROL_PLANE [WORKER...]"
config=${1:?$usage} control_plane=${2:?$usage}
shift 2

on() { ssh -o BatchMode=yes "$@"; }

# The result holds the token, so it stays out of the job's log. Progress is on standard error.
result=$(on "$control_plane" kubestrap init --config - -o json <"$config")
jq -r '"the cluster is at \(.endpoint); its token expires at \(.tokenExpires)"' <<<"$result" >&2
join=$(jq -er .workerJoinCommand <<<"$result")

joins=()
for worker in "$@"; do
    on "$worker" sh <<<"$join" >&2 &
    joins+=($!)
done
status=0
for pid in "${joins[@]}"; do
    wait "$pid" || status=$?
done
((status == 0)) || exit "$status"

on -n "$control_plane" cat /etc/kubernetes/admin.conf
