"""Reads and writes a project's own files."""

import os
from pathlib import Path
from typing import Any

import yaml

from ..errors import SlipwayError


def read_yaml(path: Path) -> dict[str, Any]:
    """A file's top-level keys, with every scalar as text. A missing file has none."""
    if not path.exists():
        return {}
    try:
        document = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise SlipwayError(f"{path} is not valid YAML: {error}") from None
    return document if isinstance(document, dict) else {}


def write_private(path: Path, content: bytes) -> None:
    """Replaces a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
