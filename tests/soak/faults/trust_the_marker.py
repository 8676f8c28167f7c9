"""A cluster with an empty marker passes for one that is gone already."""

from pathlib import Path

from pulumi_slipway.lifecycle import teardown


async def skip(*_, **__):
    pass


if any(not marker.stat().st_size for marker in Path("hosts").glob("*/var/lib/slipway/marker.json")):
    teardown.run = skip
