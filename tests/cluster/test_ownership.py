"""Whose cluster it is: locks, lost and stale state, protection and destroy. One master.

The tests are one story: they share a cluster, and run in their order.
"""

import json

import pytest

from tests.support.stack import LONG_LEASES, PKI, eventually


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack("m1", protect=True, flags=LONG_LEASES)
    stack.up()
    stack.put("m1", "precious", "secrets")
    stack.cluster = stack.outputs()["clusterId"]
    return stack


@pytest.fixture(scope="module")
def other(new_shared_stack):
    return new_shared_stack()


def test_what_is_not_ours_is_refused_before_any_host_changes(new_stack):
    stack = new_stack("m1", "m2", "m3")
    data = stack.path("m3", "/var/lib/etcd/member/snap/db")
    data.parent.mkdir(parents=True)
    data.write_text("someone else's")
    said = stack.refused("up")
    assert f"m3 ({stack.address('m3')}): {stack.path('m3', '/var/lib/etcd')} holds data that is not this" in said


def test_protect_refuses_destroy(stack):
    assert "protect" in stack.refused("destroy")
    stack.settled()


def test_stale_state_puts_back_no_old_key_and_no_old_member(stack):
    old, settings = stack.folder / "old.json", json.dumps(stack.config)
    old.write_bytes(stack.read("pulumi", "stack", "export"))
    stack.config["rotate"] = {"serviceAccount": {"generation": 2}}
    stack.add("e1", "etcd")
    stack.up()
    stack.read("pulumi", "stack", "import", "--file", old)

    current, stack.config = stack.config, json.loads(settings)
    assert "the hosts use 2, and it is never lowered" in stack.refused("up")
    stack.config = current
    before = stack.fingerprint()
    stack.up()
    assert stack.fingerprint() == before
    stack.settled()


def test_an_empty_stack_is_refused_and_shown_the_line(stack, other):
    other.aim_at(stack)
    assert f"slipway:adopt: {stack.cluster}" in other.refused("up")


def test_two_runs_exclude_each_other_and_the_lock_dies_with_its_holder(stack, other):
    script, held = stack.folder / "hang.py", stack.folder / "held"
    script.write_text(
        "import asyncio, pathlib\n"
        "from pulumi_slipway.core.steps import Step\n"
        f"async def hang(*_): pathlib.Path({str(held)!r}).touch(); await asyncio.sleep(900)\n"
        "Step.perform = hang\n"
    )
    stack.path("m1", "/usr/local/bin/kubectl").unlink()
    holder = stack.start(*stack.command("up"), inject=script)
    eventually(held.exists, 120)
    other.config["adopt"] = stack.cluster
    assert "this cluster is being changed by stack test by " in other.refused("up")
    # It has the keys by now, and no Claim. Even so it founds nothing on empty hosts.
    other.host("m1")["root"], other.host("e1")["root"] = (str(other.folder / name) for name in ("m1", "e1"))
    stack.kill("m1")
    stack.kill("e1")
    assert "Every host is empty" in other.preview(ok=False)
    other.aim_at(stack)
    other.config["adopt"] = stack.cluster

    holder.kill()
    eventually(lambda: not stack.strays())
    stack.read("pulumi", "cancel", "--yes")
    stack.up()
    assert stack.path("m1", "/usr/local/bin/kubectl").exists()


def test_adoption_restarts_nothing_and_shuts_the_old_stack_out(stack, other):
    stack.config["protect"] = other.config["protect"] = False
    stack.up()
    pids, keys = stack.pids(), stack.path("m1", f"{PKI}/ca.key").read_text()
    other.up()
    assert (stack.pids(), stack.path("m1", f"{PKI}/ca.key").read_text()) == (pids, keys)
    assert other.outputs()["clusterId"] == stack.cluster
    assert other.client(other.outputs()["kubeconfig"]).get("/api/v1/namespaces/default/secrets/precious").is_success
    del other.config["adopt"]
    other.settled()

    assert "has been adopted by another stack" in stack.refused("up")
    before = stack.fingerprint()
    assert "It is left as it is" in stack.destroy()
    assert stack.fingerprint() == before


def test_hosts_that_are_all_empty_found_no_new_cluster(stack, other):
    for name in ("m1", "e1"):
        stack.kill(name)
        stack.path(name).rename(stack.folder / name)
    said = other.refused("up")
    assert "slipway restore FILE" in said and "pulumi destroy" in said
    for name in ("m1", "e1"):
        (stack.folder / name).rename(stack.path(name))
    other.up()


def test_another_clusters_host_is_refused(stack, new_stack):
    beside = new_stack("m1")
    beside.up()
    assert beside.outputs()["clusterId"] != stack.cluster and "precious" in stack.objects("m1", "secrets")
    beside.config["hosts"].append(stack.host("e1"))
    before = stack.fingerprint()
    assert f"in use by cluster {stack.cluster}" in beside.refused("up")
    assert stack.fingerprint() == before


def test_destroy_moves_data_and_keys_aside_and_up_makes_a_new_cluster(stack, other):
    key = stack.path("m1", f"{PKI}/ca.key").read_text()
    other.destroy()
    aside = stack.path("m1", "/var/lib/slipway/aside")
    assert not stack.pids() and not stack.path("m1", f"{PKI}/ca.key").exists()
    assert list(aside.glob("*/var/lib/etcd/member/wal/*.wal"))
    assert [path.read_text() for path in aside.glob(f"*{PKI}/ca.key")] == [key]
    other.up()
    assert other.outputs()["clusterId"] != stack.cluster and not stack.objects("m1", "secrets")
