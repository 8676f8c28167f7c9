"""Settings, machines and Nodes for the pure rules."""

from datetime import UTC, datetime
from pathlib import Path

from pulumi_slipway.certificates import keyring
from pulumi_slipway.config import resolve
from pulumi_slipway.core.facts import Blind, Facts
from pulumi_slipway.core.record import Marker
from pulumi_slipway.core.view import View
from pulumi_slipway.host.ledger import note_path
from pulumi_slipway.host.survey import Entry, Listing
from pulumi_slipway.host.system import Disk, System
from pulumi_slipway.workers import nodes
from pulumi_slipway.workers.machine import Machine

MASTER = {"name": "m1", "address": "198.51.100.1", "roles": ["master", "etcd"]}
FIT = {
    "worker tools": "/usr/sbin/ip\n/usr/sbin/iptables\n/usr/sbin/modprobe\n",
    "cgroups": "cpu io memory pids\nv2\n",
    "module overlay": "loaded",
    "module br_netfilter": "available",
}


def worker(number=1, **more):
    return {"name": f"w{number}", "address": f"198.51.100.{10 + number}", "roles": ["worker"]} | more


def settings(*workers, base=Path("/nonexistent"), **raw):
    return resolve({"kubernetes": "1.34.3", "hosts": [MASTER, *(workers or [worker()])]} | raw, base)


def facts(files=None, owned=None, probes=None, services=None, **more):
    contents = dict(files or {})
    for path, group in (owned or {}).items():
        contents |= {note_path(group, path): path.encode(), path: contents.get(path, b"")}
    entries = {path: Entry("file", 0o600, "root", 0, "", content) for path, content in contents.items()}
    disks = dict.fromkeys(("/opt/slipway", "/var/lib/slipway"), Disk("1", 1 << 40))
    system = System(routes=(("198.51.100.0/24", "eth0"),), tools={"apt-get": "/usr/bin/apt-get"}, disks=disks)
    return Facts(Listing(entries, FIT | (probes or {})), system, services or {}, **more)


def machine(chosen, **seen):
    return Machine(chosen.with_role("worker")[0], facts(**seen))


def view(chosen, earlier=None, down=(), **seen):
    """`earlier` are the settings of the last run. `seen` is the same on every host."""
    now = datetime.now(UTC)
    identity, _ = keyring.plan(View(chosen, keyring.new_identity(), {}, now))
    record = View(earlier or chosen, identity, {}, now).record
    hosts = {
        host.address: Blind("no answer", down=True)
        if host.name in down
        else facts(marker=Marker(cluster=record.cluster, owner=record.owner, address=host.address), **seen)
        for host in (*record.roster, *chosen.hosts)
    }
    return View(chosen, identity, hosts, now, record)


def node(name="w1", address="198.51.100.11", ready="True", version="v1.34.3", ours=True, cordoned_for=None, **spec):
    metadata = {"name": name, "uid": name, "labels": {nodes.OURS: "true"} if ours else {}}
    metadata["annotations"] = {"slipway/cordoned": cordoned_for}
    status = {"conditions": [{"type": "Ready", "status": ready}], "nodeInfo": {"kubeletVersion": version}}
    status["addresses"] = [{"type": "InternalIP", "address": address}]
    return nodes.Node({"metadata": metadata, "spec": {"unschedulable": bool(cordoned_for)} | spec, "status": status})
