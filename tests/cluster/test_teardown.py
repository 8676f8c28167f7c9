"""Only the removal of a cluster from the program tears it down. One master.

The tests are one story: they share a cluster, and run in their order.
"""

import json

import pytest

from tests.library.programs import resources


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack("m1", clients=[])
    stack.up()
    stack.serving = stack.pids()
    return stack


def claims(stack):
    return [one for one in resources(stack) if one["type"] == "slipway:index:Claim"]


def test_a_replaced_claim_is_only_forgotten(stack):
    stack.up("--replace", stack.urn("Claim::cluster"))
    assert stack.pids() == stack.serving and len(claims(stack)) == 1


def test_a_claim_that_waits_to_be_deleted_is_only_forgotten_whatever_was_edited(stack):
    state = json.loads(stack.read("pulumi", "stack", "export"))
    listed = state["deployment"]["resources"]
    listed.append({**claims(stack)[0], "delete": True})
    (stack.folder / "pending.json").write_text(json.dumps(state))
    stack.read("pulumi", "stack", "import", "--file", stack.folder / "pending.json")
    stack.config["ssh"] = {"bastion": f"{stack.network}.2"}
    stack.up()
    assert stack.pids() == stack.serving and len(claims(stack)) == 1


@pytest.mark.parametrize("target", ["Claim::cluster", "Keyring::cluster"])
def test_a_targeted_destroy_tears_nothing_down(stack, target):
    said = stack.refused("destroy", "--target", stack.urn(target), "--target-dependents")
    assert "The cluster is not torn down by a run with --target" in said


def test_a_program_that_fails_deletes_nothing_even_if_told_to_go_on(stack):
    stack.config["no-such-setting"] = 1
    stack.refused("up", "--continue-on-error")
    del stack.config["no-such-setting"]
    stack.up()
    assert stack.pids() == stack.serving


def test_a_program_without_the_cluster_tears_it_down(stack):
    (stack.folder / "__main__.py").write_text("")
    stack.up()
    assert not stack.pids() and list(stack.path("m1").glob("var/lib/slipway/aside/*/var/lib/etcd/member"))
