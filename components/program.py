"""The program of a stack that is described by its stack file."""

import contextlib
import gc
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pulumi
from pulumi.runtime.config import get_config_env, get_config_secret_keys_env
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.settings import get_monitor

from .errors import SlipwayError

if TYPE_CHECKING:
    from .args import ClusterArgs

_EXPORTS = (
    "kubeconfig",
    "clusterId",
    "endpoint",
    "masters",
    "etcdMembers",
    "certificates",
    "clientKubeconfigs",
    "serviceCertificates",
)


def run_stack() -> None:
    """Declares the cluster that the stack's `slipway:` settings describe, and exports its outputs."""
    threading.Thread(target=_end_with_the_engine, daemon=True).start()
    _start_the_provider()
    # Collect garbage less often: imports make many objects and no garbage.
    gc.set_threshold(50_000)
    from pydantic.alias_generators import to_snake

    from .cluster import Cluster
    from .config.encrypted import stack_settings

    try:
        settings = stack_settings(get_config_env(), get_config_secret_keys_env(), pulumi.get_stack(), Path.cwd())
    except SlipwayError as error:
        raise pulumi.RunError(str(error)) from None
    # The settings are resolved above, so that a stack file must use its own spelling of keys, as in `slipway check`.
    cluster = Cluster("cluster", cast("ClusterArgs", settings))
    for name in _EXPORTS:
        pulumi.export(name, getattr(cluster, to_snake(name)))


def _start_the_provider() -> None:
    """Has the engine start the provider now, so that it loads while this program does, and not on first use."""
    monitor: Any = get_monitor()
    request = ResourceInvokeRequest(tok="slipway:index:start")
    threading.Thread(target=lambda: monitor.Invoke.future(request).exception(), daemon=True).start()


def _end_with_the_engine() -> None:
    """Exits once the engine is gone. After a SIGKILL of the engine, the SDK would wait for it for ever."""
    host, _, port = _monitor().rpartition(":")
    while port:
        time.sleep(1)
        try:
            with contextlib.suppress(TimeoutError):
                socket.create_connection((host, int(port)), 5).close()
        except ConnectionRefusedError:
            os._exit(1)


def _monitor() -> str:
    """The engine's address, from the original command line: the SDK takes it off `sys.argv`."""
    arguments = sys.orig_argv
    return arguments[arguments.index("--monitor") + 1] if "--monitor" in arguments else ""
