"""Reads OpenSSH's client configuration with asyncssh, on a machine that has no `ssh`. It understands less."""

import getpass
import shlex
from pathlib import Path
from typing import Any

from asyncssh.config import SSHClientConfig

from .options import SYSTEM_CONFIG, USER_CONFIG, USER_KNOWN_HOSTS, Destination, Options, Tokens


def read(destination: Destination) -> Options:
    """Reads the options for one login. It blocks for as long as a `Match exec` runs."""
    try:
        values = _load(destination)
    except RecursionError:
        raise ValueError("a file includes itself") from None
    except ValueError as error:
        raise ValueError(f"{error} (there is no `ssh` here, which may understand more)") from None
    host = values.get("Hostname", destination.name)
    port = values.get("Port", 22)
    user = values.get("User") or getpass.getuser()
    alias = values.get("HostKeyAlias") or ""
    tokens = Tokens(destination.name, host, port, user, alias)
    # Whichever of the two options came first applies.
    proxy = next((name for name in values if name in ("ProxyJump", "ProxyCommand")), None)
    return Options(
        host=host,
        port=port,
        user=user,
        proxy_jump=tokens.text(values[proxy] or "") if proxy == "ProxyJump" else "",
        proxy_command=shlex.join(values[proxy] or ()) if proxy == "ProxyCommand" else "",
        identity_files=tuple(Path(file).expanduser() for file in values.get("IdentityFile", ())),
        certificate_files=tuple(Path(file).expanduser() for file in values.get("CertificateFile", ())),
        identities_only=bool(values.get("IdentitiesOnly")),
        identity_agent=values.get("IdentityAgent", "SSH_AUTH_SOCK") or "",
        known_hosts=tuple(map(tokens.path, values.get("UserKnownHostsFile", USER_KNOWN_HOSTS))),
        global_known_hosts=tuple(map(tokens.path, values.get("GlobalKnownHostsFile", ["/etc/ssh/ssh_known_hosts"]))),
        key_alias=alias,
    )


def _load(destination: Destination) -> dict[str, Any]:
    if destination.config:
        files = [Path(destination.config).expanduser()]
    else:
        files = [file for file in (Path(USER_CONFIG).expanduser(), SYSTEM_CONFIG) if file.is_file()]
    login = (getpass.getuser(), destination.user or (), destination.name, destination.port or ())
    first = SSHClientConfig.load(None, files, False, False, False, *login)
    values: dict[str, Any] = first.get_options(False)
    if first.has_match_final():
        # As in OpenSSH, the final pass adds keys, and sets only what the first left unset.
        final: dict[str, Any] = SSHClientConfig.load(None, files, False, True, True, *login).get_options(False)
        for name, value in final.items():
            if name in ("IdentityFile", "CertificateFile"):
                values[name] = [*values.get(name, ()), *value]
            else:
                values.setdefault(name, value)
    return values
