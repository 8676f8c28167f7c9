"""The flags that Slipway must own, each with the setting to use instead where there is one."""

from fnmatch import fnmatchcase

_AUTHORITY = "certificates.authority"
_ADDRESS = "hosts[].address"

_CONTROLLERS: dict[str, str | None] = {
    "authentication-kubeconfig": None,
    "authorization-kubeconfig": None,
    "bind-address": None,
    "kubeconfig": None,
    "leader-elect": None,
    "master": None,
    "secure-port": None,
}

# The flags of each program, by its field's name in Flags. A flag's name may end in a wildcard.
OWNED_FLAGS: dict[str, dict[str, str | None]] = {
    "apiserver": {
        "advertise-address": _ADDRESS,
        "bind-address": _ADDRESS,
        "client-ca-file": _AUTHORITY,
        "encryption-provider-config": "rotate.encryption",
        "encryption-provider-config-automatic-reload": None,
        "etcd-cafile": None,
        "etcd-certfile": None,
        "etcd-keyfile": None,
        "etcd-servers": "hosts[].roles",
        "kubelet-client-certificate": None,
        "kubelet-client-key": None,
        "proxy-client-cert-file": None,
        "proxy-client-key-file": None,
        "requestheader-client-ca-file": None,
        "secure-port": "balancer.port",
        "service-account-key-file": "rotate.serviceAccount",
        "service-account-signing-key-file": "rotate.serviceAccount",
        "service-cluster-ip-range": "network.services",
        "shutdown-delay-duration": "upgrade.shutdownDelaySeconds",
        "tls-cert-file": "certificates.named",
        "tls-private-key-file": "certificates.named",
        "tls-sni-cert-key": "certificates.named",
    },
    "controller_manager": {
        **_CONTROLLERS,
        "client-ca-file": _AUTHORITY,
        "cluster-cidr": "network.pods",
        "cluster-signing-cert-file": _AUTHORITY,
        "cluster-signing-key-file": _AUTHORITY,
        "requestheader-client-ca-file": None,
        "root-ca-file": _AUTHORITY,
        "service-account-private-key-file": "rotate.serviceAccount",
        "service-cluster-ip-range": "network.services",
    },
    "scheduler": _CONTROLLERS,
    "kubelet": {
        "bootstrap-kubeconfig": None,
        "cert-dir": None,
        "cgroup-driver": None,
        "client-ca-file": _AUTHORITY,
        "config": "kubeletConfig",
        "container-runtime-endpoint": None,
        "hostname-override": "hosts[].name",
        "kubeconfig": None,
        "node-ip": _ADDRESS,
        "node-labels": "hosts[].labels",
        "port": None,
        "register-node": None,
        "register-with-taints": "hosts[].taints",
        "root-dir": None,
        "rotate-*": None,
        "tls-cert-file": None,
        "tls-private-key-file": None,
    },
    "etcd": {
        "advertise-client-urls": _ADDRESS,
        "cert-file": None,
        "client-cert-auth": None,
        "client-crl-file": None,
        "config-file": "flags.etcd",
        "data-dir": None,
        "discovery*": None,
        "enable-grpc-gateway": None,
        "force-new-cluster": None,
        "initial-*": None,
        "key-file": None,
        "listen-client-urls": _ADDRESS,
        "listen-peer-urls": _ADDRESS,
        "name": "hosts[].name",
        "peer-cert-file": None,
        "peer-client-cert-auth": None,
        "peer-key-file": None,
        "peer-trusted-ca-file": None,
        "strict-reconfig-check": None,
        "trusted-ca-file": None,
        "wal-dir": None,
    },
}


def objection(program: str, flag: str) -> str | None:
    """Why the operator may not set this flag; None if they may."""
    for pattern, instead in OWNED_FLAGS[program].items():
        if fnmatchcase(flag, pattern):
            return "Slipway must own this flag; " + (f"use slipway:{instead} instead" if instead else "remove it")
    return None
