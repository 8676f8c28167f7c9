"""Debian guests with kernels of their own, for what must never run on this machine's: systemd, podman, keepalived.

    with Bed() as bed:
        m1, m2, m3 = bed.boot(["m1", "m2", "m3"], memory=2048)
        m1.run("systemctl is-system-running")
        settings = {"ssh": bed.ssh, "hosts": [{"name": m1.name, "address": m1.address, "roles": [...]}]}

Run such code as root through `make test-vm`, or `python -m tests.vm.bed COMMAND...`. It then has no network but
the guests', so whatever it downloads must be in the cache first: see `warm_cache` in `__main__.py`.
"""

from .bed import Bed
from .guest import Guest
from .tools import BedError

__all__ = ["Bed", "BedError", "Guest"]
