"""The guests' disk and kernels: Debian with no Python in it, built once and kept in Slipway's cache."""

import hashlib
import re
import shlex
from pathlib import Path

from pulumi_slipway.binaries.sources import cache_folder
from pulumi_slipway.binaries.sources.files import workshop

from .tools import BedError, call, update_apt

SUITE = "trixie"
PACKAGES = (
    "systemd-sysv,udev,dbus,openssh-server,sudo,podman,crun,nftables,iptables,iproute2,kmod,"
    "procps,e2fsprogs,curl,ca-certificates,busybox-static,linux-image-cloud-amd64"
)
DISK_SIZE = "12G"  # sparse
CUSTOMIZE = Path(__file__).with_name("customize.sh")

_recipe = hashlib.sha256(f"{SUITE} {PACKAGES} {DISK_SIZE}".encode() + CUSTOMIZE.read_bytes()).hexdigest()[:12]
# Fixed on import, since a test may point the cache elsewhere. Holds disk, vmlinuz, initrd and linux.uml.
IMAGE = cache_folder() / "guests" / f"{SUITE}-{_recipe}"


def build():
    with workshop(IMAGE.parent) as scratch:
        if IMAGE.exists():
            return
        print(f"Building the guests' image in {IMAGE}", flush=True)
        tree, output = scratch / "tree", scratch / "output"
        output.mkdir()
        call(
            # In a mount namespace of its own, a killed build leaves no /dev or /proc mounted under the tree.
            *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt", f"--include={PACKAGES}"),
            *(f"--aptopt={option}" for option in _download_options()),
            f'--customize-hook=sh {shlex.quote(str(CUSTOMIZE))} "$1" {shlex.quote(str(output))}',
            *(SUITE, tree, f"deb {_mirror()} {SUITE} main"),
        )
        call("mke2fs", "-q", "-t", "ext4", "-d", tree, output / "disk", DISK_SIZE)
        output.rename(IMAGE)


def _mirror():
    update_apt()
    mirrors = call("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
    if not mirrors:
        raise BedError("apt's sources name no Debian mirror from which to build the guests. Use a Debian machine.")
    return mirrors[0]


def _download_options():
    """mmdebstrap ignores how this machine's apt reaches its mirror."""
    return re.findall(r"(?im)^Acquire::(?:https?::|Check-).*[^\"]\";$", call("apt-config", "dump"))
