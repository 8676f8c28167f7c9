"""A cluster on paper: the real plans of the Keyring and the Rotation, over hosts that are only their files."""

from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from pulumi_slipway.certificates import catalogue, keyring, proof, x509
from pulumi_slipway.certificates.authorities import Trust
from pulumi_slipway.certificates.placement import placement
from pulumi_slipway.config import resolve
from pulumi_slipway.core.facts import Facts
from pulumi_slipway.core.record import Marker
from pulumi_slipway.core.view import View
from pulumi_slipway.host.survey import Entry, Listing
from pulumi_slipway.host.system import System
from pulumi_slipway.lifecycle import rotation


def host(name, *roles):
    number = int(name[1:]) + (10 if name.startswith("w") else 0)
    return {"name": name, "address": f"198.51.100.{number}", "roles": list(roles or ("master", "etcd"))}


class Paper:
    def __init__(self):
        self.config = {"kubernetes": "1.34.3", "hosts": [host("m1"), host("w1", "worker")], "certificates": {}}
        self.identity, self.record, self.files = keyring.new_identity(), None, {}

    def ask(self, authority, generation=1, trust_from=1):
        self.config["certificates"]["authority"] = authority and authority.pair
        self.config["rotate"] = {"authority": {"generation": generation, "trustFrom": trust_from}}
        return self

    @property
    def view(self):
        settings, seen = resolve(self.config, Path("/nonexistent")), {}
        for one in settings.hosts:
            files = self.files.get(one.address, {})
            entries = {path: Entry("file", 0o600, "root", len(data), "", data) for path, data in files.items()}
            marker = Marker(cluster=self.identity.keyring.cluster, owner=self.identity.owner, address=one.address)
            seen[one.address] = Facts(Listing(entries), System(), {}, marker if self.record else None)
        return View(settings, self.identity, seen, datetime.now(UTC), self.record)

    @property
    def trust(self):
        return Trust.of(self.view, catalogue.CLUSTER_CA)

    def make_keys(self):
        """All that a run does which the guard then refuses."""
        # RSA keys are slow to make.
        with patch.object(x509, "new_token_key", x509.new_key):
            self.identity, changes = keyring.plan(self.view)
        return changes

    def up(self, passes=4):
        self.make_keys()
        self._settle(self.view.record)
        for step in rotation.plan(self.view)[:passes]:
            self._settle(self.record.but(stances=step.action._stances))
        return self

    def up_unproven(self, passes=4):
        """As a release that tried no CA did."""
        with patch.object(proof, "findings", return_value=[]), patch.object(proof, "new_authority", return_value=[]):
            return self.up(passes)

    def _settle(self, record):
        self.record = record
        view = self.view
        for one in view.settings.with_role("master"):
            self.files[one.address] = {file.path: file.content for file in placement(view, one).files}
