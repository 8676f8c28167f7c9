"""The bed's network: a bridge and a tap for each guest, in a namespace that has no way out."""

import os
from pathlib import Path

from .tools import BedError, call

BRIDGE = "bed"
GATEWAY = "192.0.2.1"  # this machine, as the guests see it
MARKER = "SLIPWAY_BED"


def enter(command):
    """Becomes the command. When it ends, so does its process namespace, and with that every guest and orphan."""
    script = f'ip link set lo up && export {MARKER}="$(readlink /proc/self/ns/net)" && "$@"; exit $?'
    namespaces = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    os.execvp("unshare", ["unshare", *namespaces, "sh", "-c", script, "sh", *command])


def create_bridge():
    # Outside the namespace, the guests' addresses may be those of real machines.
    if os.environ.get(MARKER) != str(Path("/proc/self/ns/net").readlink()):
        raise BedError("Guests run only in the bed's namespace. Use: make test-vm ARGS=tests/vm/FILE")
    if BRIDGE in call("ip", "-brief", "link", "show", "type", "bridge").split():
        raise BedError("Another Bed is still open, and there is room for one. Close it first, and use no `pytest -n`.")
    # With no address of its own, a bridge changes it as taps come and go, and the guests lose us for a while.
    call("ip", "link", "add", BRIDGE, "address", mac(1), "up", "type", "bridge")
    call("ip", "address", "add", f"{GATEWAY}/24", "dev", BRIDGE)


def create_tap(name):
    call("ip", "tuntap", "add", name, "mode", "tap")
    call("ip", "link", "set", name, "master", BRIDGE, "up")


def delete(name):
    call("ip", "link", "delete", name)


def address(number):
    return f"192.0.2.{number}"


def mac(number):
    return f"52:54:00:00:02:{number:02x}"
