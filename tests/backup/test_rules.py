"""The pure rules of a restore, and of the snapshot before an upgrade."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from pulumi_slipway.backup import restore, snapshot, space, staging
from pulumi_slipway.backup.format import Backup
from pulumi_slipway.config import Version
from pulumi_slipway.core import layout
from pulumi_slipway.core.record import Stance
from pulumi_slipway.errors import Refusal
from pulumi_slipway.etcd import quorum
from pulumi_slipway.etcd.api import Status
from pulumi_slipway.etcd.observe import Cluster

from tests.backup.samples import CLUSTER, NOW, OTHER, header, key, keyring, settings, view

OLD = ("1.33.4",) * 3


def backup(size=1 << 20, digest="d", **more):
    return Backup(Path(), header(**more), 0, size, digest)


def etcd(size=1 << 20, errors=()):
    return Cluster({"198.51.100.1": Status(1, 1, 1, Version(3, 5, 16), 1, 1, size, False, errors)})


def kept(hours, target="1.34.3", cluster=CLUSTER):
    when = NOW - timedelta(hours=hours)
    return f"{layout.SNAPSHOTS}/before-{target}-3.5.16-{when:%Y%m%dT%H%M%SZ}-{cluster[:8]}.backup"


@pytest.mark.parametrize(
    ("running", "paths", "taken"),
    [
        (("1.34.3",) * 3, [], False),
        (OLD, [], True),
        (OLD, [kept(0.9)], False),
        (OLD, [kept(1.1)], True),
        (OLD, [kept(0.1, target="1.34.2")], True),
        (OLD, [kept(0.1, cluster=OTHER)], True),
        (("1.34.3", "1.33.4", "1.33.4"), [kept(99)], False),
    ],
)
def test_when_a_snapshot_is_taken(running, paths, taken):
    kinds = [step.kind for step in snapshot.plan(view(running, paths), etcd())]
    assert kinds == (["check health", "take snapshot"] if taken else [])


def test_old_snapshots_go_only_after_the_new_one_and_only_this_cluster_s():
    steps = snapshot.plan(view(OLD, [kept(2), kept(3), kept(4), kept(5, cluster=OTHER)]), etcd())
    assert [step.kind for step in steps] == ["check health", "take snapshot", "prune snapshot"]
    assert kept(4) in steps[-1].text


def test_an_upgrade_is_refused_without_room_or_with_an_alarm():
    with pytest.raises(Refusal, match="has 1024 MiB free"):
        snapshot.plan(view(OLD, free=1 << 30), etcd(size=500 << 20))
    with pytest.raises(Refusal, match=r"NOSPACE.*slipway defrag"):
        snapshot.plan(view(OLD), etcd(errors=("memberID:1 alarm:NOSPACE ",)))


@pytest.mark.parametrize(
    ("seen", "file", "why"),
    [
        (view(), backup(), None),
        (view(), backup(kubernetes="1.33.4", etcd="3.4.16"), None),
        (view(kubernetes="1.33.4"), backup(kubernetes="1.33.4"), None),
        (view(), backup(keyring=None), None),
        (view(), backup(kubernetes="1.32.1"), "more than one minor version newer. Set 1.32.1"),
        (view(), backup(etcd="3.6.5"), "an older minor version. Set 3.6.5"),
        (view(network={"pods": "10.8.0.0/16"}), backup(), "made for 10.244.0.0/16"),
        (view(), backup(generation=2, keyring=None), "lacks the keys"),
        (view(free=1 << 30), backup(size=500 << 20), "needs 1256 MiB"),
    ],
)
def test_whether_a_backup_fits(seen, file, why):
    found = restore.findings(seen, file)
    assert (found and all(why in finding for finding in found)) if why else not found


def test_another_cluster_brings_only_its_encryption_key_which_no_setting_can_ask_for():
    [brought] = restore.brought(header(2, OTHER), CLUSTER)
    assert (brought.id, brought.generation) == (key("encryption", 2, OTHER).id, 0)


@pytest.mark.parametrize(
    ("then", "trusted", "unsettled"),
    [
        (Stance(active="new", trusted=("old", "new")), ("new",), False),
        (Stance(active="new", trusted=("old", "new"), unsettled=True), ("old", "new"), True),
        (Stance(active="old", trusted=("old",)), ("old", "new"), True),
    ],
)
def test_secrets_stay_readable(then, trusted, unsettled):
    stance = restore.reading(Stance(active="new", trusted=("new",), trust_from=2), then)
    assert stance == Stance(active="new", trusted=trusted, trust_from=2, unsettled=unsettled)


@pytest.mark.parametrize(
    ("asked", "held", "then", "generations"),
    [(2, 2, 1, [1, 2]), (2, 1, 1, [1]), (1, 2, 2, [2])],
    ids=["state is ahead", "state is lost", "settings are behind"],
)
def test_blank_hosts_get_the_newest_keys_and_never_a_retired_one(asked, held, then, generations):
    seen = view(keys=keyring(held), stored=False, rotate={"authority": {"generation": asked}})
    stance = restore.first_record(seen, header(then)).stances["authority"]
    assert [seen.keyring.get(one).generation for one in stance.trusted] == generations
    assert stance.active == stance.trusted[-1]


@pytest.mark.parametrize("cluster", [CLUSTER, OTHER])
def test_after_a_restore_onto_blank_hosts_is_killed_early_up_founds_nothing(cluster):
    blank = view(stored=False)
    marked = replace(blank, saved=restore.first_record(blank, header(cluster=cluster)))
    assert not marked.record.founding.open
    with pytest.raises(Refusal, match="slipway restore"):
        quorum.plan(marked, Cluster(), {})


def test_only_an_open_restore_of_the_same_snapshot_goes_on():
    begun = restore.founding(view(), backup())
    for is_open, digest, same in ((True, "d", True), (True, "other", False), (False, "d", False)):
        seen = replace(view(), saved=view().saved.but(founding=begun.model_copy(update={"open": is_open})))
        assert (restore.founding(seen, backup(digest=digest)).cluster_id == begun.cluster_id) == same


def test_an_old_etcd_is_warned_of():
    bumping = [staging.bumps(Version.parse(text)) for text in ("3.4.26", "3.4.27", "3.5.9", "3.5.10", "3.6.0")]
    assert bumping == [False, True, False, True, True]
    assert "can't bump" in next(restore.warnings(view(etcd="3.4.16"), header()))
    assert not list(restore.warnings(view(), header()))


@pytest.mark.parametrize(("flag", "quota"), [(None, 2 << 30), (0, 2 << 30), (8 << 30, 8 << 30), (-1, None)])
def test_the_quota(flag, quota):
    assert space.quota(settings(flags={"etcd": {"quota-backend-bytes": flag}})) == quota
