"""The program's side of the graph: components only declare resources."""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pulumi

from ..config import Settings, arguments, warnings
from ..config.draft import Draft, Gap
from ..errors import SlipwayError
from . import graph
from .outputs import OUTPUTS

# Destroy begins with the last resource, so protecting that one stops it before anything is deleted.
_PROTECTED = (graph.KEYRING, graph.CLAIM, graph.ENDPOINT)


class Blueprint:
    """What the components of one cluster share.

    `outline` says which resources there are, and is known at once. `settings` is what they receive, and waits for
    every Output among the arguments.
    """

    def __init__(
        self, component: pulumi.Resource, given: Mapping[str, object] | Settings, opts: pulumi.ResourceOptions | None
    ) -> None:
        self._component, self.opts = component, opts or pulumi.ResourceOptions()
        self.declared: dict[str, list[Declared]] = {}
        self._given = _with_outputs(given)
        self._known: Settings | Draft
        if _is_pending(self._given):
            with _explained(component):
                self._known = arguments.drafted(self._given, Path.cwd(), _is_pending)
            self.outline = arguments.outline(self._known)
            self.settings = pulumi.Output.from_input(self._given).apply(self._resolved)
        else:
            self._known = self.outline = self._resolved(given)
            self.settings = pulumi.Output.from_input(self.outline)
        self.document: pulumi.Output[str] = pulumi.Output.secret(self.settings.apply(Settings.to_json))

    def _resolved(self, given: Mapping[str, object] | Settings) -> Settings:
        with _explained(self._component):
            settings = given if isinstance(given, Settings) else arguments.resolved(given, Path.cwd())
        for warning in warnings(settings):
            pulumi.log.warn(warning)
        return settings

    def declare(
        self, token: str, name: str, parent: pulumi.Resource, after: Sequence[pulumi.Resource] = (), **inputs: object
    ) -> None:
        """The resources of this kind, and first those that they wait for, unless another component has them."""
        if token in self.declared:
            raise pulumi.RunError(f"{name}: this cluster has such a component already; make one of each kind.")
        depends_on = [*self.declare_before(token, name, parent), *after]
        inputs["settings"] = self.document
        if token != graph.KEYRING:
            inputs["keys"] = self.output(graph.KEYRING, "keys")
        self.declared[token] = [
            Declared(node, name, inputs, self._options(token, parent, depends_on))
            for node in graph.nodes(token, self.outline)
        ]

    def declare_before(self, token: str, name: str, parent: pulumi.Resource) -> list[pulumi.Resource]:
        """What the resources of this kind wait for. A kind with no resources passes on what it would wait for."""
        found: list[pulumi.Resource] = []
        for earlier in graph.AFTER[token]:
            if earlier not in self.declared:
                self.declare(earlier, name, parent)
            found += self.declared[earlier] or self.declare_before(earlier, name, parent)
        return found

    def output(self, token: str, name: str) -> pulumi.Output[Any]:
        output: pulumi.Output[Any] = getattr(self.declared[token][0], name)
        return output

    def own_value(self, section: str, name: str, key: str) -> pulumi.Output[Any]:
        """One value of the host or hook of this name, which waits for no other argument. It may be as it was given."""
        index, part = next((i, part) for i, part in enumerate(getattr(self._known, section)) if part.name == name)
        try:
            return pulumi.Output.from_input(getattr(part, key))
        except Gap:
            return pulumi.Output.from_input(self._given[section][index][key])

    def _options(
        self, token: str, parent: pulumi.Resource, depends_on: Sequence[pulumi.Resource]
    ) -> pulumi.ResourceOptions:
        # The others are never protected, not even by a parent: a host must be free to leave the list.
        options = pulumi.ResourceOptions(parent=parent, depends_on=depends_on, protect=False)
        if token in _PROTECTED:
            options.protect = (self.outline.protect or None) if self.opts.protect is None else self.opts.protect
        # Older engines don't hand these down, and the Claim's Delete is the teardown.
        options.retain_on_delete, options.deleted_with = self.opts.retain_on_delete, self.opts.deleted_with
        return options


class Declared(pulumi.CustomResource):
    def __init__(self, node: graph.Node, name: str, inputs: Mapping[str, object], opts: pulumi.ResourceOptions) -> None:
        properties = {**dict.fromkeys(OUTPUTS.get(node.token, ())), "host": node.host, **inputs}
        with no_call_stack():
            super().__init__(node.token, f"{name}-{node.host}" if node.host else name, properties, opts)


@contextmanager
def no_call_stack() -> Iterator[None]:
    """The SDK notes who declared a resource, and newer engines print those twenty frames under each of its errors."""
    limit = getattr(sys, "tracebacklimit", None)
    sys.tracebacklimit = 1
    try:
        yield
    finally:
        sys.tracebacklimit = limit


def _with_outputs(value: Any) -> Any:
    """A copy in which all that is pending is an Output, which unlike a coroutine can be read twice."""
    if isinstance(value, Mapping):
        return {key: _with_outputs(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_outputs, value))
    return pulumi.Output.from_input(value) if inspect.isawaitable(value) else value


def _is_pending(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(map(_is_pending, value.values()))
    return any(map(_is_pending, value)) if isinstance(value, list) else isinstance(value, pulumi.Output)


@contextmanager
def _explained(component: pulumi.Resource) -> Iterator[None]:
    """Pulumi shows a RunError without a traceback."""
    try:
        yield
    except SlipwayError as error:
        raise pulumi.RunError(f"The arguments of {component.pulumi_resource_name}:\n{error}") from None
