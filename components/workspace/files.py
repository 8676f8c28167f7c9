"""Reads and writes a project's own files."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from ..errors import SlipwayError

# Far more than a stack file has, and far less than Python's stack or a walk through the result can take.
_DEEPEST = 100
_MOST_VALUES = 1_000_000
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path) -> dict[str, Any]:
    """A file's top-level keys, with every scalar as text. A missing file has none."""
    if not path.exists():
        return {}
    try:
        data = path.read_bytes()
        _check_size(path, data)
        document = yaml.load(data, _LOADER)
    except OSError as error:
        raise SlipwayError(f"{path} can't be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f"{path}: line {mark.line + 1}" if mark else str(path)
        raise SlipwayError(f"{where}: is not valid YAML. For the details, run: slipway check {path}") from None
    return document if isinstance(document, dict) else {}


def _check_size(path: Path, data: bytes) -> None:
    """Measures a document as it is with its aliases expanded, without building it."""
    anchors: dict[str | None, tuple[int, int]] = {}
    # For each list or mapping that is open: its anchor, the values before it, and the deepest level within it.
    opened: list[tuple[str | None, int, int]] = []
    count = 0
    for event in yaml.parse(data, _LOADER):
        size, height = 0, 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count, 0))
            size = 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, deepest = opened.pop()
            height = deepest - len(opened)
            anchors[anchor] = count - before, height
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchors.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.ScalarEvent):
            size = 1
        count, depth = count + size, len(opened) + height
        if opened:
            opened[-1] = (*opened[-1][:2], max(opened[-1][2], depth))
        if depth > _DEEPEST or count > _MOST_VALUES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            found = f"is nested more than {_DEEPEST} deep" if depth > _DEEPEST else f"has over {_MOST_VALUES:,} values"
            raise SlipwayError(f"{path}: line {line}: {found}, with aliases expanded. Make it simpler.")


def salt_of(stack_file: Path) -> str | None:
    """The salt of a stack's passphrase. A recovery needs it even from a file that is not valid YAML."""
    try:
        salt = read_yaml(stack_file).get("encryptionsalt")
    except SlipwayError:
        data = stack_file.read_bytes() if stack_file.is_file() and os.access(stack_file, os.R_OK) else b""
        found = re.search(rb"(?m)^encryptionsalt: *[\"']?([\w:+/=]+)", data)
        return found[1].decode() if found else None
    return salt if isinstance(salt, str) and salt else None


def write_private(path: Path, content: bytes) -> None:
    """Replaces a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def link(path: Path, target: Path) -> None:
    """Makes `path` a symbolic link to `target`, in one step."""
    if path.is_symlink() and path.readlink() == target:
        return
    draft = path.with_name(f".{path.name}.link")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(path)
