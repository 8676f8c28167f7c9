"""Backups and views that are made up, for the rules that need no host."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path

from pulumi_slipway.backup.format import Header
from pulumi_slipway.config import resolve
from pulumi_slipway.core import layout
from pulumi_slipway.core.facts import Facts
from pulumi_slipway.core.keyring import KINDS, Identity, Key, Keyring
from pulumi_slipway.core.record import Founding, Marker, Record, Stance
from pulumi_slipway.core.view import View
from pulumi_slipway.host.services import ServiceState
from pulumi_slipway.host.survey import Entry, Listing
from pulumi_slipway.host.system import Disk, System

CLUSTER, OTHER = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000"
NOW = datetime(2030, 1, 2, 12, tzinfo=UTC)


def key(kind, generation, cluster=CLUSTER):
    material = {"secret": f"{cluster} {kind} {generation}", "expires": "2040-01-01T00:00:00+00:00"}
    return Key(kind=kind, generation=generation, material=material)


def keyring(generation=1, cluster=CLUSTER):
    return Keyring(cluster=cluster).union(key(k, n + 1, cluster) for k in KINDS for n in range(generation))


def settings(**more):
    hosts = [{"name": f"m{n}", "address": f"198.51.100.{n}", "roles": ["master", "etcd"]} for n in (1, 2, 3)]
    return resolve({"kubernetes": "1.34.3", "etcd": "3.5.16", "hosts": hosts, **more}, Path())


def record(generation=1, cluster=CLUSTER):
    ids = {kind: key(kind, generation, cluster).id for kind in KINDS}
    return Record(
        cluster=cluster,
        owner="me",
        network={"services": "10.96.0.0/12", "pods": "10.244.0.0/16", "dnsDomain": "cluster.local"},
        endpoints=("198.51.100.1:6443",),
        stances={kind: Stance(active=one, trusted=(one,), trust_from=generation) for kind, one in ids.items()},
        founding=Founding(token="t", founders=("198.51.100.1",), version="3.5.16", open=False),
    )


def header(generation=1, cluster=CLUSTER, **more):
    fields = {"kubernetes": "1.34.3", "etcd": "3.5.16", "keyring": keyring(generation, cluster), **more}
    return Header(created=NOW, record=record(generation, cluster), **fields)


def backup_bytes(database=b"database" * 64, **more):
    return header(**more).lines() + database + hashlib.sha256(database).digest()


def view(running=("1.34.3",) * 3, paths=(), free=100 << 30, keys=None, stored=True, **more):
    """`paths` exist on the first host."""
    asked, seen = settings(**more), {}
    for host, version in zip(asked.hosts, running, strict=True):
        seen[host.address] = Facts(
            files=Listing(dict.fromkeys(() if seen else paths, Entry("file", 0o600, "root", 1, ""))),
            system=System(disks=dict.fromkeys((layout.STATE, layout.DATA), Disk("1", free))),
            services={layout.API_SERVER: ServiceState(1, version=version), "etcd": ServiceState(2, version="3.5.16")},
            marker=Marker(cluster=CLUSTER, owner="me", address=host.address),
        )
    return View(asked, Identity(owner="me", keyring=keys or keyring()), seen, NOW, record() if stored else None)
