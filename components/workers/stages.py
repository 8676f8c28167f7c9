"""The order of the pool's work. In each stage the hosts go side by side, and one that fails skips the later ones."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from ..config import HostSettings
from ..core.ready import ready_path
from ..core.site import Site
from ..core.steps import Explained, Step, converge, until
from ..errors import SlipwayError
from ..host.host import label
from ..masters import api
from . import dns, leaving, network, nodes, paths
from .lanes import Lanes, Plan
from .leaving import Leaver
from .nodes import Node
from .plans import Plans

_REPORT_SECONDS = 30


async def run(site: Site) -> list[str]:
    """Runs the stages in order, and returns the errors of the hosts that failed."""
    pool = Lanes(site)
    await converge(site, partial(_dns, site))
    await _leave(site, pool, lambda leaver: leaver.is_in_the_way(site.settings))
    await _register(site, pool)
    await _route(site, pool)
    lacking = await _join(site, pool)
    if await _leave(site, pool, lambda leaver: True, lacking):
        await _route(site, pool)
    await _await_dns(site)
    return list(pool.failures.values())


async def _look(site: Site) -> Plans:
    site.changed([])
    await api.connect(site)
    view = await site.view()
    found = await nodes.observe(site, view)
    if found is None:
        raise SlipwayError("The workers can't be looked after, since no API server is ready. Run again.")
    return Plans(view, found)


def _each(
    plan: Callable[[Site, HostSettings, Node | None], Awaitable[list[Step]]], hosts: Sequence[HostSettings]
) -> dict[str, Plan]:
    async def planned(host: HostSettings, lane: Site) -> list[Step]:
        return await plan(lane, host, await nodes.get(await api.connect(lane), host.name))

    return {label(host): partial(planned, host) for host in hosts}


async def _dns(site: Site) -> list[Step]:
    return await (await _look(site)).dns(site)


async def _register(site: Site, pool: Lanes) -> None:
    """Registers the Nodes. Workers whose pods have addresses go first, before their ranges are given to others."""
    plans = await _look(site)
    for returning in (True, False):
        await pool.run(_each(plans.register, [h for h in plans.workers if plans.holds(h, paths.ROUTES) == returning]))


async def _route(site: Site, pool: Lanes) -> None:
    """Converges the hosts' routes to pods. A worker that has yet to leave keeps those that it has."""
    plans = await _look(site)
    leaving = {leaver.host.address for leaver in plans.leavers if leaver.host}
    await pool.run({label(h): partial(plans.route, host=h) for h in plans.hosts if h.address not in leaving})


async def _join(site: Site, pool: Lanes) -> list[str]:
    """Converges the workers: first all that are out of service, and then the others in turn.

    Returns the new workers that failed.
    """
    before = await _once_they_report(site)
    idle = [host for host in before.workers if not before.serves(host)]
    await pool.run(_each(before.work, idle))
    after = await _look(site)
    await pool.run(_each(after.work, list(filter(before.serves, before.workers))), after.room)
    new = (host for host in idle if not before.view.facts(host).has(ready_path(paths.KUBELET)))
    return [host.name for host in new if label(host) in pool.failures]


async def _once_they_report(site: Site) -> Plans:
    """Waits for the running kubelets to report.

    After an outage of the API all Nodes are silent for a moment, and would be taken for out of service, and so be
    disrupted without waiting for their turn.
    """
    plans = await _look(site)

    async def obstacle() -> str | None:
        nonlocal plans
        running = (host for host in plans.workers if plans.view.facts(host).service(paths.KUBELET).running)
        silent = next((h.name for h in running if (node := plans.node(h)) and node.version and node.silent), None)
        plans = await _look(site) if silent else plans
        return silent

    await until(_REPORT_SECONDS, obstacle)
    return plans


async def _leave(site: Site, pool: Lanes, chosen: Callable[[Leaver], bool], lacking: Sequence[str] = ()) -> bool:
    """Removes the chosen workers, and returns whether there were any.

    A failure ends the run, since the hosts would be dropped from the record next.
    """
    plans, going = await _look(site), Lanes(site)
    leavers = list(filter(chosen, plans.leavers))
    waiting = [one for one in leavers if lacking and one.node and not one.node.silent]

    async def planned(leaver: Leaver, lane: Site) -> list[Step]:
        node = await nodes.get(await api.connect(lane), leaver.node.name) if leaver.node else None
        facts = await lane.facts(leaver.host) if leaver.host and plans.facts(leaver) else None
        return leaving.plan(site.settings, Leaver(leaver.host, node), facts)

    await going.run({one.label: partial(planned, one) for one in leavers if one not in waiting}, max(1, plans.room))
    kept = [f"{one.label}: not removed, since {', '.join(lacking)} did not join." for one in waiting]
    if failures := [*going.failures.values(), *kept]:
        raise Explained("\n".join([*pool.failures.values(), *failures]))
    for leaver in (one for one in leavers if one.host is None):
        site.voice.warn(f"Deleted the Node {leaver.name}, of a worker that is not listed. Stop its kubelet.")
    return bool(leavers)


async def _await_dns(site: Site) -> None:
    plans = await _look(site)
    ours = network.is_ours(site.settings) and site.settings.network.kube_proxy
    if ours and any(node.takes_pods for host in plans.workers if (node := plans.node(host))):
        await dns.wait().perform(site)
