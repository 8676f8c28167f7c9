"""The small cluster that a sequence works on."""

from tests.soak.scenarios import SshStack
from tests.support.relay import Relay
from tests.support.stack import FEW_CONTROLLERS, OLDER_KUBERNETES


class Cluster(SshStack):
    """It begins as one master on the older versions, so that it can be upgraded."""

    def __init__(self, folder):
        super().__init__(folder, "m1", controllers=f"{FEW_CONTROLLERS},deployment-controller")
        self.config["kubernetes"] = OLDER_KUBERNETES
        # The master that `endpoint` leads to, while that is set.
        self.endpoint_master = None
        # By path: what a fault left there, and what was there before it.
        self.harmed = {}
        # By path: each content that a file of ours has had after a round, the oldest first.
        self.history = {}
        # Whether this round has already taken away a member's data.
        self.weakened = False
        # By name, the roles of the hosts that were listed when the round began.
        self.applied = {}
        # Tells the guarantees that the test itself has struck a host.
        self.strike = None
        self._relays = []

    def begin_round(self, strike):
        self.applied = {host["name"]: list(host["roles"]) for host in self.config["hosts"]}
        self.harmed, self.weakened, self.strike = {}, False, strike

    def can_lose_a_member(self):
        """Whether three members run, and none has lost its data in this round."""
        return not self.weakened and sum("etcd" in roles for roles in self.applied.values()) >= 3

    def listed(self):
        return [host["name"] for host in self.config["hosts"]]

    def enlist(self, name, *roles):
        """A host that was lost for good comes back as a blank machine."""
        if name in self.dead:
            self.wipe(name)
            self.dead.discard(name)
            self.power_on(name)
        self.add(name, *roles)

    def point_endpoint_at(self, master):
        """Through a relay with an address of its own, as a balancer has. None goes back to the default."""
        self.endpoint_master = master
        self.config.pop("endpoint", None)
        if master:
            relay = Relay(self.address(master), 6443, address=f"{self.network}.{200 + len(self._relays) % 50}")
            self._relays.append(relay)
            self.config["endpoint"] = f"{relay.address}:{relay.port}"

    def close(self):
        for relay in self._relays:
            relay.close()
        super().close()
