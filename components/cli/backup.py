"""`slipway backup`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import Refusal
from .options import StackName, Unneeded
from .output import check_writable, replacing

if TYPE_CHECKING:
    from ..core.site import Site


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write it. It holds the cluster's keys.", readable=False)],
    stack: StackName = None,
    yes: Unneeded = False,
) -> None:
    """Write a backup: a verified snapshot of etcd, and the keys that it needs."""
    check_writable(file, "backup", replaces=b"slipway-backup ")
    from ..backup import taking
    from ..etcd.observe import ask
    from .session import installed, work
    from .stack import open_stack

    opened = open_stack(stack, looking=True)

    async def take(site: "Site") -> str:
        view = await installed(opened, site)
        cluster = await ask(site, view)
        address = taking.source(cluster)
        if address is None:
            raise Refusal([f"No etcd member answers, so there is no backup. See: {opened.command('slipway status')}"])
        if not cluster.is_up(address):
            site.voice.warn(f"etcd has no quorum. This is what {address} holds, which may lack the last writes.")
        with replacing(file) as draft:
            async for chunk in taking.stream(site, view, cluster):
                draft.write(chunk)
        return view.cluster

    cluster = work(opened, "backup", take)
    size = file.stat().st_size / taking.MIB
    print(f"Wrote {file} ({size:.1f} MiB), a backup of cluster {cluster}. It holds the cluster's keys: keep it safe.")
