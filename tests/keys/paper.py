"""The model's cluster with keys of its own: the real plans of the Keyring and the Rotation, over its key files."""

from datetime import UTC, datetime
from unittest.mock import patch

from pulumi_slipway.certificates import catalogue, keyring, proof, x509
from pulumi_slipway.certificates.authorities import Trust
from pulumi_slipway.certificates.placement import placement
from pulumi_slipway.lifecycle import rotation

from tests.support.model import blank, host


class Paper:
    def __init__(self):
        self.config = {"hosts": [host("m1"), host("w1")], "certificates": {}}
        self.identity, self.record, self.files = keyring.new_identity(), None, {}

    def ask(self, authority, generation=1, trust_from=1):
        self.config["certificates"]["authority"] = authority and authority.pair
        self.config["rotate"] = {"authority": {"generation": generation, "trustFrom": trust_from}}
        return self

    @property
    def view(self):
        cluster = blank(**self.config).but(identity=self.identity, saved=self.record, now=datetime.now(UTC))
        if self.record:
            cluster = cluster.marked()
        for one in cluster.settings.hosts:
            cluster = cluster.with_files(one.name, self.files.get(one.address, {}))
        return cluster.view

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
