"""Holds an inventory's YAML files to Slipway's limits, since Ansible expands aliases without any."""

from contextlib import suppress
from pathlib import Path

import yaml

from ..errors import SlipwayError
from ..yaml_limits import check_limits

_VARIABLES = ("group_vars", "host_vars")


def check_yaml_files(inventory: Path) -> None:
    """Checks the YAML files of an inventory, a file or a folder. Invalid YAML is left for Ansible to explain."""
    folders = [inventory] if inventory.is_dir() else [inventory.parent / name for name in _VARIABLES]
    for file in filter(Path.is_file, [inventory, *(path for folder in folders for path in sorted(folder.rglob("*")))]):
        has_variables = not file.suffix and any(name in file.parts for name in _VARIABLES)
        if has_variables or file.suffix.lower() in (".yaml", ".yml"):
            try:
                with suppress(OSError, yaml.YAMLError):
                    check_limits(file.read_bytes())
            except ValueError as error:
                raise SlipwayError(f"{file}: {error}") from None
