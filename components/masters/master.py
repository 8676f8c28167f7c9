"""The resource for one master. What is down starts at once; what runs restarts in its turn."""

from collections.abc import Sequence

from ..binaries import servers
from ..config import HostSettings
from ..core import layout, placing
from ..core.daemons import Daemon, at_once, running_version
from ..core.resource import HostResource
from ..core.site import Site, together
from ..core.steps import Step, in_turn, until
from ..core.turns import Turn
from ..core.view import View
from ..errors import Refusal
from ..host.host import label
from . import api, services

_TURN = Turn("masters")
_PEER_SECONDS = 90


class Master(HostResource):
    async def plan_from(self, view: View) -> list[Step]:
        daemons = services.daemons(view, self.host, await servers.of(self.site, view, self.host))
        return plan(view, self.host, daemons, await api.obstacle(self.site, view, self.host))


def plan(view: View, host: HostSettings, daemons: Sequence[Daemon], unready: str | None) -> list[Step]:
    server, *others = daemons
    wanted = placing.operator_files(view.settings, host, "master")
    files = placing.write(host, server.facts, wanted, placing.OPERATOR)
    if not server.running:
        return [*files, *_start(view, server, others), *in_turn(_TURN, at_once([d for d in others if d.running]))]
    if server.outdated:
        if not unready:
            _check_not_the_last(view, host)
        # No component is ever newer than its API server, whichever way the version moves.
        going_back = (running_version(server.facts, server.name) or view.settings.kubernetes) > view.settings.kubernetes
        spare = (
            []
            if unready
            else [Step("spare master", host, "check that the other masters are ready", lambda site: _spare(site, host))]
        )
        restarts = [*at_once(others), *server.plan()] if going_back else [*server.plan(), *at_once(others)]
        return in_turn(_TURN, [*spare, *files, *restarts])
    steps = [*files, *(server.revive(unready) if unready else []), *server.plan(), *at_once(others)]
    return in_turn(_TURN, steps) if unready or any(daemon.outdated for daemon in others) else steps


def _start(view: View, server: Daemon, others: Sequence[Daemon]) -> list[Step]:
    """All at once, unless that is an upgrade: the API server might then be rolled back under the others."""
    upgrade = running_version(server.facts, server.name) not in (None, view.settings.kubernetes)
    down = [daemon for daemon in others if not daemon.running]
    return [*server.plan(), *at_once(down)] if upgrade else at_once([server, *down])


def _peers(view: View, host: HostSettings) -> list[HostSettings]:
    return [other for other in view.enrolled("master") if other.address != host.address]


def _check_not_the_last(view: View, host: HostSettings) -> None:
    peers = [peer for peer in _peers(view, host) if view.keeps(peer, "master")]
    if peers and not view.visible(_peers(view, host)):
        raise _last(host, peers)


def _last(host: HostSettings, peers: Sequence[HostSettings]) -> Refusal:
    names = " and ".join(peer.name for peer in peers)
    return Refusal(
        [
            f"{label(host)}: can't restart {layout.API_SERVER}: it is the last one, with {names} down. "
            f"Bring {names} back, or remove {names} first."
        ]
    )


async def _spare(site: Site, host: HostSettings) -> None:
    """Waits for the masters that are starting. A single master can't be spared, and restarts all the same."""
    view = await site.view(host)
    known = _peers(view, host)
    if all(map(view.sees, known)) and not any(await together(api.readiness(view, peer)(site) for peer in known)):
        return
    view = await site.fresh()
    peers = view.visible(_peers(view, host))
    ready: list[HostSettings] = []

    async def obstacle() -> str | None:
        found = await together(api.readiness(view, peer)(site) for peer in peers)
        ready[:] = [peer for peer, why in zip(peers, found, strict=True) if why is None]
        late = [peer.name for peer in peers if peer not in ready and view.keeps(peer, "master")]
        if late:
            site.voice.progress(f"{host.name}: waiting for {', '.join(late)} to be ready")
        return late[0] if late and not site.run.halted else None

    await until(_PEER_SECONDS, obstacle)
    listed = [peer for peer in _peers(view, host) if view.keeps(peer, "master")]
    if listed and not ready and not site.run.halted:
        raise _last(host, listed)
