"""Keeps a company's proxy out of the way between Pulumi's engine and its Python programs, which talk over loopback.

Python's gRPC sends even loopback to `grpc_proxy`, `https_proxy` or `http_proxy`. It exempts what `no_grpc_proxy` lists
or, if that is unset, what `no_proxy` does.
"""

import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from .files import write_private
from .layout import Workspace

EXEMPT = "no_grpc_proxy"
_PROXIES = ("grpc_proxy", "https_proxy", "http_proxy")
_ENGINE = "127.0.0.1"

# Python runs the lines of a .pth file that begin with `import`. Pulumi gives a program the argument --monitor.
_AT_START = (
    "# Written by Slipway's set-up: a Pulumi program reaches its engine directly, whatever proxy is set.\n"
    "import os, sys; '--monitor' in sys.orig_argv and os.environ.update("
    f"{EXEMPT}=os.environ.get('{EXEMPT}', os.environ.get('no_proxy', '')) + ',{_ENGINE}')\n"
).encode()


def exemption(variables: Mapping[str, str]) -> dict[str, str]:
    """The variable to add, if a proxy is set. It keeps what the operator has exempted."""
    if not any(map(variables.get, _PROXIES)):
        return {}
    listed = variables.get(EXEMPT, variables.get("no_proxy", "")).split(",")
    return {EXEMPT: ",".join(dict.fromkeys(filter(None, [*listed, _ENGINE])))}


def exempt_in_venv(workspace: Workspace) -> None:
    """Makes the project's Python bypass the proxy for the engine, through a .pth file.

    That serves a shell whose proxy was set after `make env`, or that never took it. The program itself would come too
    late: Pulumi's SDK calls the engine before it runs the program.
    """
    if Path(sys.prefix).resolve() != (workspace.root / ".venv").resolve():
        return
    file = Path(sysconfig.get_path("purelib"), "slipway-proxy.pth")
    if not file.exists() or file.read_bytes() != _AT_START:
        write_private(file, _AT_START)
        file.chmod(0o644)
