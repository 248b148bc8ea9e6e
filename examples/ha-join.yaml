# A further control-plane node: kubestrap join --config ha-join.yaml
# Replace the token, the hash and the key with those that init printed.
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: api.example.com:6443
    token: abcdef.0123456789abcdef
    caCertHashes: ["sha256:0000000000000000000000000000000000000000000000000000000000000000"]
controlPlane:  # leave this section out for a worker
  certificateKey: "0000000000000000000000000000000000000000000000000000000000000000"
