"""Which class serves each type of resource."""

from ..backup.schedule import Schedule
from ..backup.snapshot import Snapshot
from ..balancer.balancer import Balancer
from ..binaries.clients import Clients
from ..binaries.servers import Servers
from ..certificates.credentials import Credentials
from ..certificates.hosts import HostCertificates
from ..certificates.keyring import KeyringResource
from ..core import graph
from ..core.resource import Resource
from ..core.site import Site
from ..etcd.member import Member
from ..etcd.quorum import Quorum
from ..masters.master import Master
from ..workers.joining import ClusterObjects
from ..workers.pool import Pool
from .claim import Claim
from .departures import Departures
from .endpoint import Endpoint
from .rotation import Rotation

KINDS: dict[str, type[Resource]] = {
    graph.KEYRING: KeyringResource,
    graph.CLAIM: Claim,
    graph.SERVERS: Servers,
    graph.HOST_CERTIFICATES: HostCertificates,
    graph.QUORUM: Quorum,
    graph.SNAPSHOT: Snapshot,
    graph.MEMBER: Member,
    graph.MASTER: Master,
    graph.OBJECTS: ClusterObjects,
    graph.BALANCER: Balancer,
    graph.WORKERS: Pool,
    graph.DEPARTURES: Departures,
    graph.CLIENTS: Clients,
    graph.ROTATION: Rotation,
    graph.SCHEDULE: Schedule,
    graph.CREDENTIALS: Credentials,
    graph.ENDPOINT: Endpoint,
}


def resources(site: Site, *tokens: str) -> dict[graph.Node, Resource]:
    """Outside the engine, and so without their state."""
    return {node: KINDS[token](site, node.host) for token in tokens for node in graph.nodes(token, site.settings)}
