"""Which version may follow which, and what depends on a version."""

import pytest
from pulumi_slipway.config import Version
from pulumi_slipway.etcd.service import progress_interval
from pulumi_slipway.lifecycle.transitions import ETCD_FLOORS, version_step


@pytest.mark.parametrize(
    ("running", "wanted", "refusal"),
    [
        ("", "3.7.1", None),
        ("3.4.16", "3.5.16", None),
        ("3.4.16", "3.6.11", "Go through 3.5 first"),
        ("3.5.32 3.5.19 3.5.32", "3.6.11", "m2 runs 3.5.19, so 3.6.11 is not safe yet: every member must be on 3.5.32"),
        ("3.5.32 3.5.33", "3.6.11", None),
        ("3.5.9", "3.5.32", None),
        ("3.6.10", "3.7.1", "must be on 3.6.11"),
        ("3.6.11", "3.7.1", None),
        ("3.6.11 3.6.11", "3.5.32", "downgrade"),
        ("3.6.11 3.5.32", "3.5.32", None),
        ("3.6.11 3.5.32", "3.7.1", "Go through 3.6 first"),
        ("3.5.30", "3.5.16", None),
    ],
)
def test_etcd(running, wanted, refusal):
    hosts = {f"m{number}": Version.parse(text) for number, text in enumerate(running.split(), 1)}
    found = list(version_step("etcd", hosts, Version.parse(wanted), ETCD_FLOORS))
    assert [refusal in line for line in found] == ([True] if refusal else [])


def test_an_etcd_that_cannot_be_asked_for_its_progress_tells_it_within_a_watchs_patience():
    wanted = {"3.4.12": None, "3.4.16": "1s", "3.4.31": "5s", "3.5.12": "1s", "3.5.13": "5s", "3.6.0": "5s"}
    assert {version: progress_interval(Version.parse(version)) for version in wanted} == wanted
