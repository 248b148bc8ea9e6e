//! The types of the kubelet's and kube-proxy's own documents, which are passed on whole.

use serde_json::{Map, Value, json};

pub fn kubelet() -> Value {
    let authentication = fields([
        ("anonymous", fields([("enabled", boolean())])),
        ("webhook", fields([("enabled", boolean()), ("cacheTTL", duration())])),
        ("x509", fields([("clientCAFile", text())])),
    ]);
    let authorization = fields([
        ("mode", text()),
        ("webhook", fields([("cacheAuthorizedTTL cacheUnauthorizedTTL", duration())])),
    ]);
    fields([
        (
            "address cgroupRoot clusterDomain configMapAndSecretChangeDetectionStrategy
            containerLogMaxSize containerRuntimeEndpoint contentType cpuManagerPolicy hairpinMode
            healthzBindAddress imagePullCredentialsVerificationPolicy imageServiceEndpoint
            kubeReservedCgroup kubeletCgroups memoryManagerPolicy podCIDR podLogsDir providerID
            reservedSystemCPUs resolvConf showHiddenMetricsForVersion staticPodPath staticPodURL
            systemCgroups systemReservedCgroup tlsCertFile tlsMinVersion tlsPrivateKeyFile
            topologyManagerPolicy topologyManagerScope volumePluginDir",
            text(),
        ),
        (
            "cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach
            enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer
            enableSystemLogHandler enableSystemLogQuery failCgroupV1 failSwapOn
            kernelMemcgNotification localStorageCapacityIsolation makeIPTablesUtilChains
            mergeDefaultEvictionSettings protectKernelDefaults registerNode rotateCertificates
            runOnce seccompDefault serializeImagePulls serverTLSBootstrap singleProcessOOMKill",
            boolean(),
        ),
        (
            "containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS
            evictionMaxPodGracePeriod imageGCHighThresholdPercent imageGCLowThresholdPercent
            iptablesDropBit iptablesMasqueradeBit kubeAPIBurst kubeAPIQPS maxParallelImagePulls
            nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj podsPerCore registryBurst
            registryPullQPS",
            int32(),
        ),
        (
            "containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod
            evictionPressureTransitionPeriod fileCheckFrequency httpCheckFrequency
            imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
            nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod
            shutdownGracePeriodCriticalPods streamingConnectionIdleTimeout syncFrequency
            volumeStatsAggPeriod",
            duration(),
        ),
        (
            "allowedUnsafeSysctls enforceNodeAllocatable preloadedImagesVerificationAllowlist
            tlsCipherSuites",
            list(text()),
        ),
        (
            "cpuManagerPolicyOptions evictionHard evictionMinimumReclaim evictionSoft
            evictionSoftGracePeriod kubeReserved qosReserved systemReserved
            topologyManagerPolicyOptions",
            map(text()),
        ),
        ("authentication", authentication),
        ("authorization", authorization),
        ("cgroupDriver", choice(&["systemd", "cgroupfs", ""])),
        ("clusterDNS", list(json!({"type": "string", "format": "ip"}))),
        ("crashLoopBackOff", fields([("maxContainerRestartPeriod", duration())])),
        ("featureGates", map(boolean())),
        ("healthzPort port readOnlyPort", integer(0, u16::MAX.into())),
        ("logging", logging()),
        ("maxOpenFiles podPidsLimit", int64()),
        ("maxPods", integer(0, i32::MAX.into())),
        ("memorySwap", fields([("swapBehavior", text())])),
        ("memoryThrottlingFactor", number()),
        (
            "registerWithTaints",
            list(fields([
                ("effect key value", text()),
                ("timeAdded", json!({"type": "string", "format": "date-time"})),
            ])),
        ),
        ("reservedMemory", list(fields([("numaNode", int32()), ("limits", map(quantity()))]))),
        (
            "shutdownGracePeriodByPodPriority",
            list(fields([("priority", int32()), ("shutdownGracePeriodSeconds", int64())])),
        ),
        ("staticPodURLHeader", map(list(text()))),
        ("tracing", fields([("endpoint", text()), ("samplingRatePerMillion", int32())])),
        ("userNamespaces", fields([("idsPerPod", int64())])),
    ])
}

pub fn kube_proxy() -> Value {
    let client = fields([
        ("acceptContentTypes contentType kubeconfig", text()),
        ("burst", int32()),
        ("qps", number()),
    ]);
    let conntrack = fields([
        ("maxPerCore min", int32()),
        ("tcpBeLiberal", boolean()),
        ("tcpCloseWaitTimeout tcpEstablishedTimeout udpStreamTimeout udpTimeout", duration()),
    ]);
    let packet_filter = |switches| {
        fields([
            (switches, boolean()),
            ("masqueradeBit", int32()),
            ("minSyncPeriod syncPeriod", duration()),
        ])
    };
    let ipvs = fields([
        ("excludeCIDRs", list(text())),
        ("minSyncPeriod syncPeriod tcpFinTimeout tcpTimeout udpTimeout", duration()),
        ("scheduler", text()),
        ("strictARP", boolean()),
    ]);
    let windows = fields([
        ("enableDSR forwardHealthCheckVip", boolean()),
        ("networkName rootHnsEndpointName sourceVip", text()),
    ]);
    fields([
        (
            "bindAddress clusterCIDR detectLocalMode healthzBindAddress hostnameOverride
            metricsBindAddress portRange showHiddenMetricsForVersion",
            text(),
        ),
        ("bindAddressHardFail enableProfiling windowsRunAsService", boolean()),
        ("clientConnection", client),
        ("configSyncPeriod", duration()),
        ("conntrack", conntrack),
        ("detectLocal", fields([("bridgeInterface interfaceNamePrefix", text())])),
        ("featureGates", map(boolean())),
        ("iptables", packet_filter("localhostNodePorts masqueradeAll")),
        ("ipvs", ipvs),
        ("logging", logging()),
        ("mode", choice(&["iptables", "ipvs", "nftables", "kernelspace", ""])),
        ("nftables", packet_filter("masqueradeAll")),
        ("nodePortAddresses", list(text())),
        ("oomScoreAdj", int32()),
        ("winkernel", windows),
    ])
}

fn logging() -> Value {
    let verbosity = || integer(0, u32::MAX.into());
    let stream = fields([("splitStream", boolean()), ("infoBufferSize", quantity())]);
    fields([
        ("flushFrequency", json!({"type": ["string", "integer"], "format": "component-duration"})),
        ("format", text()),
        ("options", fields([("json text", stream)])),
        ("verbosity", verbosity()),
        ("vmodule", list(fields([("filePattern", text()), ("verbosity", verbosity())]))),
    ])
}

fn text() -> Value {
    json!({"type": "string"})
}

fn choice(names: &[&str]) -> Value {
    json!({"type": "string", "enum": names})
}

fn boolean() -> Value {
    json!({"type": "boolean"})
}

fn integer(least: i64, most: i64) -> Value {
    json!({"type": "integer", "minimum": least, "maximum": most})
}

fn int32() -> Value {
    integer(i32::MIN.into(), i32::MAX.into())
}

fn int64() -> Value {
    integer(i64::MIN, i64::MAX)
}

fn number() -> Value {
    json!({"type": "number"})
}

/// Unlike kubestrap's own durations, it has no days.
fn duration() -> Value {
    json!({"type": "string", "format": "component-duration"})
}

fn quantity() -> Value {
    json!({"type": ["string", "number"], "format": "quantity"})
}

fn list(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

fn map(value: Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}

/// Each group is field names separated by white space, and the schema they share.
fn fields<const N: usize>(groups: [(&str, Value); N]) -> Value {
    let mut properties = Map::new();
    for (names, schema) in &groups {
        properties.extend(names.split_whitespace().map(|name| (name.to_owned(), schema.clone())));
    }
    json!({"type": "object", "properties": properties})
}
