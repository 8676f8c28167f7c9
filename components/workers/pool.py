"""One resource for all workers, so that the engine neither stops at one that fails nor slows with their number."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from ..config import HostSettings
from ..core import versions
from ..core.daemons import ready_path
from ..core.facts import Facts
from ..core.resource import Resource
from ..core.site import Site, together
from ..core.steps import Explained, Step, converge
from ..core.view import View
from ..errors import Refusal, SlipwayError
from ..host.host import label
from ..masters import api, objects
from . import clearing, dns, fitness, kernel, lanes, leaving, machine, network, nodes, paths, worker
from .joining import ClusterObjects
from .lanes import Lanes, Plan
from .leaving import Leaver
from .nodes import Node

MAX_SKEW = 3


class Pool(Resource):
    async def plan(self) -> list[Step]:
        """For showing. `apply` plans each stage anew, from what the one before has left."""
        site = self.site
        view = await site.view()
        found = await nodes.observe(site, view) or []
        stages = _Stages(view, found)
        plans = await together(_shown(site, view, host, stages) for host in stages.hosts)
        if refused := [*skew(view, found), *(finding for _, findings in plans for finding in findings)]:
            raise Refusal(dict.fromkeys(refused))
        gone = [leaving.plan(view.settings, one, stages.facts(one)) for one in leaving.leavers(view, found)]
        return [*await _dns(site, view, found), *(step for steps in (*(s for s, _ in plans), *gone) for step in steps)]

    async def apply(self) -> None:
        site = self.site
        site.run.unfinished.clear()
        if not await self.plan():
            return
        pool = Lanes(site)
        await converge(site, partial(_dns_now, site))
        await _leave(site, pool, lambda leaver: leaver.is_in_the_way(site.settings))
        await _register(site, pool)
        await _route(site, pool)
        lacking = await _converge(site, pool)
        if await _leave(site, pool, lambda leaver: True, lacking):
            await _route(site, pool)
        await _await_dns(site)
        site.run.unfinished += pool.failures.values()


async def converge_all(site: Site) -> None:
    """For a rotation or a restore, which count only once every kubelet has followed."""
    await ClusterObjects(site).apply()
    await Pool(site).apply()
    if site.run.unfinished:
        raise Explained("\n".join([*site.run.unfinished, "Mend it or remove it from the list, and run pulumi up."]))


def skew(view: View, found: Iterable[Node]) -> list[str]:
    """Masters go first, so a kubelet must be within reach of their new version as it runs now."""
    wanted = view.settings.kubernetes
    return [
        f"slipway:kubernetes: the kubelet of {node.name} runs {node.version}, which {wanted} would leave more than "
        f"{MAX_SKEW} minor versions behind. Upgrade or remove that node first."
        for node in found
        if node.version and wanted.minor - node.version.minor > MAX_SKEW and versions.upgrading(view)
    ]


class _Stages:
    """The plans of one host, given one look at the Nodes."""

    def __init__(self, view: View, found: Sequence[Node]) -> None:
        self.view, self.settings, self.found = view, view.settings, found
        self.workers = view.visible(self.settings.with_role("worker"))
        self.routers = {host.address for host in network.routers(self.settings)}
        self._by_name = {node.name: node for node in found}

    @property
    def hosts(self) -> list[HostSettings]:
        """Those that route to pods, run them, or have yet to stop routing."""
        view = self.view
        hosts = view.visible(view.listed.get(host.address, host) for host in view.record.roster)
        routing = {h.address for h in hosts if view.is_ours(h) and paths.ROUTES in view.facts(h).files.owned.values()}
        return [host for host in hosts if host.address in routing | self.routers or view.keeps(host, "worker")]

    def node(self, host: HostSettings) -> Node | None:
        """Not the Node of another machine that had its name."""
        node = self._by_name.get(host.name)
        return None if node and node.ours and node.address not in (None, host.address) else node

    def facts(self, leaver: Leaver) -> Facts | None:
        return self.view.facts(leaver.host) if leaver.host and self.view.is_ours(leaver.host) else None

    async def register(self, site: Site, host: HostSettings, node: Node | None) -> list[Step]:
        seen = await machine.observe(site, host)
        if node and not node.ours:
            advice = "Drain and delete it, or give this host another name."
            raise Refusal([f"{label(host)}: the cluster has a Node of that name, which Slipway did not add. {advice}"])
        earlier = network.earlier_range(self.settings, seen)
        free = earlier if all(other.pod_range != earlier for other in self.found) else None
        return nodes.register(host, node, free, network.is_ours(self.settings))

    async def route(self, site: Site, host: HostSettings) -> list[Step]:
        routes, runs_pods = host.address in self.routers, self.view.keeps(host, "worker")
        steps = [] if routes else clearing.routes(self.settings, host, await site.facts(host))
        if not (routes or runs_pods):
            return steps
        seen = await machine.observe(site, host)
        if findings := fitness.findings(self.settings, seen):
            raise Refusal(findings)
        return [
            *steps,
            *kernel.packages(self.settings, seen),
            *(network.plan(self.settings, seen, self.found) if routes else []),
        ]

    async def work(self, site: Site, host: HostSettings, node: Node | None) -> list[Step]:
        return worker.plan(self.view, await worker.observe(site, self.view, await machine.observe(site, host), node))


async def _shown(site: Site, view: View, host: HostSettings, stages: _Stages) -> tuple[list[Step], Sequence[str]]:
    """Its steps, or why the run is refused. A host that has joined must not hold up all else, so it only fails."""
    node, runs_pods = stages.node(host), view.keeps(host, "worker")
    try:
        steps = [*(await stages.register(site, host, node) if runs_pods else []), *await stages.route(site, host)]
        return [*steps, *(await stages.work(site, host, node) if runs_pods else [])], ()
    except Refusal as refusal:
        if (paths.KUBELET if runs_pods else paths.ROUTES) not in view.facts(host).files.owned.values():
            return [], refusal.findings
        text = f"can't be brought up to date, and the run will end by saying so: {refusal.findings[0]}"
        return [Step("report worker", host, text, partial(_raise, refusal))], ()


async def _raise(error: SlipwayError, site: Site) -> None:
    raise error


async def _stages(site: Site) -> _Stages:
    view = await site.view()
    found = await nodes.observe(site, view)
    if found is None:
        raise SlipwayError("The workers can't be looked after, since no API server is ready. Run again.")
    return _Stages(view, found)


def _with_node(plan: Callable[[Site, HostSettings, Node | None], Awaitable[list[Step]]], host: HostSettings) -> Plan:
    async def planned(site: Site) -> list[Step]:
        return await plan(site, host, await nodes.get(await api.connect(site), host.name))

    return planned


async def _dns(site: Site, view: View, found: Sequence[Node]) -> list[Step]:
    workers = view.settings.with_role("worker")
    if not (workers or any(node.version for node in found if not node.ours)):
        return []
    machines = await together(machine.observe(site, host) for host in view.visible(workers))
    wanted = dns.objects(view, upstream=all(seen.name_servers for seen in machines))
    return objects.plan(dns.SET, wanted, await objects.observe(site, view, dns.SET, dns.KINDS))


async def _dns_now(site: Site) -> list[Step]:
    stages = await _stages(site)
    return await _dns(site, stages.view, stages.found)


async def _register(site: Site, pool: Lanes) -> None:
    """Those whose pods have addresses already go first, before their ranges are given to others."""
    stages = await _stages(site)
    for returning in (True, False):
        hosts = [h for h in stages.workers if (paths.CNI_CONFIG in stages.view.facts(h).files.owned) == returning]
        await pool.run({host.name: _with_node(stages.register, host) for host in hosts})


async def _route(site: Site, pool: Lanes) -> None:
    stages = await _stages(site)
    # A worker that has yet to leave goes on routing.
    leavers = {one.host.address for one in leaving.leavers(stages.view, stages.found) if one.host}
    await pool.run({h.name: partial(stages.route, host=h) for h in stages.hosts if h.address not in leavers})


async def _converge(site: Site, pool: Lanes) -> list[str]:
    """First those that are out of service, all at once. Returns the new workers that failed to join."""
    stages = await _stages(site)
    idle = [host for host in stages.workers if not _serves(stages, host)]
    await pool.run({host.name: _with_node(stages.work, host) for host in idle})
    serving, after = [host for host in stages.workers if host not in idle], await _stages(site)
    await pool.run({host.name: _with_node(after.work, host) for host in serving}, _room(after))
    return [h.name for h in idle if h.name in pool.failures and not stages.view.facts(h).has(ready_path(paths.KUBELET))]


def _serves(stages: _Stages, host: HostSettings) -> bool:
    return stages.view.sees(host) and worker.serves(stages.settings, stages.view.facts(host), stages.node(host))


def _room(stages: _Stages) -> int:
    workers = stages.settings.with_role("worker")
    held = [host for host in stages.workers if (node := stages.node(host)) and node.cordoned_for == worker.UPGRADE]
    unavailable = [host for host in workers if host not in held and not _serves(stages, host)]
    return lanes.room(stages.settings.upgrade, len(workers), len(unavailable), len(held))


async def _leave(site: Site, pool: Lanes, chosen: Callable[[Leaver], bool], lacking: Sequence[str] = ()) -> bool:
    """Whether any left. A failure ends the run, since the hosts would be struck off the roster next."""
    stages = await _stages(site)
    leavers = list(filter(chosen, leaving.leavers(stages.view, stages.found)))
    waiting = [one for one in leavers if lacking and one.node and not one.node.silent]

    async def planned(leaver: Leaver, lane: Site) -> list[Step]:
        node = leaver.node and await nodes.get(await api.connect(lane), leaver.node.name)
        facts = await lane.facts(leaver.host) if leaver.host and stages.facts(leaver) else None
        return leaving.plan(site.settings, Leaver(leaver.host, node), facts)

    going = Lanes(site)
    await going.run({one.name: partial(planned, one) for one in leavers if one not in waiting}, max(1, _room(stages)))
    for leaver in leavers:
        if leaver.node and not leaver.host and leaver.name not in going.failures and leaver not in waiting:
            site.voice.warn(f"Node {leaver.name} was of a worker that is no longer listed. Stop its kubelet.")
    kept = [f"{one.name}: not removed, since {', '.join(lacking)} did not join." for one in waiting]
    if failures := [*going.failures.values(), *kept]:
        raise Explained("\n".join([*pool.failures.values(), *failures]))
    return bool(leavers)


async def _await_dns(site: Site) -> None:
    stages = await _stages(site)
    ours = network.is_ours(site.settings) and site.settings.network.kube_proxy
    if ours and any(node.takes_pods for host in stages.workers if (node := stages.node(host))):
        await dns.wait().perform(site)
