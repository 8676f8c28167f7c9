"""What the examples in the docs import, for a folder that also holds the `args.json` of a test's stack."""

import json
from pathlib import Path

import pulumi
from pulumi import dynamic
from pulumi_slipway import ClusterArgs

arguments: ClusterArgs = json.loads(Path("args.json").read_text())


class _Cloud(dynamic.ResourceProvider):
    """Notes which services run whenever it makes or deletes something."""

    def _note(self, event):
        with Path("events").open("a") as events:
            print(event, *sorted(file.stem for file in Path("hosts").glob("*/run/slipway/*.pid")), file=events)

    def create(self, props):
        self._note(f"create {props['name']}:")
        return dynamic.CreateResult(props["name"], {**props, "address": props.get("gets")})

    def delete(self, _id, _props):
        self._note(f"delete {_id}:")


class Machine(dynamic.Resource):
    """Its address is unknown until it is made."""

    address: pulumi.Output[str]

    def __init__(self, name: str) -> None:
        gets = next(host["address"] for host in arguments["hosts"] if host["name"] == name)
        super().__init__(_Cloud(), name, {"name": name, "gets": gets, "address": None})


class Monitor(dynamic.Resource):
    def __init__(self, name: str, urls: pulumi.Input[list[str]]) -> None:
        super().__init__(_Cloud(), name, {"name": name, "urls": urls})
