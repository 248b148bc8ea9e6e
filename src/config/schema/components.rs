//! The top-level fields of the kubelet's and kube-proxy's own documents.
//!
//! These documents are passed on whole. The names are here to catch misspellings, and the
//! types for the fields that kubestrap reads or that are easily written as the wrong type.

use serde_json::{Map, Value, json};

pub fn kubelet() -> Value {
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let enabled = json!({"type": "object", "additionalProperties": {}, "properties": {"enabled": {"type": "boolean"}}});
    document([
        (
            "address cgroupRoot clusterDomain containerRuntimeEndpoint healthzBindAddress imageServiceEndpoint podLogsDir \
          providerID reservedSystemCPUs resolvConf staticPodPath tlsCertFile tlsPrivateKeyFile",
            json!({"type": "string"}),
        ),
        ("cgroupDriver", json!({"type": "string", "enum": ["systemd", "cgroupfs", ""]})),
        (
            "failCgroupV1 failSwapOn protectKernelDefaults registerNode rotateCertificates serverTLSBootstrap",
            json!({"type": "boolean"}),
        ),
        ("healthzPort port readOnlyPort", port()),
        ("maxPods", json!({"type": "integer", "minimum": 0})),
        ("clusterDNS", json!({"type": "array", "items": {"type": "string", "format": "ip"}})),
        (
            "evictionHard evictionMinimumReclaim evictionSoft evictionSoftGracePeriod kubeReserved systemReserved",
            texts,
        ),
        ("featureGates", gates()),
        (
            "authentication",
            json!({"type": "object", "properties": {"anonymous": enabled, "webhook": enabled, "x509": {"type": "object"}}}),
        ),
        ("authorization logging memorySwap", json!({"type": "object"})),
        (
            "allowedUnsafeSysctls cgroupsPerQOS configMapAndSecretChangeDetectionStrategy containerLogMaxFiles containerLogMaxSize \
          containerLogMaxWorkers containerLogMonitorInterval contentType cpuCFSQuota cpuCFSQuotaPeriod cpuManagerPolicy \
          cpuManagerPolicyOptions cpuManagerReconcilePeriod crashLoopBackOff enableContentionProfiling \
          enableControllerAttachDetach enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer \
          enableSystemLogHandler enableSystemLogQuery enforceNodeAllocatable eventBurst eventRecordQPS evictionMaxPodGracePeriod \
          evictionPressureTransitionPeriod fileCheckFrequency hairpinMode httpCheckFrequency imageGCHighThresholdPercent \
          imageGCLowThresholdPercent imageMaximumGCAge imageMinimumGCAge imagePullCredentialsVerificationPolicy iptablesDropBit \
          iptablesMasqueradeBit kernelMemcgNotification kubeAPIBurst kubeAPIQPS kubeReservedCgroup kubeletCgroups \
          localStorageCapacityIsolation makeIPTablesUtilChains maxOpenFiles maxParallelImagePulls memoryManagerPolicy \
          memoryThrottlingFactor mergeDefaultEvictionSettings nodeLeaseDurationSeconds nodeStatusMaxImages \
          nodeStatusReportFrequency nodeStatusUpdateFrequency oomScoreAdj podCIDR podPidsLimit podsPerCore \
          preloadedImagesVerificationAllowlist qosReserved registerWithTaints registryBurst registryPullQPS reservedMemory \
          runOnce runtimeRequestTimeout seccompDefault serializeImagePulls showHiddenMetricsForVersion shutdownGracePeriod \
          shutdownGracePeriodByPodPriority shutdownGracePeriodCriticalPods singleProcessOOMKill staticPodURL staticPodURLHeader \
          streamingConnectionIdleTimeout syncFrequency systemCgroups systemReservedCgroup tlsCipherSuites tlsMinVersion \
          topologyManagerPolicy topologyManagerPolicyOptions topologyManagerScope tracing userNamespaces volumePluginDir \
          volumeStatsAggPeriod",
            json!({}),
        ),
    ])
}

pub fn kube_proxy() -> Value {
    document([
        (
            "bindAddress clusterCIDR healthzBindAddress hostnameOverride metricsBindAddress",
            json!({"type": "string"}),
        ),
        (
            "mode",
            json!({"type": "string", "enum": ["iptables", "ipvs", "nftables", "kernelspace", ""]}),
        ),
        ("featureGates", gates()),
        (
            "clientConnection conntrack detectLocal iptables ipvs logging nftables winkernel",
            json!({"type": "object"}),
        ),
        (
            "bindAddressHardFail configSyncPeriod detectLocalMode enableProfiling nodePortAddresses oomScoreAdj portRange \
          showHiddenMetricsForVersion windowsRunAsService",
            json!({}),
        ),
    ])
}

fn port() -> Value {
    json!({"type": "integer", "minimum": 0, "maximum": u16::MAX})
}

fn gates() -> Value {
    json!({"type": "object", "additionalProperties": {"type": "boolean"}})
}

/// Each group is field names separated by spaces, and the schema they share.
fn document<const N: usize>(groups: [(&str, Value); N]) -> Value {
    let fields: Map<_, _> = groups
        .iter()
        .flat_map(|(names, schema)| {
            names.split_whitespace().map(|name| (name.to_owned(), schema.clone()))
        })
        .collect();
    json!({"type": "object", "properties": fields})
}
