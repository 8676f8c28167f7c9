"""A master with an etcd member goes into maintenance, is switched off, and comes back."""

import json


def leader(stack, through):
    status = stack.etcd(through, "maintenance/status")
    return next(name for name, member in stack.members(through).items() if member == status["leader"])


def test_a_master_is_spared_left_alone_and_counted_as_down(new_stack):
    stack = new_stack(clients=[])
    for name, roles in (("m1", ["master"]), ("m2", ["master", "etcd"]), ("e1", ["etcd"]), ("e2", ["etcd"])):
        stack.add(name, *roles, ssh=name == "m2")
    stack.up()
    if (first := leader(stack, "m2")) != "m2":
        stack.etcd(first, "maintenance/transfer-leadership", {"targetID": stack.members("m2")["m2"]})
    assert "is not a host of this cluster" in stack.slipway("maintenance", "start", "m9", "--yes", ok=False)

    stack.slipway("maintenance", "start", "m2", "--yes")
    assert leader(stack, "e1") != "m2"
    assert {service for _, service in stack.pids("m2")} == {"etcd", "kube-apiserver"}
    assert "with m2 down, 1 of etcd's 3 members" in stack.slipway("maintenance", "start", "e1", "--yes", ok=False)

    before = {key: value for key, value in stack.fingerprint().items() if "/hosts/m2/" in str(key) or key[0] == "m2"}
    stack.config["flags"] = {"scheduler": {"v": 2}}
    assert "slipway maintenance end m2" in stack.up()
    assert before.items() <= stack.fingerprint().items() and len(stack.pids("m2")) == 2
    stack.config["flags"]["etcd"] = {"snapshot-count": 5000}
    assert "m2 is down" in stack.refused("preview")
    del stack.config["flags"]

    stack.power_off("m2")
    assert "Bring it back first" in stack.slipway("maintenance", "end", "m2", "--yes", ok=False)
    stack.power_on("m2")
    stack.slipway("maintenance", "end", "m2", "--yes")
    assert len(stack.pids("m2")) == 4 and stack.api("m2").get("/readyz").is_success
    for name in ("m1", "m2"):
        assert "maintenance" not in json.loads(stack.path(name, "/var/lib/slipway/record.json").read_text())

    stack.power_off("m2")
    assert "set SLIPWAY_ABANDON_HOSTS=m2" in stack.refused("destroy")
    assert "abandoned" in stack.destroy(SLIPWAY_ABANDON_HOSTS="m2")
    assert not stack.pids() and stack.path("m2", "/var/lib/etcd/member").exists()
