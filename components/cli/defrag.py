"""`slipway defrag`."""

from typing import TYPE_CHECKING

from .options import StackName, Yes

if TYPE_CHECKING:
    from ..core.site import Site

_ACTION = "drop etcd's history, and defragment its members in turn. Each pauses while it is at it"


def defrag(stack: StackName = None, yes: Yes = False) -> None:
    """Mend a full etcd: compact it, defragment the members in turn, and clear the alarm."""
    from ..backup import space
    from ..core import steps
    from ..etcd.observe import ask
    from ..host.host import label
    from .session import take_charge, work
    from .stack import open_stack

    opened = open_stack(stack, looking=True)

    async def mend(site: "Site") -> None:
        view = await take_charge(opened, site, _ACTION, yes)
        cluster = await ask(site, view)
        plan = space.plan(view, cluster)
        for host in view.enrolled("etcd"):
            if cluster.member(host) and not cluster.is_up(host.address):
                site.voice.warn(f"{label(host)}: its member is down, and is left out. Run this again once it is back.")
        await steps.perform(site, plan)

    work(opened, "defrag", mend)
    print("etcd is compacted and defragmented.")
