"""The pure rules for damaged members, and for a founding that an old record says is open."""

from dataclasses import replace
from pathlib import Path

import pytest
from pulumi_slipway.config import Version
from pulumi_slipway.core import layout
from pulumi_slipway.core.daemons import Daemon
from pulumi_slipway.core.facts import Blind, Data
from pulumi_slipway.core.record import Founding
from pulumi_slipway.errors import Refusal
from pulumi_slipway.etcd import corruption, crashes, founding, member, quorum
from pulumi_slipway.etcd.api import Member, Status
from pulumi_slipway.etcd.data import MEMBER
from pulumi_slipway.etcd.observe import Cluster
from pulumi_slipway.host.services import Service, ServiceState
from pulumi_slipway.host.survey import Entry, Listing

from tests.backup import samples

LOGS = sorted(Path(__file__).with_name("logs").iterdir())
START = '{"level":"info","msg":"starting an etcd server"}\n'
ZEROED = Data(cluster=0, member=0)


def verdict(log):
    crash = crashes.last(log)
    return crash and crashes.damage(crash)


@pytest.mark.parametrize("log", LOGS, ids=lambda path: path.stem)
def test_real_crashes_on_damaged_data_are_known(log):
    assert verdict(log.read_text())


@pytest.mark.parametrize(
    "then",
    [
        START,
        START + '{"level":"fatal","msg":"discovery failed","error":"listen tcp: bind: address already in use"}',
        START + '{"level":"fatal","msg":"failed to read WAL","error":"open 0.wal: permission denied"}',
        START + '{"level":"fatal","msg":"failed to commit tx","error":"no space left on device"}',
        START + '{"level":"panic","msg":"failed to open database","error":"timeout"}\npanic: failed to open database',
        START + '{"level":"fatal","msg":"invalid downgrade; server version is lower than determined cluster version"}',
        START + "fatal error: runtime: out of memory\n\ngoroutine 1 [running]:\ngo.etcd.io/bbolt.(*DB).mmap(0x1)",
        START + "panic: nil map\n\ngoroutine 1 [running]:\nmain.run(0x1)\ngo.etcd.io/bbolt.(*DB).View(0x1)",
        "flag provided but not defined: -no-such-flag\nUsage:",
        'invalid value "x" for flag -snapshot-count: parse error',
        "etcd.service: Failed at step EXEC spawning /opt/slipway/etcd/bin/etcd: No such file or directory",
    ],
)
def test_another_cause_is_no_damage_even_after_an_earlier_crash_on_the_data(then):
    assert not any(verdict(f"{log.read_text()}{then}\n") for log in LOGS)


def address(number):
    return f"198.51.100.{number}"


def seen(*hosts, recorded=None, listed=None):
    """A view and what etcd says. Each host is `up`, `stopped`, `looping`, `down` or `wiped`, and may be `zeroed`."""
    numbers = range(1, len(hosts) + 1)
    entries = [{"name": f"m{n}", "address": address(n), "roles": ["master", "etcd"]} for n in numbers]
    view = samples.view(("1.34.3",) * len(hosts), hosts=entries)
    voters = tuple(map(address, numbers))
    first = Founding(token="t", founders=voters, version="3.5.16", open=False)
    facts, statuses = {}, {}
    for number, words in zip(numbers, hosts, strict=True):
        data = None if "wiped" in words else ZEROED if "zeroed" in words else Data(first.cluster_id, number)
        facts[address(number)] = Blind("no route", down=True)
        if words != "down":
            facts[address(number)] = replace(
                view.seen[address(number)],
                data=data,
                files=Listing({MEMBER: Entry("folder", 0o700, "etcd", 1, "")} if data else {}),
                services={layout.ETCD: ServiceState(1 if "up" in words else None, looping="looping" in words)},
            )
        if "up" in words:
            statuses[address(number)] = Status(first.cluster_id, number, 0, Version(3, 5, 16), 1, 1, 1, False, ())
    if 2 * len(statuses) > len(hosts):
        leader = next(iter(statuses.values())).member
        statuses = {at: replace(status, leader=leader) for at, status in statuses.items()}
    members = tuple(Member(n, f"m{n}", layout.peer_url(address(n)), False, True) for n in numbers)
    record = view.saved.but(roster=view.settings.hosts, voters=voters, founding=recorded(first) if recorded else first)
    settings = samples.settings(hosts=entries[:listed])
    return replace(view, seen=facts, saved=record, settings=settings), Cluster(
        statuses, {}, members if statuses else None
    )


def daemons(view):
    service = Service(layout.ETCD, "", ("etcd",))
    return {host: Daemon(host, view.facts(host), service, None, {}) for host in view.visible(view.settings.hosts)}


def kinds(steps):
    return [kind for step in steps for kind in (kinds(step.parts) if step.parts else [step.kind])]


def last_member_s_plan(*hosts):
    view, cluster = seen(*hosts)
    return kinds(member.plan(view, cluster, daemons(view)[view.settings.hosts[-1]]))


@pytest.mark.parametrize("hosts", [("up", "up", "up zeroed"), ("up", "up zeroed"), ("up zeroed",) * 3])
def test_a_running_member_with_a_zeroed_log_leaves_in_its_turn_before_it_is_stopped(hosts):
    view, cluster = seen(*hosts)
    assert not quorum.plan(view, cluster, daemons(view))
    assert last_member_s_plan(*hosts)[:4] == ["evict member", "check quorum", "stop service", "move data aside"]


@pytest.mark.parametrize("hosts", [("up zeroed",), ("up wiped",), ("up", "down", "up zeroed"), ("down", "up wiped")])
def test_a_member_that_is_needed_is_never_stopped_on_its_lost_data(hosts):
    with pytest.raises(Refusal, match=r"don't stop it.*slipway backup.*slipway restore"):
        last_member_s_plan(*hosts)


def test_a_member_is_not_evicted_if_it_could_not_join_again():
    with pytest.raises(Refusal, match=r"(?s)m5 .* must leave and join anew.*Bring m4 back"):
        last_member_s_plan("up", "up", "up", "down", "up zeroed")


def test_a_stopped_member_with_a_zeroed_log_is_evicted_beside_a_quorum():
    view, cluster = seen("up", "up", "looping zeroed")
    assert kinds(quorum.plan(view, cluster, daemons(view))) == ["evict member"]


@pytest.mark.parametrize(
    "hosts", [("zeroed",), ("up", "zeroed"), ("stopped", "zeroed", "zeroed"), ("up", "down", "zeroed")]
)
def test_without_a_quorum_a_zeroed_log_is_named_with_the_way_out(hosts):
    view, cluster = seen(*hosts)
    with pytest.raises(Refusal, match=r"damaged write-ahead log.*slipway restore.*--offline m\d"):
        quorum.plan(view, cluster, daemons(view))


def test_no_data_is_moved_before_a_quorum_was_seen():
    steps = last_member_s_plan("looping zeroed")
    assert steps.index("check quorum") < min(steps.index("stop service"), steps.index("move data aside"))


def test_a_member_between_two_crashes_is_not_passed_over():
    assert "revive service" in last_member_s_plan("up", "up", "looping")


@pytest.mark.parametrize(
    ("digests", "accused", "evicted"),
    [
        ("aab", {3}, ["m3"]),
        ("baa", {2, 3}, ["m1"]),
        ("aaa", {2}, ["m2"]),
        ("aab", {0}, ["m3"]),
        ("aa", {2}, []),
        ("aaa", {99}, []),
        ("a", {99}, []),
        ("abc", {3}, None),
        ("ab", {2}, None),
        ("a", {1}, None),
        ("aa-", {3}, None),
    ],
)
def test_who_is_rebuilt_under_the_alarm(digests, accused, evicted):
    view, cluster = seen(*("down" if digest == "-" else "up" for digest in digests))
    found = {address(number): digest for number, digest in enumerate(digests, 1) if digest != "-"}
    evidence = corruption.Evidence(frozenset(accused), found)
    if evicted is None:
        with pytest.raises(Refusal, match="CORRUPT"):
            corruption.plan(view, cluster, evidence)
    else:
        *evictions, last = corruption.plan(view, cluster, evidence)
        assert ([step.host.name for step in evictions], last.kind) == (evicted, "clear alarm")


def reopened(**changes):
    return lambda first: first.model_copy(update={"open": True, **changes})


def founding_plan(*hosts, used=("m1 has had an API server",), **more):
    view, _ = seen(*hosts, **more)
    return kinds(founding.plan(view, Cluster(), daemons(view), used))


@pytest.mark.parametrize("listed", [2, 3])
@pytest.mark.parametrize("third", ["stopped", "wiped", "zeroed", "down"])
def test_an_open_founding_that_has_been_in_use_is_only_closed(third, listed):
    assert founding_plan("stopped", "stopped", third, recorded=reopened(), listed=listed) == ["close founding"]


@pytest.mark.parametrize(
    ("host", "recorded"),
    [
        ("stopped", lambda _: None),
        ("stopped", reopened(token="earlier")),
        ("wiped", reopened()),
        ("zeroed", reopened()),
    ],
)
def test_a_cluster_that_has_been_in_use_is_never_founded_again(host, recorded):
    with pytest.raises(Refusal, match=r"m1 has had an API server.*never founds"):
        founding_plan(host, recorded=recorded)
    assert "allow first start" in founding_plan(host, recorded=recorded, used=())


@pytest.mark.parametrize(("third", "listed"), [("wiped", 3), ("stopped", 2)])
def test_a_restore_whose_data_a_quorum_has_in_place_is_not_asked_for_again(third, listed):
    steps = founding_plan("stopped", "stopped", third, used=(), recorded=reopened(snapshot="d"), listed=listed)
    assert steps == ["close founding"]
    with pytest.raises(Refusal, match="slipway restore"):
        founding_plan("stopped", "wiped", "wiped", used=(), recorded=reopened(snapshot="d"), listed=listed)
