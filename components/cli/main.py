"""The `slipway` command. Each command imports its work when it runs, so that the others need not wait for it."""

import sys
from typing import Annotated

import typer

from ..errors import SlipwayError
from .backup import backup
from .check import check
from .defrag import defrag
from .gather import gather
from .inventory import import_inventory
from .join import join_command, join_network
from .kubeconfig import kubeconfig
from .maintenance import maintenance
from .new import installed_version, new
from .restore import restore
from .resume import resume
from .status import status

app = typer.Typer(
    help="Highly available Kubernetes on your own Linux hosts. `pulumi up` installs it; these commands do the rest.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (check, new, status, gather, resume, backup, restore, defrag, kubeconfig, join_command, join_network):
    app.command()(command)
app.command("import")(import_inventory)
app.add_typer(maintenance, name="maintenance")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"slipway {installed_version()}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", help="Print Slipway's version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except SlipwayError as error:
        sys.exit(str(error))
