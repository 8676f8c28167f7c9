"""The resource for one master. What is down starts at once; what runs restarts in its turn."""

from collections.abc import Sequence

from ..binaries import servers
from ..config import HostSettings, Version
from ..core import layout, placing
from ..core.daemons import Daemon, at_once, stop, with_dependents
from ..core.ready import running_version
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
        server = services.api_server(view, self.host, await servers.of(self.site, view, self.host))
        return plan(view, self.host, server, await api.obstacle(self.site, view, self.host))


def plan(view: View, host: HostSettings, server: Daemon, unready: str | None) -> list[Step]:
    others = server.dependents
    wanted = placing.operator_files(view.settings, host, "master")
    files = placing.write(host, server.facts, wanted, placing.OPERATOR)
    if not server.running:
        return [*files, *_start(view, server)]
    if server.outdated:
        if not unready:
            _check_not_the_last(view, host)
        spare = (
            []
            if unready
            else [Step("spare master", host, "check that the other masters are ready", lambda site: _spare(site, host))]
        )
        return in_turn(_TURN, [*spare, *files, *_restart(view, server)])
    steps = [*files, *(server.revive(unready) if unready else []), *server.plan(), *at_once(others)]
    return in_turn(_TURN, steps) if unready or any(daemon.outdated for daemon in others) else steps


def _version(view: View, daemon: Daemon) -> Version:
    return running_version(daemon.facts, daemon.name) or view.settings.kubernetes


def _restart(view: View, server: Daemon) -> list[Step]:
    """No component is ever newer than its API server, whichever way the version moves."""
    if _version(view, server) > view.settings.kubernetes:
        return [*at_once(server.dependents), *server.plan()]
    if _version(view, server) < view.settings.kubernetes:
        return with_dependents(server)
    return [*server.plan(), *at_once(server.dependents)]


def _start(view: View, server: Daemon) -> list[Step]:
    """The other two may run a later version, if an upgrade was cut off and then taken back."""
    running = [daemon for daemon in server.dependents if daemon.running]
    ahead = [daemon for daemon in running if _version(view, daemon) > view.settings.kubernetes]
    if ahead or _version(view, server) != view.settings.kubernetes:
        return [*(step for d in ahead for step in stop(d.host, d.facts, d.name)), *with_dependents(server)]
    down = [daemon for daemon in server.dependents if not daemon.running]
    return [*at_once([server, *down]), *in_turn(_TURN, at_once(running))]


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
