"""An inventory as `ansible-inventory` reads it."""

import codecs
import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import SlipwayError
from .limits import check_yaml_files

# Kubespray's playbooks make this group themselves, and most of its variables are that group's.
_IMPLIED = "k8s_cluster: {children: {kube_control_plane: , kube_node: , kube-master: , kube-node: }}\n"
_OPTIONS = {
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    # By default, Ansible passes over a folder's .ini files, and reads what Kubespray leaves there.
    "ANSIBLE_INVENTORY_IGNORE": "~,.bak,.cfg,.md,.orig,.pyc,.retry,.rst,.swp,.txt,.crt,.key,.pem",
    "ANSIBLE_INVENTORY_IGNORE_REGEX": "^artifacts$,^credentials$,^patches$",
    "ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS": "ignore",
    "ANSIBLE_YAML_FILENAME_EXT": ".yaml,.yml,.json,.YAML,.YML",
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_DEPRECATION_WARNINGS": "false",
}
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_SECRET = re.compile(r"pass|secret|token", re.IGNORECASE)


class _Unreadable(Exception):
    pass


@dataclass
class Inventory:
    folder: Path
    # Each group's hosts, including those of its child groups.
    groups: dict[str, list[str]]
    variables: dict[str, dict[str, Any]]
    taken: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def take(self, host: str, *names: str) -> Any:
        """The first of these variables that the host has, which then counts as carried over."""
        for name in names:
            if (value := self.variables[host].get(name)) not in (None, ""):
                self.taken.add(name)
                try:
                    return self._expanded(host, value, depth=0)
                except _Unreadable as why:
                    self.notes.append(f"{name}: not carried over, since it {why}")
        return None

    def _expanded(self, host: str, value: Any, depth: int) -> Any:
        """Expands `{{ name }}` references, and nothing else: a real template may look up passwords, or run commands."""
        if isinstance(value, list):
            return [self._expanded(host, item, depth) for item in value]
        if isinstance(value, dict):
            if "__ansible_vault" in value:
                raise _Unreadable("is encrypted")
            return value.get("__ansible_unsafe") or {k: self._expanded(host, v, depth) for k, v in value.items()}
        if not isinstance(value, str):
            return value
        if whole := _REFERENCE.fullmatch(value):
            return self._named(host, whole[1], depth)
        if re.search(r"\{[{%]", _REFERENCE.sub("", value)):
            raise _Unreadable("is a template")
        return _REFERENCE.sub(lambda reference: str(self._named(host, reference[1], depth)), value)

    def _named(self, host: str, name: str, depth: int) -> Any:
        known = {"inventory_dir": str(self.folder), "inventory_hostname": host, **self.variables[host]}
        if name not in known or _SECRET.search(name) or depth > 8:
            raise _Unreadable(f"refers to {name}, which is secret, circular or not in the inventory")
        self.taken.add(name)
        return self._expanded(host, known[name], depth + 1)


def read(path: Path) -> Inventory:
    if not path.exists():
        raise SlipwayError(f"{path} does not exist. Name an inventory: an INI or YAML file, or a folder.")
    check_yaml_files(path)
    listing = _list(path.absolute())
    variables = listing.pop("_meta", {}).get("hostvars", {})

    def hosts(group: str) -> list[str]:
        entry = listing.get(group, {})
        # Ansible 2.19 wraps the names that came from a script.
        own = [name["__ansible_unsafe"] if isinstance(name, dict) else name for name in entry.get("hosts", ())]
        return list(dict.fromkeys([*own, *(host for child in entry.get("children", ()) for host in hosts(child))]))

    groups = {group: hosts(group) for group in listing}
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    return Inventory(folder, groups, {host: variables.get(host, {}) for host in hosts("all")})


def _list(path: Path) -> dict[str, Any]:
    program = shutil.which(
        "ansible-inventory", path=os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    )
    if program is None:
        raise SlipwayError("ansible-inventory is not on PATH. Install it, for example with: pipx install ansible-core")
    with tempfile.TemporaryDirectory() as scratch:
        implied = Path(scratch, "implied.yaml")
        implied.write_text(_IMPLIED)
        command = [program, "--list", f"--inventory={path}", f"--inventory={implied}"]
        done = subprocess.run(command, env=os.environ | _OPTIONS, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = _cause(done.stderr.decode(errors="replace"))
        raise SlipwayError(f"ansible-inventory can't read {path}:\n{said}{_saved_as(path)}")
    return dict(json.loads(done.stdout))


def _cause(said: str) -> str:
    """Ansible's errors, without the lines that it quotes around a mistake: they may hold a password."""
    said = re.sub(r"(host definition '\S+) .*(': )", r"\1 ...\2", said)
    rows = (row for row in said.splitlines() if re.match(r"\[(WARNING|ERROR)\]|ERROR[!:]|Origin:", row))
    text = "\n".join(re.sub(r"(?i)((?:pass|secret|token)\w*\s*[=:]).*", r"\1...", row)[:300] for row in rows)
    return text + ("\nSet ANSIBLE_VAULT_PASSWORD_FILE." if "vault" in text.lower() else "")


def _saved_as(path: Path) -> str:
    """Advice for a file with a byte-order mark, which Ansible takes for part of the first line and complains of."""
    start = b""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(3)
    marked = start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "\nIt starts with a byte-order mark. Save it as UTF-8 without one." if marked else ""
