"""Highly available Kubernetes on your own Linux hosts.

The names here and the module `args` are the public interface. Every other module may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Certificates",
    "ClientBinaries",
    "Cluster",
    "ClusterArgs",
    "EtcdCluster",
    "HostArgs",
    "Masters",
    "run_stack",
]

if TYPE_CHECKING:
    from .args import ClusterArgs, HostArgs
    from .cluster import Certificates, ClientBinaries, Cluster, EtcdCluster, Masters
    from .program import run_stack
else:

    def __getattr__(name: str) -> object:
        """On first use, so that the provider and the command don't pay for importing Pulumi's SDK."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = ".program" if name == "run_stack" else ".args" if name.endswith("Args") else ".cluster"
        return getattr(import_module(module, __name__), name)
