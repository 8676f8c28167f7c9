"""Where Slipway writes on a host, by the ledger's groups. No path is removed unless this table allows it."""

import posixpath
import re
from enum import Enum
from functools import cache, lru_cache

STATE = "/var/lib/slipway"
UNITS = "/etc/systemd/system"
# The first line of the files that we compose. A change to it restarts every service.
NOTICE = "# Written by Slipway; `pulumi up` undoes edits."

OPERATOR, CERTIFICATES, DEFINITIONS = "files", "certificates", "units"
# A worker's services. Each is also the group of its own files.
WORKER_SERVICES = ("containerd", "kubelet", "kube-proxy", "slipway-routes")


class Tenure(Enum):
    """Whose a path is, which decides what becomes of a file that Slipway finds there."""

    # The path is named after Slipway, so a file there is ours even without a note.
    OWN = "own"
    # One of kubeadm's paths. What was there belongs to another cluster, so it goes aside for good.
    TAKEN = "taken"
    # The host may have a file of its own there, which comes back when we let go.
    SHARED = "shared"


def _builds(*names: str) -> tuple[str, ...]:
    return tuple(f"/opt/slipway/{name}-*/bin/{name}" for name in names)


# `*` stands for part of one name, and `**` for any path.
_PLACES: dict[str, dict[Tenure, tuple[str, ...]]] = {
    "servers": {
        Tenure.OWN: _builds("etcd", "etcdctl", "etcdutl", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
    },
    "clients": {Tenure.SHARED: ("/usr/local/bin/*",)},
    "balancer": {Tenure.OWN: ("/etc/slipway/haproxy.cfg", "/etc/slipway/keepalived.conf")},
    "backup": {
        Tenure.OWN: (
            *(f"{STATE}/backup-job/{name}" for name in ("run", "after")),
            *(f"{UNITS}/slipway-backup.{kind}" for kind in ("service", "timer")),
        )
    },
    CERTIFICATES: {
        Tenure.TAKEN: (
            "/etc/kubernetes/pki/**",
            "/etc/kubernetes/*.conf",
            "/etc/kubernetes/encryption.yaml",
            f"{STATE}/keyring.json",
        )
    },
    "containerd": {
        Tenure.OWN: (
            "/etc/containerd/slipway.toml",
            "/etc/containerd/certs.d/*/slipway-ca.pem",
            f"{UNITS}/containerd.service.d/slipway.conf",
        ),
        Tenure.SHARED: ("/etc/containerd/certs.d/*/hosts.toml",),
    },
    "kubelet": {
        Tenure.OWN: (f"{STATE}/worker-epoch",),
        Tenure.TAKEN: (
            "/etc/kubernetes/kubelet.conf",
            "/var/lib/kubelet/config.yaml",
            "/var/lib/kubelet/client-ca.crt",
        ),
    },
    "kube-proxy": {Tenure.TAKEN: ("/etc/kubernetes/kube-proxy.conf",)},
    "slipway-routes": {Tenure.OWN: (f"{STATE}/routes.sh", "/etc/cni/net.d/10-slipway.conflist")},
    "worker-programs": {
        Tenure.OWN: (*_builds("kubelet", "kube-proxy", "containerd"), "/opt/slipway/runtime/bin/*"),
        Tenure.SHARED: ("/opt/cni/bin/*",),
    },
    "worker-kernel": {Tenure.OWN: ("/etc/modules-load.d/slipway.conf", "/etc/sysctl.d/99-slipway.conf")},
    "worker-images": {Tenure.OWN: (f"{STATE}/images/*.tar",)},
    DEFINITIONS: {Tenure.SHARED: (f"{UNITS}/*.service",)},
    OPERATOR: {Tenure.SHARED: ("/**",)},
}
_CLOSED_TO_THE_OPERATOR = (f"{STATE}/", "/var/lib/etcd/", "/opt/slipway/")


@cache
def _matcher(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(one).replace(r"\*\*", ".+").replace(r"\*", "[^/]+") for one in patterns))


# `tenure` and `evident_group` are cached, since most paths are the same on every host.
@lru_cache(maxsize=4096)
def tenure(group: str, path: str) -> Tenure | None:
    """Whose this path is, for a ledger group. None if Slipway would never write it for that group."""
    if posixpath.normpath(path) != path or path.startswith("//") or "\0" in path:
        return None
    if group == OPERATOR and f"{path}/".startswith(_CLOSED_TO_THE_OPERATOR):
        return None
    kinds = _PLACES.get(group, {}).items()
    return next((kind for kind, patterns in kinds if _matcher(patterns).fullmatch(path)), None)


@lru_cache(maxsize=4096)
def evident_group(path: str) -> str | None:
    """The group of a path that is ours by its name alone."""
    if "slipway" not in path:
        return None
    own = ((group, kinds[Tenure.OWN]) for group, kinds in _PLACES.items() if Tenure.OWN in kinds)
    return next((group for group, patterns in own if _matcher(patterns).fullmatch(path)), None)


def fixed_paths(group: str) -> list[str]:
    """The paths that a group has on every host, so that they can be cleared without a note."""
    return [path for patterns in _PLACES[group].values() for path in patterns if "*" not in path]


def is_build_folder(path: str) -> bool:
    return re.fullmatch(r"/opt/slipway/([a-z-]+-[^/]+-[0-9a-f]{8}|runtime)", path) is not None
