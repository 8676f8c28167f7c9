"""Steps that take off a host whatever it should no longer have: for a lost role, a departure or the teardown."""

from collections.abc import Collection, Mapping

from ..backup import schedule
from ..balancer import balancer
from ..binaries import clients, servers
from ..certificates import placement
from ..config import HostSettings, Role
from ..core import daemons, layout, placing
from ..core.ready import ready_path
from ..core.steps import Step, script
from ..core.view import View
from ..etcd import data
from ..host.files import ASIDE
from ..host.host import lines, quoted
from ..host.services import manager
from .ownership import owns_data


def stop(view: View, host: HostSettings, role: Role, staying: Collection[str] = ()) -> list[Step]:
    facts, services = view.facts(host), manager(host)
    steps = []
    for name in layout.SERVICES[role]:
        left = [path for path in (services.definition_path(name), ready_path(name)) if facts.has(path)]
        if name not in staying:
            steps += daemons.stop(host, facts, name)
            commands = lines(services.stop(name), f"rm -f {quoted(host, *left)}", services.redefined())
            steps += [script("remove service", host, f"remove the service {name}", commands)] if left else []
    return steps


def etcd_data(view: View, host: HostSettings, why: str) -> list[Step]:
    facts = view.facts(host)
    return data.move_aside(host, facts, why) if owns_data(view, host) else []


def wanted_paths(view: View, host: HostSettings, binaries: Collection[str]) -> dict[str, Collection[str]]:
    """By ledger group, for a listed host."""
    settings = view.settings
    return {
        placement.GROUP: [file.path for file in placement.placement(view, host).files],
        servers.GROUP: binaries,
        clients.GROUP: clients.paths(settings, host),
        balancer.GROUP: balancer.paths(settings, host),
        placing.OPERATOR: [file.path for file in placing.operator_files(settings, host)],
    }


def files(view: View, host: HostSettings, wanted: Mapping[str, Collection[str]], last_keys: bool) -> list[Step]:
    """The cluster's keys are deleted from a host that leaves, and kept when theirs may be the last copy."""
    facts = view.facts(host)
    kept = {placement.GROUP: last_keys, placing.OPERATOR: True}
    groups = (servers.GROUP, clients.GROUP, balancer.GROUP, placing.OPERATOR, placement.GROUP)
    steps = [
        s for group in groups for s in placing.prune(host, facts, group, wanted.get(group, ()), kept.get(group, False))
    ]
    pruned = {path for path, group in facts.files.owned.items() if group == servers.GROUP}
    staying = set(facts.files.under(layout.SERVERS)) - (pruned - set(wanted.get(servers.GROUP, ())))
    builds = {path.rpartition("/bin/")[0] for path in staying if "/bin/" in path}
    hollow = [path for path in facts.files.under(layout.SERVERS) if path.count("/") == 3 and path not in builds]
    if hollow:
        commands = f"rm -rf {quoted(host, *hollow)}"
        steps.append(script("remove folders", host, f"remove the emptied folders in {layout.SERVERS}", commands))
    return steps


def backups(view: View, host: HostSettings, last_keys: bool) -> list[Step]:
    facts = view.facts(host)
    return [*schedule.remove(host, facts), *([] if last_keys else schedule.strip_keys(host, facts))]


def unmark(host: HostSettings) -> Step:
    paths = (layout.RECORD, layout.OWN_DISK, layout.BOOTSTRAP, layout.MARKER)
    commands = f"rm -f {quoted(host, *paths)}; sync {quoted(host, layout.STATE)}"
    return script("unmark host", host, f"release the host; what was moved aside stays in {ASIDE}", commands)


def leftovers(view: View, host: HostSettings, staged: bool) -> list[Step]:
    """A script removes its own temporary files, unless the power fails. The lock is held, so none is in use."""
    facts = view.facts(host)
    left = [*facts.files.temporary, *([layout.DATA_STAGED] if staged and facts.has(layout.DATA_STAGED) else [])]
    text = "\n".join(f"remove {path} (left by an interrupted run)" for path in left)
    return [script("remove leftovers", host, text, f"rm -rf -- {quoted(host, *left)}")] if left else []
