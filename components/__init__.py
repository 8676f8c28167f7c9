"""Highly available Kubernetes on your own Linux hosts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .cluster import Certificates, ClientBinaries, Cluster, EtcdCluster, Masters
    from .program import run_stack

__all__ = ["Certificates", "ClientBinaries", "Cluster", "EtcdCluster", "Masters", "run_stack"]


def __getattr__(name: str) -> object:
    """On first use, so that the provider and the command don't pay for importing Pulumi's SDK."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".program" if name == "run_stack" else ".cluster", __name__), name)
