# What the generator may put in each field of kubeadm's two documents, by the end of the field's path.
# A field that the schema has and this file lacks fails the test. An empty list leaves a field out.

# These follow from the case's address families and its version.
advertiseAddress: []
podSubnet: []
serviceSubnet: []
kubernetesVersion: []
# kubeadm lacks them, or its dry run would leave out what is to be compared.
addons: []
encryptSecrets: []
snapshots: []
disabled: []
dryRun: []
skipPhases: []
httpEndpoints: []
# cases.yaml has these.
patches: []
etcd.external: []

bootstrapTokens:
  - [{token: abcdef.fedcba9876543210, ttl: 2h, description: "for: workers"}]
  - [{token: abcdef.fedcba9876543210, ttl: 0s}, {token: ghijkl.0123456789abcdef, usages: [authentication], groups: ["system:bootstrappers:x"]}]
certificateKey: [a123012301230123012301230123012301230123012301230123012301230123]
bindPort: [6443, 8443, 7443]
nodeRegistration.name: [cp1, first.lab.test, node-7]
criSocket: ["unix:///run/containerd/containerd.sock", "unix:///var/run/crio/crio.sock", /run/containerd/containerd.sock]
taints: [[], [{key: dedicated, value: db, effect: NoExecute}], [{key: example.com/a, effect: NoSchedule}]]
kubeletExtraArgs:
  - [{name: node-labels, value: "'tier=edge,rack=r7'"}, {name: v, value: "2"}]
  - [{name: eviction-hard, value: '"memory.available<5%"'}, {name: max-pods, value: "50"}]
  - [{name: provider-id, value: "'rack 7/host 1'"}, {name: system-reserved, value: 'cpu="1",memory=1Gi'}]
  - [{name: eviction-soft, value: 'memory.available\<9%'}, {name: cloud-provider, value: external}]
  - [{name: pod-infra-container-image, value: "mirror.lab.test/pause:3.9"}, {name: resolv-conf, value: ""}]
ignorePreflightErrors: [[Swap], [NumCPU, Mem]]
imagePullPolicy: [Always, IfNotPresent, Never]
imagePullSerial: [true, false]
controlPlaneComponentHealthCheck: [12m, 61s, 4m0s, 1h, 5s]
timeouts.discovery: [1m]
etcdAPICall: [3m]
kubeletHealthCheck: [9m]
kubernetesAPICall: [90s]
tlsBootstrap: [7m]
upgradeManifests: [8m]

certSANs: [[api.lab.test], ["*.apps.lab.test", 192.0.2.99, "2001:db8::99"], [localhost, 127.0.0.1, cp1]]
apiServer.extraArgs:
  - [{name: profiling, value: "false"}, {name: event-ttl, value: 2h}]
  - [{name: authorization-mode, value: "Node,RBAC,Webhook"}, {name: audit-log-path, value: "-"}]
  - [{name: oidc-username-prefix, value: "'oidc:'"}, {name: oidc-groups-claim, value: "on"}]
  - [{name: bind-address, value: 0.0.0.0}, {name: feature-gates, value: "A=true,B=false"}]
  - [{name: runtime-config, value: "api/all=true"}, {name: kubelet-preferred-address-types, value: Hostname}]
controllerManager.extraArgs:
  - [{name: bind-address, value: 0.0.0.0}, {name: terminated-pod-gc-threshold, value: "100"}]
  - [{name: allocate-node-cidrs, value: "false"}, {name: cloud-provider, value: external}]
  - [{name: flex-volume-plugin-dir, value: /opt/flex}, {name: cluster-signing-duration, value: 720h}]
  - [{name: bind-address, value: "::"}, {name: cluster-name, value: other}]
scheduler.extraArgs:
  - [{name: bind-address, value: 0.0.0.0}, {name: v, value: "4"}]
  - [{name: leader-elect, value: "false"}, {name: bind-address, value: "::1"}]
local.extraArgs:
  - [{name: quota-backend-bytes, value: "8589934592"}, {name: snapshot-count, value: "5000"}]
  - [{name: listen-metrics-urls, value: "http://0.0.0.0:2381"}]
  - [{name: listen-metrics-urls, value: "https://[::1]:2391,http://127.0.0.1:2381"}, {name: name, value: mine}]
extraEnvs:
  - [{name: GOGC, value: "50"}, {name: A, value: "no"}]
  - [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
extraVolumes:
  - [{name: policy, hostPath: /etc/policy.yaml, mountPath: /policy.yaml, readOnly: true, pathType: File}]
  - [{name: logs, hostPath: /var/log/k8s, mountPath: /var/log/k8s}, {name: ca-certs, hostPath: /opt/certs, mountPath: /etc/ssl/certs}]
caCertificateValidityPeriod: [17520h, 876000h]
certificateValidityPeriod: [720h, 8760h0m0s, 90m]
certificatesDir: [/srv/pki, /etc/kubernetes/ssl]
clusterName: [production, a.b-c, "007"]
controlPlaneEndpoint: [api.lab.test, "api.lab.test:443", "192.0.2.10:16443", "[2001:db8::10]:6443"]
dns.imageTag: [v1.11.3, v1.11.3_acme.2, v1.11.4-eks-1-32-1, latest]
imageRepository: [registry.lab.test/k8s, "mirror.lab.test:5000", registry.k8s.io]
local.imageTag: [3.5.16-0, v3.5.21, 3.5.24-acme.1]
dataDir: [/data/etcd, /var/lib/etcd]
serverCertSANs: [[etcd.lab.test], [192.0.2.97, "2001:db8::97"]]
peerCertSANs: [[192.0.2.98], [peer.lab.test]]
# The generator chooses mostly ECDSA, whose keys take no time to make.
encryptionAlgorithm: []
featureGates: [{ControlPlaneKubeletLocalMode: false}, {NodeLocalCRISocket: true}, {NodeLocalCRISocket: false, ControlPlaneKubeletLocalMode: true}]
dnsDomain: [corp.internal, cluster.local]
