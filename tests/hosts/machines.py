"""Folder hosts behind sshds of their own, which can be made to look like other machines."""

import os
import shutil

from tests.support.debian import program
from tests.support.sshd import Sshd


def add(stack, name, *roles, tools=None, **sshd):
    """`tools` are scripts that come first on the host's PATH, by name; `$real` in one is the program that it hides."""
    folder = stack.folder / "tools" / name
    folder.mkdir(parents=True)
    for tool, script in (tools or {}).items():
        (folder / tool).write_text(f"#!/bin/sh\nreal={shutil.which(tool)}\n{script}\n")
        (folder / tool).chmod(0o755)
    if "balancer" in roles:
        (folder / "haproxy").symlink_to(program("haproxy"))
    path = {"PATH": f"{folder}{os.pathsep}{os.defpath}"}
    stack.sshds[name] = Sshd(stack.folder / "ssh", stack.address(name), env=path, **sshd)
    return stack.add(name, *roles)


def architecture(machine):
    return {"uname": f"echo {machine}"}


def clock(seconds):
    return {"date": f"echo $(($($real +%s) + {seconds}))"}


def edited(file, expression):
    """The kernel's file, as sed changes it."""
    swap = f"""for word; do shift; [ "$word" != {file} ] || word=$0.copy; set -- "$@" "$word"; done"""
    return {"env": f"""sed '{expression}' {file} >"$0.copy"; {swap}; exec $real "$@" """}


def free_mib(size):
    return {
        "stat": f"""if [ "$1" = -f ]; then shift 3; for _; do echo {size} 1048576; done; else exec $real "$@"; fi"""
    }
