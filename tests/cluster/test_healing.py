"""Hosts that die, are wiped or are renamed. One master, and etcd on hosts of its own behind real sshds.

The tests are one story: they share a cluster, and run in their order.
"""

import shutil
import socket

import pytest

from tests.hosts import machines
from tests.support.stack import PKI, eventually
from tests.support.witness import API, MANAGER, SCHEDULER, accepted, flag, restarted


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack()
    stack.add("m1", "master")
    for name in ("e1", "e2", "e3"):
        stack.add(name, "etcd", ssh=True)
    stack.up()
    stack.put("m1", "precious")
    return stack


@pytest.fixture(autouse=True)
def nothing_is_lost(stack):
    yield
    assert "precious" in stack.objects(stack.names("master")[0])


def test_a_disk_that_did_not_mount_is_not_a_wiped_host(stack):
    data, fstab = stack.path("e1", "/var/lib/etcd"), stack.path("e1", "/etc/fstab")
    stack.kill("e1")
    data.rename(data.with_name("disk"))
    data.mkdir()
    fstab.write_text("/dev/vdb /var/lib/etcd ext4 nofail 0 2\n")
    assert "/etc/fstab lists /var/lib/etcd, which is not mounted" in stack.refused("up")
    fstab.unlink()


def test_a_wiped_host_rejoins(stack):
    before = stack.members("e2")
    stack.wipe("e1")
    stack.up()
    after = stack.members("e1")
    assert [name for name in after if after[name] != before[name]] == ["e1"]


def test_a_member_that_wont_start_is_rolled_back_and_no_other_is_touched(stack):
    before = stack.pids()
    stack.config["flags"] = {"etcd": {"no-such-flag": 1}}
    said = stack.up(ok=False)
    del stack.config["flags"]
    assert "flag provided but not defined: -no-such-flag" in said and "it is ready again" in said
    assert len(restarted(before, stack.pids())) == 1 and stack.pids().keys() == before.keys()


def test_a_host_that_is_down_is_kept_and_blocks_only_what_is_unsafe(stack):
    stack.power_off("e3")
    assert "e3 could not be looked at" in stack.run(*stack.command("refresh"))
    assert stack.urn("Member::cluster-e3")

    stack.path("m1", "/usr/local/bin/kubectl").unlink()
    assert "Everything else is done" in stack.up(ok=False)
    assert stack.path("m1", "/usr/local/bin/kubectl").exists()
    assert sorted(stack.members("e1")) == ["e1", "e2", "e3"]

    stack.config["flags"] = {"etcd": {"snapshot-count": 20000}}
    assert "can't restart this etcd member: e3 is down" in stack.refused("preview")
    assert "would lose quorum" in stack.refused("up", "--target", stack.urn("Member::cluster-e1"))
    del stack.config["flags"]

    e2 = stack.host("e2")
    stack.remove("e2")
    assert "e3 is down, so 1 of the 2 remaining members would be up" in stack.refused("preview")
    # Pulumi 3.125 may itself trip over the resources that are gone, before Slipway is asked.
    said = stack.refused("up", "--target", stack.urn("Departures::cluster"))
    assert "would lose quorum" in said or "registered twice" in said
    stack.config["hosts"].append(e2)


def test_a_dead_member_is_evicted_and_then_replaced(stack):
    stack.remove("e3")
    stack.add("e4", "etcd", ssh=True)
    assert "removed without being reached. Left on it: its data in /var/lib/etcd" in stack.up()
    assert sorted(stack.members("e4")) == ["e1", "e2", "e4"]
    assert stack.address("e3") not in flag(stack, "m1", API, "etcd-servers")


def test_a_removed_host_that_comes_back_disturbs_nothing(stack):
    before = stack.etcd("e1", "maintenance/status")
    process = stack.start("sh", stack.path("e3", "/var/lib/slipway/services/etcd"))
    assert "permanently removed from the cluster" in stack.finish(process, 120)
    after = stack.etcd("e1", "maintenance/status")
    assert (after["leader"], after["raftTerm"]) == (before["leader"], before["raftTerm"])


def test_a_learner_that_never_starts_says_why_and_blocks_no_other(stack):
    stack.add("e5", "etcd")
    # It is taken between the preflight and the start.
    script = stack.folder / "occupy.py"
    script.write_text(
        "import socket\n"
        "from pulumi_slipway.etcd.api import Etcd\n"
        "add, held = Etcd.add_learner, []\n"
        "async def occupy(self, address):\n"
        "    await add(self, address)\n"
        "    held.append(socket.create_server((address, 2380)))\n"
        "Etcd.add_learner = occupy\n"
    )
    with socket.create_server((stack.address("e5"), 2380)):
        assert "port 2380 is in use" in stack.refused("preview")
    assert "address already in use" in stack.up(ok=False, inject=script)
    assert len(stack.etcd("e1", "cluster/member/list")["members"]) == 4

    stack.remove("e5")
    stack.power_on("e3")
    stack.add("e3", "etcd")
    stack.up()
    assert sorted(stack.members("e3")) == ["e1", "e2", "e3", "e4"]


def test_a_new_address_is_refused_with_the_way_to_do_it(stack):
    host = stack.host("m1")
    address, host["address"] = host["address"], stack.address("m9")
    assert f"Put {address} back, and remove the host in one run" in stack.refused("preview")
    host["address"] = address


def test_a_renamed_host_keeps_its_data(stack):
    before = stack.members("e2")
    stack.host("e1")["name"] = "e7"
    stack.up()
    assert eventually(lambda: stack.members("e2").get("e7")) == before["e1"]
    stack.settled()


def test_every_host_is_replaced_in_one_edit(stack):
    cluster = stack.outputs()["clusterId"]
    stack.config["hosts"] = []
    stack.add("m2", ssh=True)
    stack.up()
    assert list(stack.members("m2")) == ["m2"]
    assert list(stack.pids()) == list(stack.pids("m2"))
    outputs = stack.outputs()
    assert outputs["clusterId"] == cluster and accepted(stack.client(outputs["kubeconfig"]))


def test_a_host_that_loses_roles_keeps_nothing_of_them(stack):
    host = machines.add(stack, "m3", "master", "etcd", "balancer")
    stack.config["balancer"] = {"port": 8443}
    stack.up()
    assert len(stack.pids("m3")) == 5
    host["roles"] = ["master"]
    del stack.config["balancer"]
    stack.up()
    assert list(stack.members("m2")) == ["m2"]
    assert {service for _, service in stack.pids("m3")} == {API, MANAGER, SCHEDULER}
    assert list(stack.path("m3", "/var/lib/slipway/aside").glob("*/var/lib/etcd/member/wal/*.wal"))
    assert not [
        path for path in (f"{PKI}/etcd/peer.key", "/etc/slipway/haproxy.cfg") if stack.path("m3", path).exists()
    ]
    assert stack.outputs()["endpoint"] == f"{stack.address('m2')}:6443"


def test_the_last_master_is_neither_restarted_nor_removed(stack):
    stack.power_off("m3")
    stack.config["flags"] = {"apiserver": {"v": 2}}
    assert "it is the last one, with m3 down" in stack.refused("preview")
    del stack.config["flags"]
    stack.host("m2")["roles"] = ["etcd"]
    assert "No listed master answers: m3" in stack.refused("up")
    stack.host("m2")["roles"] = ["master", "etcd"]


def test_a_dead_master_is_turned_away_by_etcd(stack):
    stack.remove("m3")
    stack.up()
    assert stack.etcd("m2", "maintenance/status")
    for end in ("crt", "key"):
        theirs = stack.path("m3", f"{PKI}/apiserver-etcd-client.{end}")
        shutil.copy(theirs, stack.path("m2", f"{PKI}/etcd/healthcheck-client.{end}"))
    with pytest.raises(Exception, match=r"disconnected|reset|EOF|pipe"):
        stack.etcd("m2", "maintenance/status")
