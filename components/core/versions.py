"""Which versions run, and which are wanted."""

from ..config import Role, Version
from . import layout
from .ready import running_version
from .view import View

# The etcd that kubeadm installs with each minor version of Kubernetes.
_PAIRING = {30: "3.5.15", 31: "3.5.15", 32: "3.5.16", 33: "3.5.21", 34: "3.6.5", 35: "3.6.6", 36: "3.6.8", 37: "3.7.0"}
_NEWEST_ON_CONDA_FORGE = "3.4.16"


def running(view: View, role: Role, service: str) -> dict[str, Version]:
    """By host name."""
    hosts = (host for host in view.enrolled(role) if view.is_ours(host))
    return {host.name: version for host in hosts if (version := running_version(view.facts(host), service))}


def wanted_etcd(view: View) -> Version:
    """A default is chosen at the founding, and from then on is whatever runs."""
    settings, founding = view.settings, view.record.founding
    if settings.etcd:
        return settings.etcd
    if founding:
        return max(running(view, "etcd", layout.ETCD).values(), default=Version.parse(founding.version))
    if settings.source.etcd == "conda-forge":
        return Version.parse(_NEWEST_ON_CONDA_FORGE)
    return Version.parse(_PAIRING[min(settings.kubernetes.minor, max(_PAIRING))])


def upgrading(view: View) -> bool:
    kubernetes = set(running(view, "master", layout.API_SERVER).values()) - {view.settings.kubernetes}
    return bool(kubernetes or set(running(view, "etcd", layout.ETCD).values()) - {wanted_etcd(view)})
