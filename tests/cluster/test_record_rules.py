"""The pure rules over the record: how it is rebuilt, and what it forbids."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pytest
from pulumi_slipway.certificates import keyring
from pulumi_slipway.certificates.placement import placement
from pulumi_slipway.config import Version, resolve
from pulumi_slipway.core import ending, layout, locking, versions
from pulumi_slipway.core.facts import Blind, Data, Facts
from pulumi_slipway.core.keyring import KINDS
from pulumi_slipway.core.record import Founding, Marker, Record, Stance
from pulumi_slipway.core.view import View
from pulumi_slipway.errors import Refusal, SlipwayError
from pulumi_slipway.host import lock
from pulumi_slipway.host.host import Host
from pulumi_slipway.host.local import LocalTransport
from pulumi_slipway.host.services import ServiceState
from pulumi_slipway.host.survey import Entry, Listing
from pulumi_slipway.host.system import System
from pulumi_slipway.lifecycle import ownership, removal, shrinking, transitions

NOW = datetime.now(UTC)
MASTERS = ("m1", "m2", "m3")
FOUNDING = Founding(token="t", founders=("198.51.100.1",), version="3.5.16", kubernetes="1.34.3", open=False)


def settings(*names, **more):
    hosts = [
        {"name": name, "address": f"198.51.100.{int(name[1:]) + 100 * (name[0] == 'w')}"}
        | {"roles": ["worker"] if name[0] == "w" else ["master", "etcd"]}
        for name in names or MASTERS
    ]
    return resolve({"kubernetes": "1.34.3", "etcd": "3.5.16", "hosts": hosts} | more, Path())


def rotated(generation, trust_from=1):
    return settings(rotate={kind: {"generation": generation, "trustFrom": trust_from} for kind in KINDS})


FIRST = keyring.plan(View(settings(), keyring.new_identity(), {}, NOW))[0]
IDENTITY = keyring.plan(View(rotated(2), FIRST, {}, NOW))[0]
CLUSTER = IDENTITY.keyring.cluster


def recorded(asked, active=1, trusted=(1,)):
    ids = {(key.kind, key.generation): key.id for key in IDENTITY.keyring.keys}
    stances = {k: Stance(active=ids[k, active], trusted=tuple(ids[k, n] for n in trusted)) for k in KINDS}
    return View(asked, IDENTITY, {}, NOW).record.but(stances=stances, founding=FOUNDING, serial=5)


def facts(contents, **more):
    entries = {path: Entry("file", 0o600, "root", 0, "", text) for path, text in contents.items() if text is not None}
    marker = Marker.load(contents.get(layout.MARKER))
    return Facts(Listing(entries, {"data folder": "yes"}), System(), **{"services": {}, "marker": marker} | more)


def installed(record, asked, instead=None, version="1.34.3", **more):
    """A view of hosts as a run left them with this record. `instead` has other content for some of their files."""
    blank = View(asked, IDENTITY, {host.address: facts({}) for host in record.roster}, NOW, record)
    seen = {host.address: facts({}) for host in asked.hosts}
    for host in record.roster:
        contents = {file.path: file.content for file in placement(blank, host).files}
        marker = Marker(cluster=CLUSTER, owner=record.owner, address=host.address)
        contents |= {layout.MARKER: marker.dump(), layout.RECORD: record.dump(), **(instead or {})}
        running = (
            {layout.API_SERVER: version, layout.ETCD: "3.5.16"} if "master" in host.roles else {"kubelet": version}
        )
        services = {name: ServiceState(1, version=number) for name, number in running.items()}
        data = Data(record.founding.cluster_id, 1) if "etcd" in host.roles else None
        seen[host.address] = facts(contents, **{"services": services, "data": data} | more)
    return View(asked, IDENTITY, seen, NOW, leads=record.roster)


def keys(record):
    return {kind: (stance.active, stance.trusted) for kind, stance in record.stances.items()}


@pytest.mark.parametrize(("active", "trusted"), [(1, (1,)), (1, (1, 2)), (2, (1, 2)), (2, (2,))])
@pytest.mark.parametrize("damage", [None, b"", b'{"format": 1, "clu', b"\xff\0", b"[" * 100_000, b'{"format": 1}'])
def test_a_lost_record_is_rebuilt_at_every_stage_of_a_rotation(active, trusted, damage):
    record = recorded(rotated(2), active, trusted)
    view = installed(record, rotated(2), {layout.RECORD: damage, layout.MARKER: damage})
    assert keys(view.stored) == keys(record) and view.stored.stances["encryption"].unsettled == (len(trusted) > 1)
    assert (view.stored.founding.cluster_id, view.stored.founding.open) == (FOUNDING.cluster_id, False)
    assert all(map(view.is_ours, record.roster)) and not ownership.findings(view, known=True)


def test_a_sound_record_is_never_corrected_by_hosts_that_lag_behind_it():
    stages = [recorded(rotated(2, 2), *stage) for stage in ((1, (1,)), (1, (1, 2)), (2, (1, 2)), (2, (2,)))]
    for before, after in pairwise(stages):
        assert installed(before, rotated(2, 2), {layout.RECORD: after.dump()}).stored == Record.load(after.dump())


def test_a_stale_record_trusts_no_retired_key_again():
    now = recorded(rotated(2, 2), 2, (2,))
    for stale in (recorded(settings()), recorded(rotated(2), 2, (1, 2))):
        found = installed(now, rotated(2, 2), {layout.RECORD: stale.dump()}).stored
        assert keys(found)["authority"] == keys(now)["authority"]
        assert keys(found)["serviceAccount"] == keys(now)["serviceAccount"]
        assert found.stances["encryption"].active == now.stances["encryption"].active


def test_a_stale_record_skips_no_host_that_the_state_knows():
    stale = recorded(settings("m1"))
    view = installed(recorded(settings()), settings("m1", "m2"), {layout.RECORD: stale.dump()})
    assert [host.name for host in view.stored.roster] == list(MASTERS)


def test_a_record_from_before_a_restore_is_believed_only_over_data_that_does_not_run():
    stale = recorded(settings())
    now = stale.but(founding=FOUNDING.model_copy(update={"token": "restored"}))
    running = installed(now, settings(), {layout.RECORD: stale.dump()})
    assert running.stored.founding.cluster_id == now.founding.cluster_id
    stopped = installed(now, settings(), {layout.RECORD: stale.dump()}, services={})
    assert all("If that file is an old copy, remove it" in line for line in ownership.findings(stopped, known=True))
    assert len(ownership.findings(stopped, known=True)) == 3


def test_a_host_key_of_a_later_release_does_not_make_a_record_unreadable():
    record = recorded(settings())
    fields = json.loads(record.dump())
    fields["roster"][0] |= {"addresses": ["2001:db8::1"], "ssh": {"user": "-x", "later": 1}}
    assert [host.address for host in Record.load(json.dumps(fields)).roster] == [h.address for h in record.roster]


def test_a_host_with_no_marker_at_an_unknown_address_is_not_taken():
    view = installed(recorded(settings()), settings(), {layout.MARKER: b""})
    moved = {**view.seen, "198.51.100.4": view.seen["198.51.100.3"]}
    [finding] = ownership.findings(replace(view, settings=settings("m1", "m2", "m4"), seen=moved), known=True)[:1]
    assert finding.startswith("m4 (198.51.100.4): Slipway has installed something on it, but")


def test_an_empty_stack_is_told_to_log_in_before_it_is_told_to_adopt():
    view = replace(installed(recorded(settings()), settings()), identity=keyring.new_identity(), leads=())
    [finding] = ownership.other_clusters(view)
    assert finding.index("pulumi login") < finding.index(f"slipway:adopt: {CLUSTER}")


WORKERS = tuple(f"w{number}" for number in range(1, 21))


@pytest.mark.parametrize(
    ("listed", "more", "line"),
    [
        (("m1", *WORKERS), {}, "[m2, m3]"),
        (("m1", *WORKERS), {"remove": ["m2"]}, "[m2, m3]"),
        (("m1", *WORKERS), {"remove": ["m2", "m3"]}, None),
        (("m1", *WORKERS), {"protect": False}, None),
        (("m1", "m2", "m4", *WORKERS), {}, None),
        (("m1", "m4", *WORKERS), {}, "[m2, m3]"),
        ((*MASTERS, *WORKERS[:-2]), {}, None),
        ((*MASTERS, *WORKERS[:-3]), {}, "[w18, w19, w20]"),
        ((*MASTERS, *WORKERS[:-3]), {"remove": ["w18"]}, None),
        ((*MASTERS, *WORKERS[:-3]), {"upgrade": {"maxUnavailable": 3}}, None),
    ],
)
def test_what_a_protected_cluster_may_lose(listed, more, line):
    found = list(shrinking.findings(installed(recorded(settings(*MASTERS, *WORKERS)), settings(*listed, **more))))
    assert [finding.rpartition("slipway:remove: ")[2] for finding in found] == ([line] if line else [])


def test_a_replacement_that_was_killed_goes_on_and_a_failed_join_can_be_taken_back():
    replacing = installed(recorded(settings()), settings("m1", "m2", "m4")).record
    assert not list(shrinking.findings(installed(replacing, settings("m1", "m2", "m4"))))
    growing = installed(recorded(settings()), settings(*MASTERS, "m4")).record
    view = installed(growing, settings())
    assert list(shrinking.findings(view))
    never_ran = replace(view.seen["198.51.100.4"], services={})
    assert not list(shrinking.findings(replace(view, seen={**view.seen, "198.51.100.4": never_ran})))


@pytest.mark.parametrize("hosts", [{"services": {}}, {"version": "1.33.4"}], ids=["nothing runs", "an old one is back"])
def test_no_version_goes_back_behind_the_data(hosts):
    view = installed(recorded(settings()), settings(kubernetes="1.33.4", etcd="3.4.16"), **hosts)
    assert [line.partition(" would be a downgrade")[0] for line in transitions.findings(view)] == [
        "slipway:kubernetes: the cluster's data was written by 1.34.3, so 1.33.4",
        "slipway:etcd: the cluster's data was written by 3.5.16, so 3.4.16",
    ]
    assert versions.reached(view).kubernetes == "1.34.3"


def test_a_new_cluster_gets_an_etcd_that_may_be_upgraded_and_an_old_one_keeps_its_own():
    chosen = {minor: settings(kubernetes=f"1.{minor}.0", etcd=None) for minor in range(30, 39)}
    defaults = {minor: str(versions.wanted_etcd(View(asked, IDENTITY, {}, NOW))) for minor, asked in chosen.items()}
    assert list(defaults.values()) == ["3.5.37"] * 4 + ["3.6.18"] * 3 + ["3.7.5"] * 2
    assert versions.wanted_etcd(installed(recorded(settings()), chosen[34])) == Version(3, 5, 16)


@pytest.mark.parametrize("locked", [(), (1,), (3,)])
def test_a_lock_on_a_minority_excludes_nobody(locked):
    view = installed(recorded(settings()).but(voters=tuple(f"198.51.100.{n}" for n in (1, 2, 3))), settings())
    view = replace(view, seen={**view.seen, "198.51.100.2": Blind("no answer", down=True)})
    locking._check_majority(view, [], ["198.51.100.1", "198.51.100.3"])
    with pytest.raises(Refusal, match=r"m2 \(198.51.100.2\).* can't be locked"):
        locking._check_majority(view, [], [f"198.51.100.{number}" for number in locked])


def test_a_lock_counts_as_lost_once_its_host_may_have_let_go(tmp_path, monkeypatch):
    async def sleep_through_it():
        host = settings().hosts[0].model_copy(update={"root": str(tmp_path), "connection": "local"})
        taken = await lock.Lock.take(Host(host, LocalTransport()), "a test")
        before, now = taken.held, lock.time.time()
        with monkeypatch.context() as patch:
            patch.setattr(lock.time, "time", lambda: now + 30)
            after = taken.held
        await taken.release()
        return before, after

    assert asyncio.run(sleep_through_it()) == (True, False)


@pytest.mark.parametrize(
    ("begun", "hooks", "last"),
    [
        ([], False, "Nothing was changed."),
        ([], True, "Nothing was changed, except by any `before` hook that ran."),
        (["m2", None, "m1", "m2"], True, "This run stopped after 4 steps, on m1, m2. It is safe to run again."),
    ],
)
def test_the_last_line_is_true_also_of_a_refusal_that_another_error_quotes(begun, hooks, last):
    for error in (Refusal(["No."]), SlipwayError(str(Refusal(["No."])))):
        assert str(ending.truthful(error, begun, hooks)) == f"No.\n{last}"


def test_which_options_of_the_engine_leave_resources_out():
    for option in ("--target", "--target=urn:x", "-t", "-turn:x", "-yt", "--exclude"):
        with pytest.raises(Refusal, match="not torn down"):
            removal.check_whole(["pulumi", "destroy", option])
    removal.check_whole(
        ["pulumi", "destroy", "-y", "-s", "test", "-stest", "--exclude-protected", "--target-dependents"]
    )
