"""What `status` counts as left to do, without a cluster."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
from pulumi_slipway.backup import schedule
from pulumi_slipway.certificates.keyring import plan
from pulumi_slipway.cli import lapses
from pulumi_slipway.cli.drift import hook_changes
from pulumi_slipway.cli.state import State
from pulumi_slipway.core import layout
from pulumi_slipway.core.keyring import Identity, Keyring
from pulumi_slipway.hooks.job import Job
from pulumi_slipway.host.host import Host
from pulumi_slipway.host.local import LocalTransport
from pulumi_slipway.host.survey import Entry, Listing

from tests.backup.samples import CLUSTER, NOW, view
from tests.config.samples import host, issue, settings

HOOK = {"name": "a", "when": "after", "create": "true"}


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        ({}, []),
        ({"hooks": []}, ["m1: undo the hook a"]),
        ({"hooks": [HOOK | {"create": "false"}]}, ["m1: undo the hook a, and run it again"]),
        ({"hooks": [HOOK | {"delete": "true"}]}, ["m1: note the new settings of the hook a in the state"]),
        ({"hosts": [host(), host(2, "client")]}, ["m2: run the hook a"]),
    ],
)
def test_hooks(edit, changes):
    state = State(hooks=(Job.of(settings(hooks=[HOOK]), "a", "m1").dump().decode(),))
    assert list(hook_changes(settings(**{"hooks": [HOOK]} | edit), state)) == changes


@pytest.mark.parametrize(
    ("expression", "timer", "backup", "problem"),
    [
        ("hourly", None, None, "no backup has been made"),
        ("hourly", None, 0.9, None),
        ("hourly", None, 1.2, "the last scheduled backup is of"),
        ("hourly", None, -50, "no backup has been made"),
        ("daily", 23, None, None),
        ("daily", 26, None, "no backup has been made"),
        ("daily", 1, 900, None),
        ("daily", 900, 24.5, None),
        ("*-*-* 03:00 UTC", 900, 9, None),
        ("*-*-* 03:00 UTC", 900, 33, "the last scheduled backup is of"),
        ("Mon 03:00 UTC", 900, 57, None),
        ("2020-01-01 03:00", 900, 9, "never comes again"),
    ],
)
def test_a_schedule(expression, timer, backup, problem):
    """`timer` and `backup` are the hours since each was written. It is a Wednesday's noon."""
    seen, ago = view(backup={"schedule": expression}), lambda hours: NOW - timedelta(hours=hours)
    written = {schedule.JOB: NOW}
    if timer is not None:
        written[schedule.TIMER] = ago(timer)
    if backup is not None:
        written[f"{layout.BACKUPS}/{CLUSTER[:8]}-{ago(backup):%Y%m%dT%H%M%SZ}-m1.backup"] = NOW
    entries = {path: Entry("file", 0o600, "root", 1, f"1.2.1.{t.timestamp():.9f}.0.0") for path, t in written.items()}
    seen = replace(seen, seen={at: replace(facts, files=Listing(entries)) for at, facts in seen.seen.items()})
    here = SimpleNamespace(host=lambda one: Host(one.model_copy(update={"root": "/tmp"}), LocalTransport()))
    found = asyncio.run(lapses.of_backups(here, seen))
    assert [problem in text for text in found] == ([True] if problem else [])


@pytest.mark.parametrize(("root", "own", "lapsing"), [(400, 300, False), (400, 20, True), (20, 300, True)])
def test_an_authority_lasts_as_long_as_its_chain(root, own, lapsing):
    above = issue("root", days=(-1, root))
    authority = issue("ours", by=above, days=(-1, own))
    pair = {"cert": authority.cert + above.cert, "key": authority.key}
    blank = replace(view(stored=False, certificates={"authority": pair}), now=above.certificate.not_valid_before_utc)
    blank = replace(blank, identity=Identity(owner="me", keyring=Keyring(cluster=CLUSTER)))
    found = list(lapses.of_certificates(replace(blank, identity=plan(blank)[0])))
    assert [text.startswith("The authority ca expires") for text in found] == [True] * lapsing
