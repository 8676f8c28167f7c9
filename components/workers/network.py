"""The default pod network: the CNI's bridge on each worker, and a route to each node's range of pods."""

import ipaddress
import json
import re
from collections.abc import Iterable

from ..config import HostSettings, Settings
from ..core import placing
from ..core.daemons import Daemon
from ..core.site import Site
from ..core.steps import Step
from ..host.files import File
from ..host.host import lines
from ..host.services import Service
from . import paths
from .machine import Machine
from .nodes import Node

BRIDGE = "cni0"
# Under /run, so that a reboot frees the addresses of the pods that it ended.
LEASES = "/run/slipway/pod-addresses"
# Tells our routes from all others.
_PROTOCOL = 83
_MARK = "-m comment --comment slipway"


def is_ours(settings: Settings) -> bool:
    return settings.network.plugin == "bridge"


def routers(settings: Settings) -> list[HostSettings]:
    """Masters too: the API server calls webhooks and aggregated APIs in pods."""
    hosts = settings.with_role("worker", "master") if is_ours(settings) and settings.with_role("worker") else ()
    return [host for host in hosts if host.root is None]


def is_near(machine: Machine, address: str) -> bool:
    return address == machine.host.address or machine.facts.system.interface_for(address) is not None


def iptables(address: str) -> str:
    return "ip6tables -w" if ":" in address else "iptables -w"


def cni_config(pod_range: str, mtu: int) -> str:
    addresses = {"type": "host-local", "dataDir": LEASES, "ranges": [[{"subnet": pod_range}]]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "mtu": mtu, "ipam": addresses}
    bridge |= dict.fromkeys(("isDefaultGateway", "forceAddress", "hairpinMode"), True)
    plugins = [bridge, {"type": "portmap", "capabilities": {"portMappings": True}}]
    return json.dumps({"cniVersion": "1.0.0", "name": "slipway", "plugins": plugins}, indent=2) + "\n"


def earlier_range(settings: Settings, machine: Machine) -> str | None:
    """The range that its pods have, for when its Node is gone."""
    found = re.search(rb'"subnet": "([^"]+)"', machine.facts.files.content(paths.CNI_CONFIG) or b"")
    try:
        held = ipaddress.ip_network(found[1].decode() if found else "")
    except ValueError:
        return None
    return str(held) if held.network_address in ipaddress.ip_network(settings.network.pods) else None


def routes(nodes: Iterable[Node], own_address: str) -> dict[str, str]:
    """Next hops by range. A Node's address is the word of its kubelet, and goes into a script."""
    found = {}
    for node in nodes:
        try:
            target, hop = ipaddress.ip_network(node.pod_range or ""), ipaddress.ip_address(node.address or "")
        except ValueError:
            continue
        if target.version == hop.version and str(hop) != own_address and "%" not in str(hop):
            found[str(target)] = str(hop)
    return dict(sorted(found.items()))


def routing(settings: Settings, address: str, hops: dict[str, str], runs_pods: bool) -> str:
    """A script that may be repeated."""
    ip, tables = _ip(address), iptables(address)
    return lines(
        f"{ip} route show proto {_PROTOCOL} | while read -r range _; do",
        f"""  case " {" ".join(hops)} " in *" $range "*) ;; *) {ip} route delete "$range" proto {_PROTOCOL};; esac""",
        "done",
        f"{ip} -force -batch - <<END",
        *(f"route replace {target} via {hop} proto {_PROTOCOL}" for target, hop in hops.items()),
        "END",
        *(
            f"{tables} -t {table} -C {rule} 2>/dev/null || {tables} -t {table} -A {rule}"
            for table, rule in (_rules(settings) if runs_pods else ())
        ),
    )


def unrouting(settings: Settings, address: str) -> str:
    removals = (f"{iptables(address)} -t {table} -D {rule} 2>/dev/null || :" for table, rule in _rules(settings))
    return lines(f"{_ip(address)} route flush proto {_PROTOCOL}", removals)


def _ip(address: str) -> str:
    return "ip -6" if ":" in address else "ip -4"


def _rules(settings: Settings) -> list[tuple[str, str]]:
    """Pods keep their addresses among themselves. Docker makes the forwarding chain drop all that it does not know."""
    pods = settings.network.pods
    return [
        ("filter", f"FORWARD -s {pods} {_MARK} -j ACCEPT"),
        ("filter", f"FORWARD -d {pods} {_MARK} -j ACCEPT"),
        ("nat", f"POSTROUTING -s {pods} ! -d {pods} {_MARK} -j MASQUERADE"),
    ]


def plan(settings: Settings, machine: Machine, nodes: Iterable[Node]) -> list[Step]:
    host, facts, nodes = machine.host, machine.facts, list(nodes)
    runs_pods = "worker" in host.roles
    hops = {target: hop for target, hop in routes(nodes, host.address).items() if is_near(machine, hop)}
    # Again and again, since a link that goes down, or a network manager that restarts, takes routes with it.
    loop = lines("while :; do", routing(settings, host.address, hops, runs_pods), "sleep 15", "done", "").encode()
    own = [File(paths.ROUTES_SCRIPT, loop)]
    service = Service(paths.ROUTES, "", ("/bin/sh", paths.ROUTES_SCRIPT), watches=(paths.ROUTES_SCRIPT,))

    async def obstacle(site: Site) -> str | None:
        table, rule = _rules(settings)[-1]
        check = f"{iptables(host.address)} -t {table} -C {rule} 2>/dev/null || echo unmasked" if runs_pods else ""
        said = (await site.host(host).run(lines(f"{_ip(host.address)} route show proto {_PROTOCOL}", check))).decode()
        missing = (f"there is no route to {target}" for target in hops if target not in said.split())
        return next(missing, "its firewall rules are not in place" if "unmasked" in said else None)

    daemon = Daemon(host, facts, service, obstacle, {paths.ROUTES_SCRIPT: loop}, own, 45)
    wanted = [*own, *_cni_file(machine, nodes)] if runs_pods else own
    pruned = [] if runs_pods else placing.prune(host, facts, paths.ROUTES, [paths.ROUTES_SCRIPT], keep=False)
    return [*placing.write(host, facts, wanted, paths.ROUTES), *pruned, *daemon.plan()]


def _cni_file(machine: Machine, nodes: Iterable[Node]) -> list[File]:
    """None in a preview, before its Node has a range."""
    host = machine.host
    mtu = machine.setting(f"/sys/class/net/{machine.facts.system.interface_for(host.address)}/mtu")
    ranges = [node.pod_range for node in nodes if node.name == host.name and node.pod_range]
    return [File(paths.CNI_CONFIG, cni_config(own, int(mtu or 1500)).encode(), 0o644) for own in ranges]
