"""Puts an inventory's settings together as a stack file that `slipway check` accepts."""

import ipaddress
import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from ..config import resolve, warnings
from ..config.draft import PREFIX
from ..errors import Refusal, SlipwayError
from . import cluster, hosts
from .ansible import Inventory

Raw = dict[str, Any]

NOT_A_MIGRATION = (
    "These are settings, not a running cluster: `pulumi up` installs a new one, and refuses hosts that still have the "
    "old one's data."
)
# What can be left out when `slipway check` would refuse it.
_OPTIONAL = re.compile(
    r"slipway:(hosts\[\d+\]\.(?:labels|taints)|certificates\.(?:\w+\[\d+\]|authority)|(?:network|proxy|balancer)\.\w+)"
)
# Slipway always uses sudo, and needs no Python on hosts.
_MOOT = {"ansible_become", "ansible_sudo", "ansible_python_interpreter"}


def convert(inventory: Inventory, kubernetes: str | None) -> tuple[str, list[str]]:
    """Returns the stack file's text, and the notes to show with it."""
    roles = hosts.roles(inventory)
    master = next(iter(roles))
    version = cluster.version(inventory, master, kubernetes)
    listed = hosts.hosts(inventory, roles)
    raw = {"kubernetes": version, **_shared(listed), "hosts": listed, **cluster.settings(inventory, master, listed)}
    raw, dropped = _accepted(_pruned(raw), inventory.notes)
    if left := sorted({name for host in roles for name in inventory.variables[host]} - inventory.taken - _MOOT):
        inventory.notes.append(textwrap.fill(f"Variables not carried over: {', '.join(left)}", subsequent_indent="  "))
    return _text(raw, dropped), [*dict.fromkeys(inventory.notes), NOT_A_MIGRATION]


def _shared(listed: list[hosts.Host]) -> Raw:
    """Moves the login and the runtime that all hosts share out of them, and returns those as top-level settings."""
    logins = [host["ssh"] for host in listed if "connection" not in host]
    first = dict(logins[0]) if logins else {}
    ssh = {key: value for key, value in first.items() if key != "host" and all(one.get(key) == value for one in logins)}
    for login in logins:
        for key in ssh:
            del login[key]
    servers = [host for host in listed if {"master", "etcd"} & set(host["roles"])]
    contained = all("runtime" in host for host in servers)
    for host in servers if contained else ():
        del host["runtime"]
    return {"runtime": "container" if contained else None, "ssh": ssh}


def _pruned(value: Any) -> Any:
    if isinstance(value, dict):
        inner = {key: item if key == "labels" else _pruned(item) for key, item in value.items()}
        return {key: item for key, item in inner.items() if item not in (None, {}, [])}
    return list(map(_pruned, value)) if isinstance(value, list) else value


def _accepted(raw: Raw, notes: list[str]) -> tuple[Raw, list[Raw]]:
    """Removes the optional settings that would be refused.

    Returns the rest, and the certificates among those removed, for the operator to put back later.
    """
    dropped: list[Raw] = []
    while True:
        try:
            notes += (f"warning: {warning}" for warning in warnings(resolve(raw, Path.cwd())))
            return raw, dropped
        except Refusal as refusal:
            finding, part = next(((f, m[1]) for f in refusal.findings if (m := _OPTIONAL.match(f))), ("", ""))
            value = _pop(raw, part) if part else None
            if value is None:
                raise SlipwayError(_hopeless(raw, refusal)) from None
        notes.append(f"Not carried over: {finding}")
        if part.startswith("certificates") and isinstance(value, dict):
            dropped.append({"named": [value]} if "named" in part else {"authority": value})
        raw = _pruned(raw)


def _pop(raw: Raw, path: str) -> Any:
    """Removes the value at a path, and returns it. None if it is a default, and so not there."""
    *above, last = (int(step) if step.isdigit() else step for step in re.findall(r"\w+", path))
    parent: Any = raw
    for step in above:
        parent = parent[step] if isinstance(step, int) else parent.get(step, {})
    return parent.pop(last) if isinstance(last, int) else parent.pop(last, None)


def _hopeless(raw: Raw, refusal: Refusal) -> str:
    named = (
        re.sub(r"^slipway:hosts\[(\d+)\]\.", lambda index: f"{raw['hosts'][int(index[1])]['name']}: ", finding)
        for finding in refusal.findings
    )
    advice = ["Choose a version with --kubernetes."] if f"{PREFIX}kubernetes" in str(refusal) else []
    return "\n".join(["The inventory gives settings that Slipway can't take:", *named, *advice])


def _text(raw: Raw, dropped: list[Raw]) -> str:
    rows = [
        *textwrap.wrap(
            f"From an Ansible inventory. {NOT_A_MIGRATION}", 118, initial_indent="# ", subsequent_indent="# "
        )
    ]
    rows.append("config:")
    for key, value in raw.items():
        if key == "hosts":
            rows += [f"  {PREFIX}hosts:", *map(_host_row, value)]
        else:
            rows.append(textwrap.indent(_yaml({PREFIX + key: value}, flow=False), "  "))
    for entry in dropped:
        rows.append(f"  # Under {PREFIX}certificates, once its files are in order:")
        rows.append(textwrap.indent(_yaml(entry, flow=False), "  #   "))
    return "\n".join(rows)


def _host_row(host: hosts.Host) -> str:
    stand_in = any(ipaddress.ip_address(host["address"]) in block for block in hosts.PLACEHOLDERS)
    return f"    - {_yaml(host, flow=True)}" + ("  # A placeholder: put in its address." if stand_in else "")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# PyYAML leaves 1e3 or 08 bare, and Pulumi would take them for numbers.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^(?:[\d_]+\.?\d*(?:[eE][-+]?\d+)?|0o[0-7]+)$"), list("0123456789")
)


def _yaml(value: object, flow: bool) -> str:
    return yaml.dump(value, Dumper=_Dumper, default_flow_style=flow, sort_keys=False, width=1 << 30).strip()
