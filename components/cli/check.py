"""`slipway check`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer


def check(file: Annotated[Path, typer.Argument(help="A stack file, such as stacks/Pulumi.local.yaml.")]) -> None:
    """Validate a stack file, touching no host, and print the resolved settings as JSON, secrets masked."""
    from ..config import masking, stackfile  # Imported late, so that other commands start quickly.

    reading = stackfile.inspect(file)
    for warning in reading.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(json.dumps(masking.masked(reading.settings), indent=2))
