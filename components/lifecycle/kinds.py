"""Which class serves each type of resource."""

from ..certificates.credentials import Credentials
from ..certificates.keyring import KeyringResource
from ..core import graph
from ..core.resource import Resource
from ..core.site import Site
from . import runner
from .departures import Departures
from .endpoint import Endpoint
from .rotation import Rotation

KINDS: dict[str, type[Resource]] = {
    **runner.RUNNABLE,
    graph.KEYRING: KeyringResource,
    graph.DEPARTURES: Departures,
    graph.ROTATION: Rotation,
    graph.CREDENTIALS: Credentials,
    graph.ENDPOINT: Endpoint,
}


def resources(site: Site, *tokens: str) -> dict[graph.Node, Resource]:
    """The resources of these types, outside the engine and so without their state."""
    return runner.instances(site, KINDS, tokens)
