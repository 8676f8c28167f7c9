"""The program's side of the graph: components only declare resources."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pulumi

from ..config import Settings
from . import graph


@dataclass
class Blueprint:
    """What the components of one cluster share. `settings` gives the resources; `document` is what they receive."""

    name: str
    settings: Settings
    document: pulumi.Input[str]
    declared: dict[str, list["Declared"]] = field(default_factory=dict)

    def declare(self, token: str, parent: pulumi.Resource, outputs: Sequence[str] = ()) -> list["Declared"]:
        self.declared[token] = [Declared(self, node, parent, outputs) for node in graph.nodes(token, self.settings)]
        return self.declared[token]

    def waited_for(self, token: str) -> list["Declared"]:
        return [resource for earlier in graph.AFTER[token] for resource in self.declared[earlier]]


class Declared(pulumi.CustomResource):
    def __init__(self, blueprint: Blueprint, node: graph.Node, parent: pulumi.Resource, outputs: Sequence[str]) -> None:
        keys = {"keys": blueprint.declared[graph.KEYRING][0]["keys"]} if node.token != graph.KEYRING else {}
        inputs = {"settings": pulumi.Output.secret(blueprint.document), "host": node.host, **keys}
        # Destroy begins with the last resource, so protecting that one stops it before anything is deleted.
        protect = blueprint.settings.protect and node.token in (graph.KEYRING, graph.CLAIM, graph.ENDPOINT)
        # A host's resource is never protected, not even by a parent: it must be free to leave the list.
        options = pulumi.ResourceOptions(
            parent=parent, depends_on=blueprint.waited_for(node.token), protect=False if node.host else protect or None
        )
        name = f"{blueprint.name}-{node.host}" if node.host else blueprint.name
        super().__init__(node.token, name, {**dict.fromkeys(outputs), **inputs}, options)

    def __getitem__(self, name: str) -> pulumi.Output:  # type: ignore[type-arg]
        output: pulumi.Output = getattr(self, name)  # type: ignore[type-arg]
        return output


class Component(pulumi.ComponentResource):
    """A slice of a cluster. Its resources are declared when the graph reaches them."""

    TOKEN: str
    RESOURCES: tuple[str, ...]

    def __init__(self, name: str, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(self.TOKEN, name, None, opts)
        self.register_outputs({})
