"""Limits on the size and depth of a YAML file, which count what its aliases expand to."""

from dataclasses import dataclass

import yaml

MAX_DEPTH = 32
MAX_VALUES = 200_000
# A long text counts as one value for each this many characters.
_CHARACTERS = 256


@dataclass
class _Node:
    anchor: str | None
    size: int = 1
    # How many levels lie under this node.
    height: int = 0


def check_limits(data: bytes) -> None:
    """Checks a YAML file against the limits, without building a value or recursing.

    Raises a ValueError that names the line, or a YAMLError.
    """
    anchors: dict[str | None, _Node] = {}
    parents: list[_Node] = []
    total = 0
    for event in yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionEndEvent):
            node = parents.pop()
        elif isinstance(event, yaml.NodeEvent):
            node = _node(event, anchors)
            total += node.size
            if total > MAX_VALUES:
                raise at_line(event, f"more than {MAX_VALUES:,} values, with aliases expanded")
            if len(parents) + node.height > MAX_DEPTH:
                raise at_line(event, f"nested more than {MAX_DEPTH} levels deep, with aliases expanded")
            if isinstance(event, yaml.CollectionStartEvent):
                parents.append(node)
                continue
        else:
            continue
        if node.anchor:
            anchors[node.anchor] = node
        if parents:
            parents[-1].size += node.size
            parents[-1].height = max(parents[-1].height, node.height + 1)


def _node(event: yaml.NodeEvent, anchors: dict[str | None, _Node]) -> _Node:
    if not isinstance(event, yaml.AliasEvent):
        length = len(event.value) if isinstance(event, yaml.ScalarEvent) else 0
        # Forget the anchor until the node ends: an alias of it from inside would expand for ever.
        anchors.pop(event.anchor, None)
        return _Node(event.anchor, 1 + length // _CHARACTERS)
    if event.anchor not in anchors:
        raise at_line(event, "an alias (*) has no anchor before it; put text that starts with * in quotes")
    return anchors[event.anchor]


def at_line(event: yaml.Event, problem: str) -> ValueError:
    return ValueError(f"line {event.start_mark.line + 1 if event.start_mark else 1}: {problem}")
