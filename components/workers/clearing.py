"""Steps that take a worker's services, pods and files off a host.

They go by the ledger alone. A service's files are forgotten last, so a removal that was cut off is repeated.
"""

from ..config import HostSettings, Settings
from ..core import layout, placing
from ..core.facts import Facts
from ..core.ready import ready_path
from ..core.steps import Step, script
from ..host import files
from ..host.host import lines
from ..host.services import manager
from ..host.services.model import STARTED
from . import network, paths, programs
from .machine import Machine

_END_PODS = f"""
systemctl kill --signal=KILL kubepods.slice 2>/dev/null || :
for id in $(timeout 20 {paths.CTR} containers list --quiet 2>/dev/null); do
  {paths.CTR} tasks delete --force "$id" >/dev/null 2>&1 || :
  {paths.CTR} containers delete "$id" >/dev/null 2>&1 || :
done
systemctl stop kubepods.slice 2>/dev/null || :
"""
# A volume that is still mounted would be deleted with the pod's folder.
_UNMOUNT = f"""
while read -r _ path _; do
  case $path in {paths.KUBELET_HOME}/*|/run/netns/cni-*) printf '%b\\n' "$path";; esac
done </proc/self/mounts | tac | while read -r path; do umount --lazy "$path" || :; done
if grep -q ' {paths.KUBELET_HOME}/' /proc/self/mounts; then echo 'a volume of a pod is still mounted' >&2; exit 1; fi
"""
_KUBELETS_OWN = " ".join(
    [
        *(paths.BOOTSTRAP_KUBECONFIG, paths.KUBELET_KUBECONFIG, network.LEASES, "/run/netns/cni-*"),
        *(f"{paths.KUBELET_HOME}/{name}" for name in ("pki", "pods", "*_state")),
    ]
)


def holds_worker(facts: Facts) -> bool:
    return bool((set(paths.GROUPS) - {paths.ROUTES}) & set(facts.files.owned.values()))


def worker(settings: Settings, host: HostSettings, facts: Facts) -> list[Step]:
    """containerd's images stay, and so does all that pods wrote to the host's own folders."""
    machine = Machine(host, facts)
    pods = lines(_END_PODS, _UNMOUNT, f"rm -rf --one-file-system {_KUBELETS_OWN}", _without_bridge(settings))
    # The distribution's unit, which ours stood in for, may serve Docker.
    packaged = (
        "if systemctl cat containerd.service >/dev/null 2>&1; then systemctl -q enable --now containerd.service; fi"
    )
    return [
        *_service(machine, paths.KUBELET, pods, " and end its pods"),
        *proxy(machine),
        *_service(
            machine,
            paths.CONTAINERD,
            lines(f"rm -f {paths.CONTAINERD_UNIT_EXTRAS}", manager(host).redefined(), packaged),
        ),
        *(step for group in (paths.KERNEL, paths.IMAGES) for step in placing.prune(host, facts, group, (), keep=False)),
        *programs.remove(machine, keep=set()),
    ]


def proxy(machine: Machine) -> list[Step]:
    cleanup = (
        f'for p in {layout.SERVERS}/{paths.PROXY}-*/bin/{paths.PROXY}; do "$p" --cleanup >/dev/null 2>&1 || :; done'
    )
    return _service(machine, paths.PROXY, cleanup, " and its rules")


def routes(settings: Settings, host: HostSettings, facts: Facts) -> list[Step]:
    return _service(Machine(host, facts), paths.ROUTES, network.unrouting(settings, host.address), " and its routes")


def everything(settings: Settings, host: HostSettings, facts: Facts) -> list[Step]:
    return [*worker(settings, host, facts), *routes(settings, host, facts)]


def _without_bridge(settings: Settings) -> str:
    return f"ip link delete {network.BRIDGE} 2>/dev/null || :" if network.is_ours(settings) else ""


def _service(machine: Machine, name: str, then: str, what_else: str = "") -> list[Step]:
    if not machine.facts.files.holds(name):
        return []
    host, listing, services = machine.host, machine.facts.files, manager(machine.host)
    owned = [path for path, group in listing.owned.items() if group == name]
    commands = lines(
        services.stop(name),
        # With the note of how it started, or the distribution's containerd would later pass for ours.
        f"rm -f {services.definition_path(name)} {ready_path(name)} {STARTED}/{name}.*",
        services.redefined(),
        then,
        files.remove(host, owned, listing, keep=False),
    )
    return [script(f"remove {name}", host, f"remove the service {name}{what_else}", commands)]
