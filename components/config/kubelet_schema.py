"""The keys of a KubeletConfiguration and their types, from k8s.io/kubelet's config/v1beta1 in 1.30 to 1.38.

A type is `bool`, `int`, `float`, `str`, `Duration` or `object` (anything); `[TYPE]` for a list; `{ANY_KEY: TYPE}` for a
mapping with keys of the operator's choice; or a mapping of keys to their types.
"""

NEWEST_MINOR = 38
ANY_KEY = "*"


class Duration:
    """Text that Go reads as a length of time, such as 1m30s."""


_BOOLEANS = """
    cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler
    enableDebuggingHandlers enableProfilingHandler enableServer enableSystemLogHandler enableSystemLogQuery
    failCgroupV1 failSwapOn kernelMemcgNotification localStorageCapacityIsolation makeIPTablesUtilChains
    mergeDefaultEvictionSettings protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault
    serializeImagePulls serverTLSBootstrap singleProcessOOMKill
"""
_INTEGERS = """
    containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS evictionMaxPodGracePeriod healthzPort
    imageGCHighThresholdPercent imageGCLowThresholdPercent iptablesDropBit iptablesMasqueradeBit kubeAPIBurst
    kubeAPIQPS maxOpenFiles maxParallelImagePulls maxPods nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj
    podPidsLimit podsPerCore port readOnlyPort registryBurst registryPullQPS
"""
_TEXTS = """
    address cgroupDriver cgroupRoot clientCertificateKeyAlgorithm clusterDomain
    configMapAndSecretChangeDetectionStrategy containerLogMaxSize containerRuntimeEndpoint contentType
    cpuManagerPolicy hairpinMode healthzBindAddress imagePullCredentialsVerificationPolicy imageServiceEndpoint
    kubeReservedCgroup kubeletCgroups memoryManagerPolicy memoryReservationPolicy podCIDR podLogsDir providerID
    reservedSystemCPUs resolvConf serverCertificateKeyAlgorithm showHiddenMetricsForVersion staticPodPath
    staticPodURL systemCgroups systemReservedCgroup tlsCertFile tlsMinVersion tlsPrivateKeyFile
    topologyManagerPolicy topologyManagerScope volumePluginDir
"""
_DURATIONS = """
    containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod evictionPressureTransitionPeriod
    fileCheckFrequency httpCheckFrequency imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
    nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods
    streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod
"""
_LISTS = """
    allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist tlsCipherSuites
"""
_MAPPINGS = """
    cpuManagerPolicyOptions defaultPodSysctls evictionHard evictionMinimumReclaim evictionSoft
    evictionSoftGracePeriod kubeReserved qosReserved systemReserved topologyManagerPolicyOptions
"""
_LOG_STREAM = {"splitStream": bool, "infoBufferSize": object}

SCHEMA: dict[str, object] = {
    **dict.fromkeys(_BOOLEANS.split(), bool),
    **dict.fromkeys(_INTEGERS.split(), int),
    **dict.fromkeys(_TEXTS.split(), str),
    **dict.fromkeys(_DURATIONS.split(), Duration),
    **{key: [str] for key in _LISTS.split()},
    **{key: {ANY_KEY: str} for key in _MAPPINGS.split()},
    "apiVersion": str,
    "authentication": {
        "anonymous": {"enabled": bool},
        "webhook": {"enabled": bool, "cacheTTL": Duration},
        "x509": {"clientCAFile": str},
    },
    "authorization": {"mode": str, "webhook": {"cacheAuthorizedTTL": Duration, "cacheUnauthorizedTTL": Duration}},
    "crashLoopBackOff": {"maxContainerRestartPeriod": Duration},
    "featureGates": {ANY_KEY: bool},
    "kind": str,
    "logging": {
        "flushFrequency": object,
        "format": str,
        "options": {"json": _LOG_STREAM, "text": _LOG_STREAM},
        "verbosity": int,
        "vmodule": [{"filePattern": str, "verbosity": int}],
    },
    "memorySwap": {"swapBehavior": str},
    "memoryThrottlingFactor": float,
    "registerWithTaints": object,
    "reservedMemory": [{"numaNode": int, "limits": {ANY_KEY: object}}],
    "shutdownGracePeriodByPodPriority": [{"priority": int, "shutdownGracePeriodSeconds": int}],
    "staticPodURLHeader": {ANY_KEY: [str]},
    "tlsCurvePreferences": [int],
    "tracing": {"endpoint": str, "samplingRatePerMillion": int},
    "userNamespaces": {"idsPerPod": int},
}

# The first minor version that has the key, where that is later than 1.30.
SINCE = {
    "failCgroupV1": 31,
    "singleProcessOOMKill": 32,
    "crashLoopBackOff": 32,
    "imagePullCredentialsVerificationPolicy": 33,
    "preloadedImagesVerificationAllowlist": 33,
    "mergeDefaultEvictionSettings": 33,
    "userNamespaces": 33,
    "tlsCurvePreferences": 36,
    "memoryReservationPolicy": 36,
    "defaultPodSysctls": 37,
    "clientCertificateKeyAlgorithm": 38,
    "serverCertificateKeyAlgorithm": 38,
}
