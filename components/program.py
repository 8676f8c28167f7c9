"""The program of a stack that is described by its stack file."""

import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path

import pulumi
from pulumi.runtime.config import get_config_env

from .cluster import Cluster
from .config import from_pulumi, resolve, warnings
from .errors import SlipwayError


def run_stack() -> None:
    threading.Thread(target=_end_with_the_engine, daemon=True).start()
    try:
        settings = resolve(from_pulumi(get_config_env()), Path.cwd())
    except SlipwayError as error:
        raise pulumi.RunError(str(error)) from None
    for warning in warnings(settings):
        pulumi.log.warn(warning)
    for name, output in Cluster("cluster", settings).outputs.items():
        pulumi.export(name, output)


def _end_with_the_engine() -> None:
    """After a SIGKILL of the engine, the SDK would wait for it for ever."""
    host, _, port = _monitor().rpartition(":")
    while port:
        time.sleep(1)
        try:
            with contextlib.suppress(TimeoutError):
                socket.create_connection((host, int(port)), 5).close()
        except ConnectionRefusedError:
            os._exit(1)


def _monitor() -> str:
    """The SDK takes the engine's address off `sys.argv`."""
    arguments = sys.orig_argv
    return arguments[arguments.index("--monitor") + 1] if "--monitor" in arguments else ""
