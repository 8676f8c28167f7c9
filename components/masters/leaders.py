"""Whether a scheduler and a controller manager lead. One that has just started waits for the old lease to end."""

from ..core import layout
from ..core.site import Site
from ..core.steps import until
from . import api

NAMES = (layout.SCHEDULER, layout.CONTROLLER_MANAGER)
SECONDS = 180
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


async def absent(site: Site) -> str | None:
    """Waits to see each lease renewed, since a lease outlives its holder. Says which never was."""
    renewals: dict[str, set[str]] = {name: set() for name in NAMES}

    async def obstacle() -> str | None:
        server = await api.connect(site)
        for name, times in renewals.items():
            lease = (await server.get(f"{_LEASES}/{name}") or {}).get("spec", {})
            times.update([lease["renewTime"]] if lease.get("holderIdentity") else [])
        idle = [name for name, times in renewals.items() if len(times) < 2]
        return f"no {' or '.join(idle)} has renewed its lease in {SECONDS} s" if idle else None

    return await until(SECONDS, obstacle)
