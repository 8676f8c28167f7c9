"""Whose hosts these are. Pure: each function gives what stands in the way of a run."""

from collections.abc import Iterator

from ..certificates import catalogue, x509
from ..certificates.authorities import signer
from ..config import HostSettings
from ..core import layout
from ..core.facts import Blind, Facts
from ..core.view import View
from ..etcd.data import MEMBER
from ..etcd.quorum import EMPTY
from ..host.host import label, rooted

_HARMLESS_IN_DATA = (f"{layout.DATA}/lost+found", layout.DATA_STAGED)
RENAMED = "If it was only renamed in a program, give its old name in `aliases`."


def findings(view: View, known: bool) -> list[str]:
    """`known`: the state has a Claim, so hosts were marked once."""
    if found := [*_logins(view), *other_clusters(view), *_other_stack(view)]:
        return found
    if view.stored and view.stored.destroying:
        return [
            f"Cluster {view.cluster} is half destroyed. Finish with pulumi destroy; pulumi up then makes a new one."
        ]
    seen = view.visible(view.settings.hosts)
    if (known or view.settings.adopt) and view.stored is None and not any(view.facts(host).data for host in seen):
        return [EMPTY.format(what="Every host is empty, while the state knows", cluster=view.cluster)]
    return [
        finding for host in seen for finding in (*_moved(view, host), *_data(view, host), *_authorities(view, host))
    ]


def _logins(view: View) -> Iterator[str]:
    """A host of the cluster may be down. A new one may not, nor may any refuse us."""
    enrolled = {host.address for host in view.stored.roster} if view.stored else set()
    for host in view.settings.hosts:
        seen = view.seen[host.address]
        if isinstance(seen, Blind) and not (seen.down and host.address in enrolled):
            yield f"{label(host)}: {seen.reason}"


def is_vacant(facts: Facts) -> bool:
    """A marker with nothing else is left by a run that was killed before its Claim reached the state."""
    return not (facts.files.owned or facts.has(MEMBER) or any(state.running for state in facts.services.values()))


def other_clusters(view: View) -> Iterator[str]:
    by_cluster: dict[str, list[HostSettings]] = {}
    for host in view.visible(view.settings.hosts):
        facts = view.facts(host)
        if facts.marker and facts.marker.cluster != view.cluster and not is_vacant(facts):
            by_cluster.setdefault(facts.marker.cluster, []).append(host)
    for cluster, hosts in by_cluster.items():
        way = (
            "Remove it from that cluster first, or from this list."
            if view.stored
            else f"{RENAMED} To take that cluster over, add this line to the stack file:\n  slipway:adopt: {cluster}"
        )
        where = rooted(hosts[0], layout.MARKER)
        yield (
            f"{', '.join(map(label, hosts))}: in use by cluster {cluster}, which this stack does not know ({where}). "
            f"{way}"
        )


def taken_over(view: View) -> bool:
    stored, me = view.stored, view.identity.owner
    if stored and me in stored.former_owners:
        return True
    accepted = {me, *(stored.former_owners if stored and stored.owner == me else ())}
    markers = (facts.marker for facts in view.seen.values() if isinstance(facts, Facts) and facts.marker)
    owners = {marker.owner for marker in markers if marker.cluster == view.cluster} | {stored.owner if stored else me}
    return not owners <= accepted


def _other_stack(view: View) -> Iterator[str]:
    former = view.stored is not None and view.identity.owner in view.stored.former_owners
    if taken_over(view) and (former or view.settings.adopt != view.cluster):
        yield (
            f"Cluster {view.cluster} has been adopted by another stack, so this one may no longer change it. "
            "Use that stack; pulumi destroy on this one only empties its state."
        )


def _moved(view: View, host: HostSettings) -> Iterator[str]:
    marker = view.facts(host).marker
    if marker and marker.cluster == view.cluster and marker.address != host.address and not is_vacant(view.facts(host)):
        yield (
            f"{label(host)}: this machine is in the cluster as {marker.address}, and an address can't change in place. "
            f"Put {marker.address} back, and remove the host in one run; then add it with the new address in another."
        )


def owns_data(view: View, host: HostSettings) -> bool:
    """A `member` folder with no log in it can't be started; on our own host it is ours to move aside."""
    facts, record = view.facts(host), view.record
    if facts.data is None:
        return view.is_ours(host)
    return facts.data.cluster in (record.founding and record.founding.cluster_id, *record.former_etcd)


def _data(view: View, host: HostSettings) -> Iterator[str]:
    facts, where = view.facts(host), rooted(host, layout.DATA)
    if "etcd" not in host.roles:
        return
    others = [path for path in facts.files.under(layout.DATA) if path not in _HARMLESS_IN_DATA]
    if facts.unmounted:
        yield (
            f"{label(host)}: the disk for {where} seems not to be mounted: {facts.unmounted}. "
            "Mount it; the host is not treated as wiped."
        )
    elif (facts.has(MEMBER) and not owns_data(view, host)) or (others and not facts.data and not view.is_ours(host)):
        yield f"{label(host)}: {where} holds data that is not this cluster's. Move it elsewhere, or use another host."


def _authorities(view: View, host: HostSettings) -> Iterator[str]:
    """On a host that is ours already, a strange authority is drift. On any other, it may be a cluster's only copy."""
    facts = view.facts(host)
    if view.is_ours(host) or not layout.is_control_plane(host):
        return
    keys = [key for key in view.keyring.keys if key.kind == "authority"]
    for authority in catalogue.AUTHORITIES:
        found = x509.private_key(facts.files.content(catalogue.key(authority.name)))
        if found and all(x509.public_pem(found) != signer(key, authority).public_pem for key in keys):
            yield (
                f"{label(host)}: {rooted(host, catalogue.key(authority.name))} is the key of another cluster's "
                f"authority. If that cluster is gone, move {rooted(host, layout.PKI)} elsewhere."
            )
            return
