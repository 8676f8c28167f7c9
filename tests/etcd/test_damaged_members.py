"""Members whose data is damaged or stale. One master, and etcd on three hosts of its own.

The tests are one story: they share a cluster, and run in their order.
"""

import base64
import json
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest
from pulumi_slipway.host.services.process import Processes

from tests.etcd import harm
from tests.support.stack import eventually

MEMBERS = ("e1", "e2", "e3")
# The provider is shown a unit that systemd keeps restarting, which the Quorum saw in a moment when it ran.
LOOPING = """
from pulumi_slipway.etcd.quorum import Quorum
from pulumi_slipway.host.services.process import Processes

status = Processes.status
waiting = 'if ! alive && [ -e "$pidfile" ]; then echo ActiveState=activating; fi'
Processes.status = lambda self, name: f"{status(self, name)}\\n{waiting}"


async def nothing(self):
    return []


Quorum.plan = nothing
"""


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack()
    stack.add("m1", "master")
    for name in MEMBERS:
        stack.add(name, "etcd")
    stack.up()
    stack.put("m1", "precious")
    return stack


@pytest.fixture(autouse=True)
def nothing_is_lost(stack):
    yield
    for name in stack.names("etcd"):
        assert stack.etcd(name, "kv/range", {"key": encoded("/registry/configmaps/default/precious")})["count"] == "1"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def data(stack, name):
    return stack.path(name, "/var/lib/etcd/member")


def asides(stack):
    return {name: len(list(stack.path(name).glob("var/lib/slipway/aside/*/var/lib/etcd/member"))) for name in MEMBERS}


def by_role(stack):
    """The leader, and then the followers."""
    leader = stack.etcd("e1", "maintenance/status")["leader"]
    ids = stack.members("e1")
    return sorted(ids, key=lambda name: ids[name] != leader)


def start(stack, name):
    """As an operator would, with no run."""
    script = Processes(SimpleNamespace(root=str(stack.path(name)))).start("etcd")
    subprocess.run(["sh", "-ec", script], check=True)

    def serves():
        with suppress(httpx.HTTPError):
            return stack.etcd(name, "kv/range", {"key": encoded("any")})

    eventually(serves)


class Rebuilt:
    """After the block, this member alone has a new id, and its old data is aside."""

    def __init__(self, stack, name):
        self._stack, self._name = stack, name

    def __enter__(self):
        self._ids, self._asides = self._stack.members("e1"), asides(self._stack)

    def __exit__(self, error, *_):
        if error is None:
            ids = self._stack.members(self._name)
            assert [name for name in MEMBERS if ids[name] != self._ids[name]] == [self._name]
            assert asides(self._stack) == self._asides | {self._name: self._asides[self._name] + 1}


def test_an_old_copy_that_is_put_back_is_moved_aside_and_the_member_joins_anew(stack):
    name, old = by_role(stack)[1], stack.folder / "old"
    with Rebuilt(stack, name):
        harm.copy(data(stack, name), old)
        for number in range(50):
            stack.put("m1", f"secret-{number}", "secrets")
        stack.kill(name)
        harm.copy(old, data(stack, name))
        assert "is out of range" in stack.up()
    stack.settled()


def test_a_member_that_systemd_keeps_restarting_on_a_cut_database_joins_anew(stack):
    name, script = by_role(stack)[1], stack.folder / "looping.py"
    script.write_text(LOOPING)
    with Rebuilt(stack, name):
        stack.kill(name)
        harm.cut_database(data(stack, name))
        assert "its database can't be read" in stack.up(inject=script)


def test_a_leader_that_runs_on_a_zeroed_log_hands_over_and_joins_anew(stack):
    name = by_role(stack)[0]
    with Rebuilt(stack, name):
        harm.zero_log_head(data(stack, name))
        stack.up()


def test_under_the_alarm_the_member_that_differs_is_rebuilt_and_not_the_one_that_is_named(stack):
    _, named, corrupt = by_role(stack)
    with Rebuilt(stack, corrupt):
        database = data(stack, corrupt) / "snap/db"
        eventually(lambda: b"precious" in database.read_bytes())
        stack.kill(corrupt)
        database.write_bytes(database.read_bytes().replace(b"precious", b"precioux"))
        start(stack, corrupt)
        alarm = {"action": "ACTIVATE", "memberID": stack.members(named)[named], "alarm": "CORRUPT"}
        stack.etcd(named, "maintenance/alarm", alarm)
        stack.up()
    stack.put("m1", "written-again")


def test_without_a_quorum_the_damage_is_named_and_with_one_a_copy_of_another_member_joins_anew(stack):
    with Rebuilt(stack, "e3"):
        before, whole = asides(stack), stack.folder / "whole"
        for name in MEMBERS:
            stack.kill(name)
        harm.copy(data(stack, "e2"), whole)
        harm.copy(whole, data(stack, "e3"))
        harm.garble_log(data(stack, "e2"))
        said = stack.up(ok=False)
        assert "its data is damaged or stale" in said and "--offline e2" in said and "slipway restore" in said
        assert asides(stack) == before and ("e3", "etcd") not in stack.pids()

        harm.copy(whole, data(stack, "e2"))
        stack.up()


def test_an_old_record_that_says_that_the_founding_is_open_moves_no_data(stack):
    before, ids = asides(stack), stack.members("e1")
    for name in ("m1", *MEMBERS):
        stack.kill(name, "etcd")
        path = stack.path(name, "/var/lib/slipway/record.json")
        record = json.loads(path.read_text())
        record["founding"]["open"] = True
        path.write_text(json.dumps(record) + "\n")
    # With the master rebuilt, only the data itself shows that the cluster was in use.
    stack.wipe("m1")
    stack.remove("e3")
    stack.up()
    assert stack.members("e1") == {name: ids[name] for name in ("e1", "e2")}
    assert asides(stack) == before | {"e3": before["e3"] + 1}
    assert "precious" in stack.objects("m1")


def test_a_single_member_with_a_zeroed_log_is_left_alone_and_the_way_out_works(stack):
    stack.remove("e2")
    stack.up()
    harm.zero_log_head(data(stack, "e1"))
    assert "don't stop it" in stack.refused("up")
    stack.kill("e1")
    assert "slipway backup FILE --offline e1" in stack.refused("up")
    stack.slipway("backup", stack.folder / "backup", "--offline", "e1")
    stack.slipway("restore", stack.folder / "backup", "--yes")
    assert "precious" in stack.objects("m1")
