"""Findings that no folder host can show, and what a balancer is told."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pulumi_slipway.balancer import configs
from pulumi_slipway.certificates import keyring
from pulumi_slipway.config import resolve, warnings
from pulumi_slipway.core import layout
from pulumi_slipway.core.facts import Facts
from pulumi_slipway.core.view import View
from pulumi_slipway.host.survey import Listing
from pulumi_slipway.host.system import Disk, System
from pulumi_slipway.lifecycle import preflight

HOST = {"name": "m1", "address": "198.51.100.1", "roles": ["master", "etcd", "balancer"]}
SETTINGS = {"kubernetes": "1.34.3", "hosts": [HOST], "balancer": {"virtualIp": "198.51.100.9", "port": 8443}}
FIT = System(
    systemd=True,
    addresses=frozenset([HOST["address"]]),
    interfaces=frozenset(["eth0", "eth1"]),
    routes=(("0.0.0.0/0", "eth0"), ("198.51.0.0/16", "eth0"), ("198.51.100.0/24", "eth1")),
    tools=dict.fromkeys(("flock", "setsid", "dnf"), ""),
    disks=dict.fromkeys((layout.SERVERS, layout.CLIENTS, layout.DATA, layout.STATE), Disk("1", 1 << 40)),
)


def view(system=FIT, **raw):
    settings = resolve(SETTINGS | raw, Path())
    return View(settings, keyring.new_identity(), {HOST["address"]: Facts(Listing(), system, {})}, datetime.now(UTC))


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"systemd": False}, "systemd is not running"),
        ({"tools": {"dnf": ""}}, "lacks flock or setsid"),
        ({"tools": {"flock": "", "setsid": ""}}, "lacks haproxy and keepalived and podman, and has neither apt nor"),
        ({"addresses": FIT.addresses | {"198.51.100.9"}}, "has the address 198.51.100.9 already"),
        ({"routes": FIT.routes[:1]}, "no interface is on the network of 198.51.100.9"),
        ({"listeners": frozenset([("::", 8443)])}, "port 8443 is in use"),
    ],
)
def test_one_fault_gives_one_finding(change, finding):
    (found,) = preflight.findings(view(replace(FIT, **change), runtime="container"))
    assert found.startswith("m1 (198.51.100.1): ") and finding in found


def test_the_virtual_ip_goes_on_the_interface_with_the_narrowest_route():
    seen = view()
    assert configs.interface(seen, seen.settings.hosts[0]) == "eth1"


@pytest.mark.parametrize("delay", [2, 5, 30, 300])
def test_haproxy_sees_a_master_fail_twice_within_half_its_delay(delay):
    seen = view(upgrade={"shutdownDelaySeconds": delay})
    seen = replace(seen, identity=keyring.plan(seen)[0])
    words = configs.haproxy(seen, seen.settings.hosts[0]).split()
    interval, failures = (int(words[words.index(name) + 1].removesuffix("ms")) for name in ("inter", "fall"))
    assert interval * failures <= delay * 500


@pytest.mark.parametrize(("more", "warned"), [({}, True), ({"endpoint": "api.example.com"}, False)])
def test_several_masters_with_no_balancer_get_a_warning(more, warned):
    hosts = [{"name": f"m{n}", "address": f"198.51.100.{n}", "roles": ["master", "etcd"]} for n in (1, 2, 3)]
    found = warnings(resolve({"kubernetes": "1.34.3", "hosts": hosts} | more, Path()))
    assert any("no endpoint and no balancer" in warning for warning in found) == warned
