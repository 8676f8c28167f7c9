"""The resource that makes the cluster's keys, so that they are in state before any host has them."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

from ..core.facts import Facts
from ..core.keyring import KINDS, Identity, Keyring, asked
from ..core.resource import Outputs, StateResource
from ..core.view import View
from ..errors import Refusal
from .authorities import new_key


def new_identity() -> Identity:
    return Identity(owner=str(uuid.uuid4()), keyring=Keyring(cluster=str(uuid.uuid4())))


class KeyringResource(StateResource):
    secret_outputs = ("keys",)
    late_outputs = ("clusterId",)

    async def derive(self) -> tuple[Outputs, list[str]]:
        held = self.site.identity.adopting(self.site.settings.adopt)
        identity, changes = plan(await replace(self.site, identity=held).view())
        return {"keys": identity.dump().decode(), "clusterId": identity.keyring.cluster}, changes


def plan(view: View) -> tuple[Identity, list[str]]:
    keyring, settings, changes = view.keyring, view.settings, []
    if settings.adopt and not keyring.keys:
        raise Refusal([_not_adoptable(view)])
    if len(keyring.keys) > len(view.identity.keyring.keys):
        changes.append(f"take the keys of cluster {view.cluster} from its masters into state")
    for kind in KINDS:
        if keyring.wanted(kind, settings) is None:
            keyring = keyring.union([new_key(kind, settings, keyring, datetime.now(UTC))])
            changes.append(f"make the {kind} key, generation {asked(kind, settings).generation}")
    return view.identity.model_copy(update={"keyring": keyring}), changes


def _not_adoptable(view: View) -> str:
    found = {facts.marker.cluster for facts in view.seen.values() if isinstance(facts, Facts) and facts.marker}
    advice = (
        f"The hosts are marked as cluster {', '.join(sorted(found - {view.cluster}))}."
        if found - {view.cluster}
        else "List a master of it that is up or, to found a new cluster, remove the line."
    )
    return f"slipway:adopt: no listed master that answers has the keys of cluster {view.cluster}. {advice}"
