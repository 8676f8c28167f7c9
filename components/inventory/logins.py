"""How Ansible logs in to a host, as the `ssh` setting."""

import argparse
import re
import shlex
from pathlib import Path
from typing import Any

from ..config.addresses import bracketed
from .ansible import Inventory

BASTION = "bastion"


def target(inventory: Inventory, host: str) -> str:
    return str(inventory.take(host, "ansible_host", "ansible_ssh_host") or host)


def login(inventory: Inventory, host: str) -> dict[str, Any]:
    key = inventory.take(host, "ansible_ssh_private_key_file", "ansible_private_key_file")
    found = {
        "user": _user(inventory, host),
        "port": _port(inventory, host),
        "key": key and (key if str(key).startswith("~") else str(Path(str(key)).absolute())),
        "bastion": _from_arguments(inventory, host) or _kubesprays(inventory),
    }
    return {name: value for name, value in found.items() if value}


def bastions(inventory: Inventory) -> list[str]:
    return inventory.groups.get(BASTION) or [host for host in inventory.variables if host == BASTION]


def _user(inventory: Inventory, host: str) -> Any:
    return inventory.take(host, "ansible_ssh_user", "ansible_user")


def _port(inventory: Inventory, host: str) -> Any:
    port = inventory.take(host, "ansible_ssh_port", "ansible_port")
    return int(port) if str(port).isdecimal() else port


def _hop(user: object, host: str, port: object) -> str:
    return (f"{user}@" if user else "") + bracketed(host) + (f":{port}" if port else "")


def _kubesprays(inventory: Inventory) -> str | None:
    for host in bastions(inventory):
        return _hop(_user(inventory, host), target(inventory, host), _port(inventory, host))
    return None


def _from_arguments(inventory: Inventory, host: str) -> str | None:
    jump = None
    for name in ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"):
        try:
            found, others = _jump(str(inventory.take(host, name) or ""))
        except (ValueError, argparse.ArgumentError):
            found, others = None, True
        if others:
            what = "only its bastion was" if found else "not"
            inventory.notes.append(
                f"{name}: {what} carried over; put its options in ~/.ssh/config, which Slipway reads"
            )
        jump = found or jump
    return jump


def _jump(arguments: str) -> tuple[str | None, bool]:
    """The bastion in ssh's arguments, and whether they say more than that."""
    given, rest = _ssh(shlex.split(arguments))
    options = {name.lower(): value for name, value in (re.split(r"\s*=\s*|\s+", one, maxsplit=1) for one in given.o)}
    jump, command = given.J or options.pop("proxyjump", None), options.pop("proxycommand", None)
    others = bool(rest or options or given.i or given.l or given.p or given.F)
    if not command:
        return jump, others
    program, *words = shlex.split(command)
    inner, rest = _ssh(words)
    if Path(program).name != "ssh" or not rest or not (inner.W or rest[1:2] == ["nc"]) or inner.J:
        return jump, True
    user, _, name = rest[0].rpartition("@")
    return _hop(user or inner.l, name, inner.p), others or bool(inner.o or inner.i or inner.F)


def _ssh(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Parses ssh's arguments into the options that take a value, and the words that are not options."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("-o", action="append", default=[])
    for letter in "FJWcilmp":
        parser.add_argument(f"-{letter}")
    given, rest = parser.parse_known_args(words)
    return given, [word for word in rest if not word.startswith("-")]
