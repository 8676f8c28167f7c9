"""A cluster in memory: the one source of settings, facts and views for the pure tests.

Start from `installed(...)` or `blank(...)`, and state how the test's cluster differs:

    cluster = installed("m1", "m2", "m3").edit(kubernetes="1.35.0").down("m3")
    steps = snapshot.plan(cluster.view, cluster.etcd)

The keys are real, and the files are those that the product's own plans write. No script is ever run.
"""

from .cluster import ClusterModel, blank, installed
from .keys import CLUSTER, NOW, OTHER, identity, kubelet_certificate
from .machines import WORKER_TOOLS
from .nodes import node
from .programs import builds_of, offline
from .stack_file import address, host, settings
from .steps import flat, kinds, lines, scripts, turns

__all__ = [
    "CLUSTER",
    "NOW",
    "OTHER",
    "WORKER_TOOLS",
    "ClusterModel",
    "address",
    "blank",
    "builds_of",
    "flat",
    "host",
    "identity",
    "installed",
    "kinds",
    "kubelet_certificate",
    "lines",
    "node",
    "offline",
    "scripts",
    "settings",
    "turns",
]
