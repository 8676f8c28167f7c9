"""Long-running programs on a host: systemd units or, under a `root`, detached processes."""

from ...config import HostSettings
from .model import Manager, Service, ServiceState
from .process import Processes
from .systemd import Systemd

__all__ = ["Manager", "Service", "ServiceState", "manager"]


def manager(host: HostSettings) -> Manager:
    return Systemd(host) if host.root is None else Processes(host)
