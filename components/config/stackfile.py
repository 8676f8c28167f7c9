"""Reads a stack file without Pulumi, to the same settings that the program gets from it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import Refusal
from . import local_files, pulumi_yaml
from .base import as_text, nearest
from .draft import PREFIX, Draft, Encrypted, Findings
from .models import Settings
from .resolving import decoded, examine, finish, warnings

MAX_BYTES = 8 << 20
_MAX_VARIABLE = 128 << 10
_KEYS = [info.alias or name for name, info in Settings.model_fields.items()]


@dataclass(frozen=True)
class Reading:
    settings: Settings | Draft
    """A draft if some values are encrypted."""
    warnings: list[str]


def read(path: Path) -> Settings:
    """Refuses a file with encrypted settings, which `inspect` tolerates."""
    return finish(_examine(path)[0])


def inspect(path: Path) -> Reading:
    settings, notes = _examine(path)
    encrypted = settings.findings.encrypted
    notes += [f"{where}: is encrypted, so it is checked only by pulumi preview" for where in encrypted]
    return Reading(settings if encrypted else finish(settings), warnings(settings) + notes)


def project_folder(path: Path) -> Path:
    folder = local_files.absolute(str(path), Path.cwd()).parent
    return next((one for one in (folder, *folder.parents) if (one / "Pulumi.yaml").is_file()), folder)


def _examine(path: Path) -> tuple[Draft, list[str]]:
    document, findings = _load(path), Findings()
    top = document.value if isinstance(document.value, dict) else {}
    if not isinstance(top.get("config"), dict):
        raise Refusal([f"{path}: has no settings; they go under config:, indented, as in slipway:kubernetes: 1.34.3"])
    for key in top:
        if key.startswith(PREFIX):
            findings.add(key, "is outside config:, where Pulumi ignores it; indent it")
    base = project_folder(path)
    project = _project(base)
    bare_is_ours = project.get("name") == PREFIX.removesuffix(":")
    raw = _ours(_project_config(project), bare_is_ours, findings) | _ours(top["config"], bare_is_ours, findings)
    notes = [
        f"{path}: {note}"
        for keys, note in document.rewritten
        if keys[1:] and keys[1].startswith(PREFIX) and ("flags" in keys[1] or keys[-1] in ("name", "user", "content"))
    ]
    if top.get("environment"):
        notes.append(f"{path}: settings that come from its environment are checked only by pulumi preview")
    if (size := _delivered_size(raw)) > _MAX_VARIABLE:
        notes.append(
            f"{path}: Pulumi passes these settings ({size >> 10} KiB) in one environment variable, and Linux refuses "
            "one over 128 KiB (argument list too long); give large files by source, not content"
        )
    return examine(raw, base, findings), notes


def _delivered_size(raw: dict[str, object]) -> int:
    """About the length of PULUMI_CONFIG: JSON, whose values are JSON again."""
    flat = {PREFIX + key: json.dumps(value, default=str, separators=(",", ":")) for key, value in raw.items()}
    return len(json.dumps(flat))


def _load(path: Path) -> pulumi_yaml.Document:
    try:
        data = local_files.contents(path, MAX_BYTES)
    except ValueError as error:
        raise Refusal([str(error)]) from None
    try:
        return pulumi_yaml.load(data)
    except ValueError as error:
        raise Refusal([f"{path}: {error}"]) from None


def _project(base: Path) -> dict[str, object]:
    path = base / "Pulumi.yaml"
    project = _load(path).value if path.is_file() else None
    return project if isinstance(project, dict) else {}


def _project_config(project: dict[str, object]) -> dict[str, object]:
    """What Pulumi.yaml sets for every stack."""
    config = project.get("config")
    return {
        key: value.get("value", value.get("default")) if isinstance(value, dict) else value
        for key, value in (config.items() if isinstance(config, dict) else ())
    }


def _ours(config: dict[str, object], bare_is_ours: bool, findings: Findings) -> dict[str, object]:
    """Pulumi puts a key with no prefix into the namespace of the project's name."""
    raw: dict[str, object] = {}
    for key, value in config.items():
        if key == PREFIX.removesuffix(":"):
            findings.add(key, "settings are not nested under it; give each the prefix, as in slipway:kubernetes")
        elif key.startswith(PREFIX) or (bare_is_ours and ":" not in key):
            name = key.removeprefix(PREFIX).removeprefix("config:")  # Pulumi's older spelling.
            if name in raw:
                findings.add(PREFIX + name, "is given twice, with and without its prefix; keep one")
            raw[name] = _as_delivered(value)
        elif meant := _meant_for_us(key):
            findings.add(key, f"Slipway would not see this key; did you mean {PREFIX}{meant}?")
    return raw


def _meant_for_us(key: str) -> str | None:
    match = re.fullmatch(r"(?:(\w{1,20})[:./_-])?(\w+)", key)
    return match[2] if match and match[2] in _KEYS and nearest(match[1] or "slipway", ["slipway"]) else None


def _as_delivered(value: object) -> object:
    """A scalar at the top reaches the program as text, which may in turn be JSON."""
    if value is None or isinstance(value, dict | list | Encrypted):
        return value
    return decoded(value if isinstance(value, str) else as_text(value))
