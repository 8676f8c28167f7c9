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


def test_a_marker_with_another_address_refuses_a_destroy(stack):
    marker = stack.path("m1", "/var/lib/slipway/marker.json")
    marker.write_text(marker.read_text().replace(stack.address("m1"), stack.address("m2")))
    assert f"remove {marker}, and run again" in stack.refused("destroy")
    marker.unlink()
    stack.up()


def test_a_second_path_to_a_managed_file_is_refused(stack):
    stack.path("m1", "/usr/lib").mkdir(parents=True)
    stack.path("m1", "/lib").symlink_to("usr/lib")
    stack.config["files"] = [{"path": path, "content": "x"} for path in ("/lib/x.conf", "/usr/lib/x.conf")]
    assert "/usr/lib/x.conf is the same file as /lib/x.conf" in stack.refused("preview")
    del stack.config["files"]


def test_a_database_that_is_cut_short_is_no_backup(stack):
    stack.kill("m1")
    stack.slipway("backup", stack.folder / "whole", "--offline", "m1")
    assert "Name a new file" in stack.slipway("backup", stack.folder / "whole", "--offline", "m1", ok=False)
    database = stack.path("m1", "/var/lib/etcd/member/snap/db")
    whole = database.read_bytes()
    database.write_bytes(whole[:20_000])
    assert "is cut short or damaged" in stack.slipway("backup", stack.folder / "cut", "--offline", "m1", ok=False)
    assert not (stack.folder / "cut").exists()
    database.write_bytes(whole)
    stack.up()


def test_a_program_without_the_cluster_tears_it_down(stack):
    (stack.folder / "__main__.py").write_text("")
    stack.up()
    assert not stack.pids() and list(stack.path("m1").glob("var/lib/slipway/aside/*/var/lib/etcd/member"))
