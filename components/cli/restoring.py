"""A restore, from the resources that `pulumi up` runs.

Until its intent is in the record, nothing has stopped. From then on any run finishes it, as it would a founding.
"""

from dataclasses import dataclass, replace
from typing import Self

from ..backup import restore, space, staging
from ..backup.format import Backup
from ..core import graph, layout
from ..core.keyring import Keyring
from ..core.record import Founding
from ..core.site import Site, together
from ..core.steps import Step, converge, side_by_side
from ..core.view import View
from ..errors import Refusal, SlipwayError
from ..etcd import founding
from ..host.host import label
from ..lifecycle import firewall, guard, ownership, pinned_flags, preflight
from ..lifecycle.kinds import resources
from . import restore_flags
from .dialogue import confirm
from .stack import Stack


@dataclass(frozen=True)
class Restore:
    stack: Stack
    backup: Backup
    # The stack has no cluster, and must adopt the restored one.
    adopts: bool

    @classmethod
    def of(cls, stack: Stack, backup: Backup, from_cluster: str | None) -> Self:
        theirs, keyring, settings = backup.header.cluster, stack.identity.keyring, stack.settings
        blank = not (stack.known or settings.adopt)
        if from_cluster is not None and from_cluster.strip().lower() != theirs:
            raise Refusal([f"--from-cluster: is {from_cluster}, but {backup.path} is a backup of cluster {theirs}."])
        if theirs != keyring.cluster:
            if from_cluster is None:
                ours = "has no cluster" if blank else f"is cluster {keyring.cluster}"
                found = f"{backup.path}: is a backup of cluster {theirs}, and the stack {stack.name} {ours}."
                raise Refusal([f"{found} If that is meant, add: --from-cluster {theirs}"])
            if blank:
                keyring, settings = Keyring(cluster=theirs), settings.model_copy(update={"adopt": theirs})
        keyring = keyring.union(restore.brought(backup.header, keyring.cluster))
        identity = stack.identity.model_copy(update={"keyring": keyring})
        adopts = settings is not stack.settings
        # A host that only has clients is left for `pulumi up`.
        settings = settings.only(host for host in settings.hosts if host.roles != ("client",))
        return cls(replace(stack, settings=settings, identity=identity), backup, adopts)

    async def run(self, site: Site, yes: bool) -> str:
        await self._ours(site)
        site = await restore_flags.fitted(site, self.backup, self.stack.state.settings(graph.CLAIM))
        view = await self._guard(site)
        for warning in restore.warnings(view, self.backup.header):
            site.voice.warn(warning)
        for host in view.settings.hosts:
            if not view.sees(host):
                site.voice.warn(f"{label(host)}: can't be reached, and is left for the next pulumi up.")
        await confirm(self.stack, str(view.endpoint), self._action(view), yes)
        await site.lock(view)
        # What was seen before the lock was held may have been another run's work in progress.
        wanted = restore.founding(await self._guard(site), self.backup)
        await _apply(site, graph.CLAIM, graph.SERVERS)
        await converge(site, lambda: self._stage(site, wanted))
        # The masters get the backup's keys before the record names them, and then the record's effects.
        await _apply(site, graph.HOST_CERTIFICATES)
        await converge(site, lambda: self._intend(site, wanted))
        await _apply(site, graph.HOST_CERTIFICATES, graph.QUORUM)
        await converge(site, lambda: space.inherited_alarms(site))
        await _apply(site, graph.MEMBER, graph.MASTER, graph.OBJECTS, graph.BALANCER)
        if failures := await _restart_kubelets(site):
            raise SlipwayError(
                "\n".join(["The control plane is back, but not every worker:", *failures, self._outcome()])
            )
        return self._outcome()

    async def _ours(self, site: Site) -> View:
        """A view with a record, of hosts that are this cluster's or blank."""
        if (await site.view()).stored is None:
            site.run.saved = restore.first_record(await site.view(), self.backup.header)
        view = await site.view()
        if found := ownership.findings(_without_absent_others(view), known=False):
            raise Refusal(found)
        return view

    async def _guard(self, site: Site) -> View:
        view = await self._ours(site)
        found = [
            *preflight.findings(replace(view, settings=view.settings.model_copy(update={"clients": ()}))),
            *await firewall.findings(site, view),
            *restore.findings(view, self.backup),
            *await pinned_flags.restore_findings(view, self.backup),
        ]
        if not found:
            await together(staging.tool(site, view, host) for host in view.settings.with_role("etcd"))
            refusals = await together(map(guard.refusal_of, resources(site, graph.SERVERS, graph.BALANCER).values()))
            found = [finding for findings in refusals for finding in findings]
        if found:
            raise Refusal(dict.fromkeys(found))
        return view

    async def _stage(self, site: Site, wanted: Founding) -> list[Step]:
        hosts = site.settings.with_role("etcd")
        await together(map(site.facts, hosts))
        view = await site.view(*hosts)
        return side_by_side(await together(staging.plan(site, view, host, self.backup, wanted) for host in hosts))

    async def _intend(self, site: Site, wanted: Founding) -> list[Step]:
        record, then = (await site.view()).record, self.backup.header.record
        stances = {
            **record.stances,
            "encryption": restore.reading(record.stances["encryption"], then.stances["encryption"]),
        }
        return [] if record.founding == wanted else [founding.intend(wanted, stances=stances, network=then.network)]

    def _action(self, view: View) -> str:
        names = ", ".join(host.name for host in view.settings.with_role("etcd"))
        return (
            f"stop the control plane, and replace etcd's data on {names} with the backup of {self._time}. "
            "What was written since is lost to the cluster; the old data is moved aside"
        )

    def _outcome(self) -> str:
        done, up = f"Restored the backup of {self._time}.", self.stack.command("pulumi up")
        if self.adopts:
            line = f"slipway:adopt: {self.backup.header.cluster}"
            return f"{done} Add this line to the stack file, and run {up}\n  {line}"
        return f"{done} To bring the rest in line with it, run: {up}"

    @property
    def _time(self) -> str:
        return f"{self.backup.header.created:%Y-%m-%d %H:%M:%S} UTC"


def _without_absent_others(view: View) -> View:
    """A worker or a balancer that can't be reached does not hold a restore up."""
    hosts = (host for host in view.settings.hosts if view.sees(host) or layout.is_control_plane(host))
    return replace(view, settings=view.settings.only(hosts))


async def _restart_kubelets(site: Site) -> list[str]:
    """They have seen what etcd no longer holds. A failure here must not be taken for a reason to restore again."""
    try:
        await _apply(site, graph.WORKERS)
    except SlipwayError as error:
        return [str(error)]
    return site.run.unfinished


async def _apply(site: Site, *tokens: str) -> None:
    for token in tokens:
        await together(resource.apply() for resource in resources(site, token).values())
