# A test fixture: the fields of every kind, each written as it is printed.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens:
- {token: abcdef.0123456789abcdef, description: first, ttl: 1h0m0s, usages: [authentication], groups: ["system:bootstrappers:a"]}
- {token: ghijkl.0123456789abcdef, expires: "2099-01-01T00:00:00Z", usages: [signing, authentication], groups: ["system:bootstrappers:b"]}
certificateKey: abababababababababababababababababababababababababababababababab
dryRun: true
localAPIEndpoint: {advertiseAddress: 192.0.2.10, bindPort: 8443}
nodeRegistration:
  name: cp-1
  criSocket: unix:///run/crio/crio.sock
  taints: [{key: example.com/a, value: b, effect: NoExecute}]
  kubeletExtraArgs: [{name: v, value: "2"}]
  ignorePreflightErrors: [Swap]
  imagePullPolicy: Never
  imagePullSerial: false
patches: {directory: /patches}
skipPhases: [preflight]
timeouts: {controlPlaneComponentHealthCheck: 1s, discovery: 2s, etcdAPICall: 3s, kubeletHealthCheck: 4s, kubernetesAPICall: 5s, tlsBootstrap: 6s, upgradeManifests: 7s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
addons:
- kube-proxy
- coredns
- {name: cni, manifests: [/cni.yaml], images: ["example.com/agent:1"], timeout: 10m0s}
- {name: hello, namespace: greet, chart: hello, repository: "https://example.com", version: 1.2.3, valuesFiles: [/values.yaml], values: {word: "on"}}
apiServer:
  certSANs: ["*.example.com", "2001:db8::1"]
  extraArgs: [{name: a, value: "on"}, {name: a, value: ""}]
  extraEnvs: [{name: A, value: "1"}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
  extraVolumes: [{name: audit, hostPath: /a, mountPath: /b, readOnly: true, pathType: File}]
caCertificateValidityPeriod: 9000h0m0s
certificateValidityPeriod: 2160h0m0s
certificatesDir: /pki
clusterName: test
controlPlaneEndpoint: "[2001:db8::1]:6443"
controllerManager: {extraArgs: [{name: node-cidr-mask-size-ipv6, value: "80"}]}
dns: {imageRepository: dns.example, imageTag: v1.11.3}
encryptSecrets: false
encryptionAlgorithm: ECDSA-P384
etcd:
  local:
    dataDir: /etcd
    imageRepository: etcd.example
    imageTag: 3.5.16-0
    extraArgs: [{name: a, value: b}]
    extraEnvs: [{name: A, value: b}]
    serverCertSANs: [a.example]
    peerCertSANs: [b.example]
featureGates: {NodeLocalCRISocket: false}
imageRepository: mirror.example:5000/k8s
kubernetesVersion: v1.34.3
networking: {dnsDomain: test.local, podSubnet: "10.244.0.0/16,fd00:1::/64", serviceSubnet: "10.96.0.0/16,fd00:2::/112"}
proxy: {}
scheduler: {}
snapshots: {schedule: hourly, directory: /backups, keep: 3, recipients: [age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p]}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 50
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
caCertPath: /pki/ca.crt
controlPlane:
  certificateKey: abababababababababababababababababababababababababababababababab
  localAPIEndpoint: {advertiseAddress: 192.0.2.11, bindPort: 6443}
discovery:
  bootstrapToken:
    apiServerEndpoint: api.example:6443
    caCertHashes: ["sha256:cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd"]
    token: abcdef.0123456789abcdef
    unsafeSkipCAVerification: true
  tlsBootstrapToken: ghijkl.0123456789abcdef
dryRun: true
nodeRegistration: {name: cp-2, criSocket: "unix:///a.sock", taints: [], imagePullPolicy: Always, imagePullSerial: true}
patches: {directory: /patches}
skipPhases: [preflight]
timeouts: {controlPlaneComponentHealthCheck: 1s, discovery: 2s, etcdAPICall: 3s, kubeletHealthCheck: 4s, kubernetesAPICall: 5s, tlsBootstrap: 6s, upgradeManifests: 7s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ResetConfiguration
certificatesDir: /pki
cleanupTmpDir: true
criSocket: unix:///a.sock
dryRun: true
force: true
ignorePreflightErrors: [all]
skipPhases: [preflight]
unmountFlags: [MNT_DETACH]
timeouts: {controlPlaneComponentHealthCheck: 1s, discovery: 2s, etcdAPICall: 3s, kubeletHealthCheck: 4s, kubernetesAPICall: 5s, tlsBootstrap: 6s, upgradeManifests: 7s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: v1.34.3
  allowExperimentalUpgrades: true
  allowRCUpgrades: true
  certificateRenewal: false
  dryRun: true
  etcdUpgrade: false
  forceUpgrade: true
  ignorePreflightErrors: [Swap]
  patches: {directory: /patches}
  printConfig: true
  skipPhases: [addon]
  imagePullPolicy: Never
  imagePullSerial: false
diff: {kubernetesVersion: v1.34.3, contextLines: 5}
node:
  certificateRenewal: false
  dryRun: true
  etcdUpgrade: false
  ignorePreflightErrors: [Swap]
  patches: {directory: /patches}
  skipPhases: [addon]
  imagePullPolicy: Never
  imagePullSerial: false
plan:
  kubernetesVersion: v1.34.3
  allowExperimentalUpgrades: true
  allowRCUpgrades: true
  dryRun: true
  etcdUpgrade: false
  ignorePreflightErrors: [Swap]
  printConfig: true
timeouts: {controlPlaneComponentHealthCheck: 1s, discovery: 2s, etcdAPICall: 3s, kubeletHealthCheck: 4s, kubernetesAPICall: 5s, tlsBootstrap: 6s, upgradeManifests: 7s}
---
apiVersion: kubestrap.io/v1
kind: Inventory
kubernetesDownloads: http://mirror.example
installPackages: false
binaries: {arm64: /opt/kubestrap-arm64}
upgrade: {workersAtOnce: 3, intermediateVersions: [v1.33.4]}
drain: {timeout: 1m0s, deleteEmptyDirData: true, deleteUnmanagedPods: true, keepLocalPods: true}
hosts:
- address: first.example
  role: control-plane
  state: absent
  name: first
  nodeIP: 192.0.2.10
  certSANs: [first.internal]
  user: operator
  port: 2222
  identityFile: /keys/first
  jumpHost: bastion.example
  labels: {disk: ssd, node-role.kubernetes.io/worker: ""}
  taints: [{key: team, value: db, effect: NoSchedule, timeAdded: "2030-01-31T12:00:00Z"}]
