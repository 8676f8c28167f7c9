"""Resolves a host's `ssh` setting and OpenSSH's configuration into the chain of logins that reaches it."""

import getpass
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from ...config import Ssh
from ...config.addresses import bracketed
from ...errors import SlipwayError
from . import openssh_config

_JUMP = re.compile(r"(?:ssh://)?(?:(?P<user>\S+)@)?(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^\s:@]+))(?::(?P<port>\d+))?")
_LONGEST_CHAIN = 10


@dataclass(frozen=True)
class Identities:
    key: Path | None  # the stack's own setting, which must be usable
    files: tuple[Path, ...]
    certificates: tuple[Path, ...]
    agent: str
    only_files: bool


@dataclass(frozen=True)
class Hop:
    """One login. Equal bastions share a connection."""

    host: str
    port: int
    user: str
    identities: Identities
    known_hosts: tuple[Path, ...]
    global_known_hosts: tuple[Path, ...]
    key_alias: str
    proxy_command: str
    via: Optional["Hop"]
    is_bastion: bool

    def __str__(self) -> str:
        return f"{'the bastion ' if self.is_bastion else ''}{self.user}@{bracketed(self.host)}:{self.port}"

    @property
    def path(self) -> str:
        """This hop and the way to it."""
        if self.via:
            return f"{self} through {self.via.path}"
        return f"{self} through the ProxyCommand `{self.proxy_command}`" if self.proxy_command else str(self)


def resolve(address: str, login: Ssh) -> Hop:
    try:
        return _hop(login, login.host or address, login.user, login.port, login.bastion, depth=0)
    except (ValueError, RuntimeError) as error:  # the latter from a path such as ~nobody-here/key
        raise SlipwayError(
            f"can't use the SSH configuration: {str(error).rstrip('.')}. "
            "Correct it, or name another file in ssh.config."
        ) from None


def _hop(login: Ssh, name: str, user: str | None, port: int | None, jumps: str | None, depth: int) -> Hop:
    if depth > _LONGEST_CHAIN:
        raise ValueError(f"the bastion {name} is reached through itself, so it needs `ProxyJump none`")
    options = openssh_config.read(login.config, name, user, port)
    proxy = options.proxy() if jumps is None else None
    if proxy == "ProxyJump":
        jumps = options.text(proxy)
    port = int(options.text("Port", "22") or 0)
    if not 0 < port < 65536:
        raise ValueError(f"the port of {name} is {port}, not one from 1 to 65535")
    return Hop(
        host=str(options.get("Hostname", name)),
        port=port,
        user=str(options.get("User") or getpass.getuser()),
        identities=_identities(login, options),
        known_hosts=(Path(login.known_hosts).expanduser(),)
        if login.known_hosts
        else options.paths("UserKnownHostsFile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
        global_known_hosts=options.paths("GlobalKnownHostsFile", "/etc/ssh/ssh_known_hosts"),
        key_alias=options.text("HostKeyAlias"),
        proxy_command=options.command(proxy) if proxy == "ProxyCommand" else "",
        via=_bastion(login, jumps, depth + 1) if jumps and jumps.lower() != "none" else None,
        is_bastion=depth > 0,
    )


def _bastion(login: Ssh, jumps: str, depth: int) -> Hop:
    """The last of `jumps`, reached through those before it."""
    earlier, _, last = jumps.rpartition(",")
    jump = _JUMP.fullmatch(last.strip())
    if not jump:
        raise ValueError(f"the bastion {last!r} is not of the form [user@]host[:port]")
    port = int(jump["port"]) if jump["port"] else None
    return _hop(login, jump["host"] or jump["ipv6"], jump["user"], port, earlier or None, depth)


def _identities(login: Ssh, options: openssh_config.Options) -> Identities:
    agent = options.text("IdentityAgent", "SSH_AUTH_SOCK")
    if agent == "SSH_AUTH_SOCK" or agent.startswith("$"):
        agent = os.environ.get(agent.removeprefix("$"), "")
    return Identities(
        key=Path(login.key).expanduser() if login.key else None,
        files=options.paths("IdentityFile"),
        certificates=options.paths("CertificateFile"),
        agent=str(Path(agent).expanduser()) if agent else "",
        only_files=bool(options.get("IdentitiesOnly")),
    )
