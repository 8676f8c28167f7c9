"""`pulumi-resource-slipway`, the provider plugin."""

import asyncio
import json
import os
import sys


def schema() -> str:
    from .core import graph

    text = {"type": "string", "secret": True}
    inputs = {
        "settings": {**text, "description": "The cluster's resolved settings, as JSON."},
        "keys": {**text, "description": "The Keyring's output."},
        "host": {"type": "string", "description": "The name of the host that the resource is about."},
    }
    resources = {token: {"inputProperties": inputs, "requiredInputs": ["settings"]} for token in graph.AFTER}
    return json.dumps({"name": "slipway", "description": "The parts of a Slipway cluster.", "resources": resources})


def main() -> None:
    addresses = [argument for argument in sys.argv[1:] if ":" in argument and not argument.startswith("-")]
    if not addresses:
        sys.exit("This is a Pulumi plugin, which the engine starts. See: slipway --help")
    # Children only ever exec, so gRPC need not prepare for them, nor say that it did.
    os.environ |= {"GRPC_ENABLE_FORK_SUPPORT": "0", "GRPC_VERBOSITY": "NONE"}
    from .lifecycle.handler import Handler
    from .provider.serve import serve

    async def run() -> None:
        await serve(addresses[-1], Handler(), schema())

    asyncio.run(run())
