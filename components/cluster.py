"""Wires the slices together."""

from typing import Any

import pulumi

from .config import Settings
from .core import graph
from .core.declare import Blueprint, Component


class Certificates(Component):
    """The cluster's keys, each host's certificates, and the credentials in the outputs."""

    TOKEN = "slipway:index:Certificates"
    RESOURCES = (graph.KEYRING, graph.HOST_CERTIFICATES, graph.CREDENTIALS)


class EtcdCluster(Component):
    """etcd's quorum, its members, and its backups."""

    TOKEN = "slipway:index:EtcdCluster"
    RESOURCES = (graph.QUORUM, graph.SNAPSHOT, graph.MEMBER, graph.SCHEDULE)


class Masters(Component):
    """The masters, the objects that they need, and the balancers before them."""

    TOKEN = "slipway:index:Masters"
    RESOURCES = (graph.MASTER, graph.OBJECTS, graph.BALANCER)


class ClientBinaries(Component):
    """kubectl and other clients, on master and client hosts."""

    TOKEN = "slipway:index:ClientBinaries"
    RESOURCES = (graph.CLIENTS,)


_OUTPUTS = {
    graph.KEYRING: ("keys", "clusterId"),
    graph.CREDENTIALS: ("kubeconfig", "clientKubeconfigs", "serviceCertificates", "expiries"),
    graph.ENDPOINT: ("endpoint", "masters", "etcdMembers", "certificates"),
}


class Cluster(pulumi.ComponentResource):
    """A highly available Kubernetes control plane on the hosts that `settings` lists."""

    def __init__(self, name: str, settings: Settings, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("slipway:index:Cluster", name, None, opts)
        below = pulumi.ResourceOptions(parent=self)
        slices = [kind(name, below) for kind in (Certificates, EtcdCluster, Masters, ClientBinaries)]
        parents = {token: component for component in slices for token in component.RESOURCES}
        blueprint = Blueprint(name, settings, settings.to_json())
        for token in graph.AFTER:
            blueprint.declare(token, parents.get(token, self), _OUTPUTS.get(token, ()))
        keyring, credentials, endpoint = (blueprint.declared[token][0] for token in _OUTPUTS)
        expiries = pulumi.Output.all(endpoint["certificates"], credentials["expiries"])
        self.outputs: dict[str, pulumi.Output[Any]] = {
            "clusterId": keyring["clusterId"],
            **{name: credentials[name] for name in ("kubeconfig", "clientKubeconfigs", "serviceCertificates")},
            **{name: endpoint[name] for name in ("endpoint", "masters", "etcdMembers")},
            "certificates": expiries.apply(lambda both: {**both[0], **both[1]}),
        }
        self.register_outputs({})
