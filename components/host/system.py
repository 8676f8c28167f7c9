"""What kind of machine a host is, read from /proc and coreutils alone."""

import ipaddress
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..config import HostSettings
from .host import lines, quoted, show

MIB = 1 << 20
_ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_PACKAGED = "podman haproxy keepalived"
_TOOLS = f"{_PACKAGED} apt-get dnf bash flock setsid"
# A killed apt leaves a program on the PATH that lacks its user, or its libraries.
_DPKG = f"dpkg-query -W -f '${{Package}} ${{db:Status-Status}}\\n' {_PACKAGED} 2>/dev/null || :"
_UNFINISHED = ("half-installed", "unpacked", "half-configured")


@dataclass(frozen=True)
class Disk:
    device: str
    free: int
    # Those of its mount, such as `ro` and `noexec`.
    options: frozenset[str] = frozenset()


@dataclass(frozen=True)
class System:
    machine: str = "x86_64"
    identity: str = ""
    skew: float = 0
    systemd: bool = False
    addresses: frozenset[str] = frozenset()
    interfaces: frozenset[str] = frozenset()
    # The networks that need no gateway, each with its interface.
    routes: tuple[tuple[str, str], ...] = ()
    listeners: frozenset[tuple[str, int]] = frozenset()
    tools: Mapping[str, str] = field(default_factory=dict)
    disks: Mapping[str, Disk] = field(default_factory=dict)
    mounts: frozenset[str] = frozenset()
    fstab: frozenset[str] = frozenset()
    etcd_user: str | None = None

    @property
    def arch(self) -> str | None:
        return _ARCHITECTURES.get(self.machine)

    def has_address(self, address: str) -> bool:
        return address in self.addresses or (address.startswith("127.") and "127.0.0.1" in self.addresses)

    def listens(self, address: str | None, port: int) -> bool:
        """Whether a listener would be in the way of binding this address, or all of them if None."""
        return any(p == port and (address is None or a in (address, "0.0.0.0", "::")) for a, p in self.listeners)

    def interface_for(self, address: str) -> str | None:
        """The interface on whose own segment the address is."""
        ip = ipaddress.ip_address(address)
        return next((name for network, name in self._segments if ip in network), None)

    @cached_property
    def _segments(self) -> list[tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, str]]:
        """The routes but the default, the most specific first."""
        networks = [(ipaddress.ip_network(network, strict=False), name) for network, name in self.routes]
        return sorted((one for one in networks if one[0].prefixlen), key=lambda one: (one[0].prefixlen, one[1]))[::-1]


KERNEL_FILES = _BOOT, _IPV4, _IPV6, _INTERFACES, _ROUTES, _MOUNTS = (
    "/proc/sys/kernel/random/boot_id",
    "/proc/net/fib_trie",
    "/proc/net/if_inet6",
    "/proc/net/dev",
    "/proc/net/route",
    "/proc/self/mounts",
)
# The kernel lists the listeners first, in state 0A, and a busy host has megabytes of connections after them.
# With no IPv6 socket in use, it would search its whole table for one.
LISTENERS = """\
listeners() { while read -r _ at _ state _; do case $state in st) ;; 0A) echo "$at";; *) break;; esac; done; }
[ ! -r /proc/net/tcp ] || listeners </proc/net/tcp
sockets=; [ ! -r /proc/net/sockstat6 ] || read -r _ _ sockets </proc/net/sockstat6
[ "$sockets" = 0 -o ! -r /proc/net/tcp6 ] || listeners </proc/net/tcp6"""


def probes(host: HostSettings, disks: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """`disks` are the folders whose free space matters; each is judged by the nearest one that exists."""
    return (
        ("machine", "uname -m"),
        ("namespace", "readlink /proc/self/ns/net"),
        ("systemd", "[ ! -d /run/systemd/system ] || echo yes"),
        ("tools", f'for t in {_TOOLS}; do command -v "$t" || :; done'),
        ("packages", ":" if host.root else _DPKG),
        ("fstab", show(quoted(host, "/etc/fstab"))),
        ("user", ":" if host.root else "id etcd 2>/dev/null || :"),
        ("listeners", LISTENERS),
        ("disks", _disks(host, disks)),
        ("clock", "date +%s"),
    )


def _disks(host: HostSettings, folders: Sequence[str]) -> str:
    return lines(
        f"printf '%s\\n' {shlex.join(folders)}; set --",
        f'for d in {quoted(host, *folders)}; do while [ ! -e "$d/" ]; do d=${{d%/*}}; done; set -- "$@" "$d/"; done',
        """stat -f -c '%a %S' "$@"; stat -c '%d %m' "$@" """,
    )


def parse(host: HostSettings, said: Mapping[str, str], asked: float, answered: float) -> System:
    """`asked` and `answered` are our clock before and after; the host's is skewed by what lies outside."""
    clock = int(said["clock"])
    ipv6 = [(str(ipaddress.IPv6Address(int(row[0], 16))), row) for row in _rows(said[_IPV6])]
    on_link = [row for row in _rows(said[_ROUTES])[1:] if not int(row[2], 16)]
    user = re.match(r"uid=(\d+)\S* gid=(\d+)", said["user"])
    mounts = {_unescape(row[1]): frozenset(row[3].split(",")) for row in _rows(said[_MOUNTS])}
    unfinished = {row[0] for row in _rows(said["packages"]) if row[-1] in _UNFINISHED}
    tools = {path.rpartition("/")[2]: path for path in said["tools"].splitlines()}
    return System(
        machine=said["machine"].strip(),
        # The boot id tells apart cloned machines, and the namespace those that share a kernel.
        identity=f"{said[_BOOT].strip()} {said['namespace'].strip()}",
        skew=min(clock + 1 - asked, 0) + max(clock - answered, 0),
        systemd=bool(said["systemd"].strip()),
        addresses=frozenset(re.findall(r"(\S+)\n\s+/32 host LOCAL", said[_IPV4])) | {address for address, _ in ipv6},
        interfaces=frozenset(re.findall(r"(?m)^ *(\S+):", said[_INTERFACES])),
        routes=(
            *((f"{_address(row[1])}/{_address(row[7])}", row[0]) for row in on_link),
            *((f"{address}/{int(row[2], 16)}", row[5]) for address, row in ipv6),
        ),
        listeners=listeners(said["listeners"]),
        tools={name: path for name, path in tools.items() if name not in unfinished},
        disks=dict(_space(said["disks"].splitlines(), mounts)),
        mounts=frozenset(path.removeprefix(host.root or "") for path in mounts),
        fstab=frozenset(_unescape(row[1]).rstrip("/") for row in _rows(said["fstab"]) if row[0][0] != "#" and row[1:]),
        etcd_user=":".join(user.groups()) if user else None,
    )


def listeners(said: str) -> frozenset[tuple[str, int]]:
    sockets = (word.split(":") for word in said.split())
    return frozenset((_address(address), int(port, 16)) for address, port in sockets)


def install_packages(system: System, packages: Sequence[str], environment: Mapping[str, str]) -> str:
    """A script. A package manager that was killed earlier is first allowed to finish."""
    names = shlex.join(packages)
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in environment.items())
    if "apt-get" not in system.tools:
        return f"{exports}umask 022; dnf install -y -q {names} >&2; sync"
    apt = "apt-get -q -y -o DPkg::Lock::Timeout=300"
    return (
        f"{exports}umask 022; export DEBIAN_FRONTEND=noninteractive\n"
        f"{{ dpkg --configure -a || :; {apt} update || :; {apt} install --no-install-recommends {names}; }} >&2; sync"
    )


def _rows(text: str) -> list[list[str]]:
    return [line.split() for line in text.splitlines() if line.strip()]


def _address(digits: str) -> str:
    """The kernel prints each 32-bit word in the machine's byte order, little-endian on both architectures."""
    return str(ipaddress.ip_address(b"".join(bytes.fromhex(digits[i : i + 8])[::-1] for i in range(0, len(digits), 8))))


def _space(rows: Sequence[str], mounts: Mapping[str, frozenset[str]]) -> Iterator[tuple[str, Disk]]:
    """The rows are the folders, then their free blocks, then their devices."""
    count = len(rows) // 3
    for index in range(count):
        folder, space, place = rows[index::count]
        (blocks, size), (device, mount) = space.split(), place.split(maxsplit=1)
        yield folder, Disk(device, int(blocks) * int(size), mounts.get(mount, frozenset()))


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)
