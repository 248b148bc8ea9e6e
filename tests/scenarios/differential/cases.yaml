# Each case runs on the dual-stack host cp1, with the kubeadm of its version, which is also its
# kubernetesVersion. Documents are v1beta4 unless they say otherwise. Patches go to /root/NAME.
- name: defaults
  version: v1.34.3
  documents:
    - {kind: InitConfiguration, localAPIEndpoint: {advertiseAddress: 192.0.2.10}}
    - {kind: ClusterConfiguration}

- name: oldest-minor
  version: v1.32.3
  flags: --upload-certs
  documents:
    - &init {kind: InitConfiguration, localAPIEndpoint: {advertiseAddress: 192.0.2.10}}
    - {kind: ClusterConfiguration, encryptionAlgorithm: ECDSA-P256, controlPlaneEndpoint: api.lab.test}

- name: ipv6
  version: v1.33.4
  documents:
    - {kind: InitConfiguration, localAPIEndpoint: {advertiseAddress: "2001:db8::10"}}
    - kind: ClusterConfiguration
      encryptionAlgorithm: ECDSA-P256
      controlPlaneEndpoint: "[2001:db8::10]:6443"
      networking: {podSubnet: "fd00:10:244::/56", serviceSubnet: "fd00:10:96::/112"}

- name: dual-stack
  version: v1.34.3
  documents:
    - kind: InitConfiguration
      localAPIEndpoint: {advertiseAddress: 192.0.2.10}
      nodeRegistration: {kubeletExtraArgs: [{name: node-ip, value: "192.0.2.10,2001:db8::10"}]}
    - kind: ClusterConfiguration
      encryptionAlgorithm: ECDSA-P384
      networking:
        podSubnet: "10.244.0.0/16,fd00:10:244::/56"
        serviceSubnet: "fd00:10:96::/112,10.96.0.0/16"

- name: v1beta3
  version: v1.34.3
  documents:
    - apiVersion: kubeadm.k8s.io/v1beta3
      kind: InitConfiguration
      localAPIEndpoint: {advertiseAddress: 192.0.2.10}
      nodeRegistration: {kubeletExtraArgs: {v: "2", node-labels: "a=b,c=d"}}
    - apiVersion: kubeadm.k8s.io/v1beta3
      kind: ClusterConfiguration
      featureGates: {PublicKeysECDSA: true}
      apiServer:
        timeoutForControlPlane: 7m
        extraArgs: {profiling: "false", authorization-mode: "Node,RBAC,Webhook", audit-log-path: "-"}
      etcd: {local: {extraArgs: {quota-backend-bytes: "8589934592"}}}

- name: extras
  version: v1.34.3
  environment: https_proxy=http://127.0.0.1:3128 NO_PROXY=192.0.2.10,10.96.0.0/12
  documents:
    - *init
    - kind: ClusterConfiguration
      encryptionAlgorithm: ECDSA-P256
      apiServer:
        certSANs: [api.lab.test, "*.apps.lab.test", 192.0.2.99, "2001:db8::99", cp1]
        extraArgs:
          - {name: service-account-issuer, value: "https://z.lab.test"}
          - {name: service-account-issuer, value: "https://a.lab.test"}
          - {name: enable-admission-plugins, value: "NodeRestriction,AlwaysPullImages"}
          - {name: authorization-config, value: /etc/authorization/config.yaml}
        extraEnvs: [{name: GOGC, value: "50"}, {name: NO_PROXY, value: "*"}]
        extraVolumes:
          - {name: authorization, hostPath: /etc/authorization, mountPath: /etc/authorization, readOnly: true, pathType: DirectoryOrCreate}
          - {name: ca-certs, hostPath: /opt/certs, mountPath: /etc/ssl/certs}
      controllerManager:
        extraArgs: [{name: bind-address, value: 0.0.0.0}, {name: cloud-provider, value: external}]
      scheduler:
        extraArgs: [{name: bind-address, value: 192.0.2.10}]
        extraEnvs: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
      etcd:
        local:
          dataDir: /data/etcd
          serverCertSANs: [etcd.lab.test]
          peerCertSANs: [192.0.2.98]
          extraArgs: [{name: listen-metrics-urls, value: "http://0.0.0.0:2391"}]
          extraEnvs: [{name: ETCD_LOG_LEVEL, value: warn}]

- name: patches
  version: v1.34.3
  patches:
    kube-apiserver.yaml:
      spec: {containers: [{name: kube-apiserver, resources: {limits: {memory: 2Gi}}}]}
    etcd+merge.json: {metadata: {annotations: {backup: nightly}}}
    kube-scheduler+json.json: [{op: add, path: /spec/containers/0/command/-, value: --v=4}]
    kube-controller-manager1+strategic.yaml:
      spec: {volumes: [{name: flexvolume-dir, hostPath: {path: /opt/flex}}]}
    kubeletconfiguration.yaml: {maxPods: 42, serializeImagePulls: false}
    corednsdeployment.yaml: {spec: {replicas: 3}}
  documents:
    - kind: InitConfiguration
      localAPIEndpoint: {advertiseAddress: 192.0.2.10}
      patches: {directory: /root/patches}
    - {kind: ClusterConfiguration, encryptionAlgorithm: ECDSA-P256}

- name: external-etcd
  version: v1.33.4
  documents:
    - *init
    - kind: ClusterConfiguration
      encryptionAlgorithm: ECDSA-P256
      etcd:
        external:
          endpoints: ["https://192.0.2.10:2379", "https://api.lab.test:2379"]
          caFile: /etc/etcd/ca.crt
          certFile: /etc/etcd/client/tls.crt
          keyFile: /etc/etcd/client/tls.key

- name: long-keys-and-short-lives
  version: v1.34.3
  documents:
    - *init
    - kind: ClusterConfiguration
      encryptionAlgorithm: RSA-3072
      certificateValidityPeriod: 720h
      caCertificateValidityPeriod: 17520h30m
      etcd: {external: {endpoints: ["http://192.0.2.10:2379"]}}

- name: own-names-and-places
  version: v1.34.3
  documents:
    - kind: InitConfiguration
      localAPIEndpoint: {advertiseAddress: 192.0.2.10, bindPort: 8443}
      nodeRegistration:
        name: first.lab.test
        criSocket: unix:///run/containerd/containerd.sock
        taints: [{key: dedicated, value: db, effect: NoExecute}]
      bootstrapTokens:
        - {token: abcdef.fedcba9876543210, ttl: 0s, description: forever}
        - {token: ghijkl.0123456789abcdef, usages: [authentication], groups: ["system:bootstrappers:x"]}
    - kind: ClusterConfiguration
      encryptionAlgorithm: ECDSA-P256
      clusterName: production
      controlPlaneEndpoint: api.lab.test:443
      certificatesDir: /srv/pki
      imageRepository: registry.lab.test/k8s
      networking: {dnsDomain: corp.internal, serviceSubnet: 172.20.0.0/20}
      dns: {imageRepository: registry.lab.test/dns, imageTag: v1.12.0}
      etcd: {local: {imageRepository: registry.lab.test/db, imageTag: 3.5.21-0}}

- name: component-documents
  version: v1.33.4
  documents:
    - *init
    - kind: ClusterConfiguration
      encryptionAlgorithm: ECDSA-P256
      featureGates: {NodeLocalCRISocket: true, ControlPlaneKubeletLocalMode: false}
      controlPlaneEndpoint: api.lab.test:6443
      networking: {podSubnet: 10.244.0.0/16}
    - apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      cgroupDriver: cgroupfs
      failSwapOn: false
      serverTLSBootstrap: true
      clusterDNS: [169.254.20.10]
      evictionHard: {memory.available: 200Mi}
      shutdownGracePeriod: 30s
      staticPodURLHeader: {Authorization: [Bearer example]}
    - apiVersion: kubeproxy.config.k8s.io/v1alpha1
      kind: KubeProxyConfiguration
      mode: ipvs
      ipvs: {strictARP: true}
      conntrack: {maxPerCore: 0}
      metricsBindAddress: 0.0.0.0:10249

- name: flags-only
  version: v1.32.3
  flags: >-
    --apiserver-advertise-address 192.0.2.10 --apiserver-bind-port 7443
    --apiserver-cert-extra-sans a.lab.test,192.0.2.77 --control-plane-endpoint api.lab.test
    --pod-network-cidr 10.32.0.0/12 --service-cidr 10.200.0.0/24 --service-dns-domain k8s.test
    --image-repository registry.lab.test --node-name other --token abcdef.fedcba9876543210
    --token-ttl 1h --feature-gates PublicKeysECDSA=true --upload-certs
