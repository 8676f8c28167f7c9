"""What the hosts remember, so that any run can go on from any other."""

import hashlib
from typing import Any, Self

from ..config import HostSettings
from . import layout
from .keyring import Kind
from .stored import Document, Part


class Marker(Document):
    """On every host: whose it is, and at which address it was enrolled."""

    cluster: str
    owner: str
    address: str


class Stance(Part):
    """Where a kind of key stands in its rotation: which key signs, and which are accepted, oldest first."""

    active: str
    trusted: tuple[str, ...]
    trust_from: int = 1
    # Some Secrets may still be under another key.
    unsettled: bool = False


class Founding(Part):
    """How etcd was, or is being, founded: from nothing, or from the snapshot with this digest."""

    token: str
    founders: tuple[str, ...]
    version: str
    snapshot: str | None = None
    open: bool = True

    @property
    def cluster_id(self) -> int:
        """The id that etcd derives from its founders' peer URLs and the token."""
        members = sorted(_hash64((layout.peer_url(address) + self.token).encode()) for address in self.founders)
        return _hash64(b"".join(member.to_bytes(8) for member in members))


def _hash64(data: bytes) -> int:
    return int.from_bytes(hashlib.sha1(data, usedforsecurity=False).digest()[:8])


class Record(Document):
    """On every master and etcd host. The copy with the highest serial counts."""

    cluster: str
    owner: str
    serial: int = 0
    former_owners: tuple[str, ...] = ()
    # Every host that may have something of ours, with every role that it may still have.
    roster: tuple[HostSettings, ...] = ()
    network: dict[str, str]
    # The endpoint, and then earlier ones that certificates must still name.
    endpoints: tuple[str, ...]
    stances: dict[Kind, Stance]
    founding: Founding | None = None
    # etcd's voters at the last change to them, for when no member is there to ask.
    voters: tuple[str, ...] = ()
    # The etcd clusters from before each restore.
    former_etcd: tuple[int, ...] = ()
    # By address, the serial of each master's certificate for etcd; it is revoked if the master is removed unreached.
    etcd_clients: dict[str, int] = {}  # noqa: RUF012
    revoked: tuple[int, ...] = ()
    # The addresses of the hosts that runs leave alone, and count as down.
    maintenance: tuple[str, ...] = ()
    # The flags that etcd's data or credentials in use depend on, as they were last applied. None until they are noted.
    pinned_flags: dict[str, tuple[str, ...]] | None = None
    destroying: bool = False

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def says_the_same(self, other: "Record | None") -> bool:
        return other is not None and other.but(serial=self.serial) == self
