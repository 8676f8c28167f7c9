"""Findings that no folder host can show, and what a balancer is told."""

import pytest
from pulumi_slipway.balancer import configs
from pulumi_slipway.config import warnings
from pulumi_slipway.lifecycle import preflight

from tests.support.model import blank, host, settings

ROUTES = (("0.0.0.0/0", "eth0"), ("198.51.0.0/16", "eth0"), ("198.51.100.0/24", "eth1"))


def cluster(**raw):
    """One host with two interfaces, and dnf."""
    new = blank(host("m1", "master", "etcd", "balancer"), balancer={"virtualIp": "198.51.100.9", "port": 8443}, **raw)
    tools = dict.fromkeys(("flock", "setsid", "dnf"), "")
    return new.with_system("m1", interfaces=frozenset(["eth0", "eth1"]), routes=ROUTES, tools=tools)


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"systemd": False}, "systemd is not running"),
        ({"tools": {"dnf": ""}}, "lacks flock or setsid"),
        ({"tools": {"flock": "", "setsid": ""}}, "lacks haproxy and keepalived and podman, and has neither apt nor"),
        ({"addresses": frozenset(["198.51.100.1", "198.51.100.9"])}, "has the address 198.51.100.9 already"),
        ({"routes": ROUTES[:1]}, "no interface is on the network of 198.51.100.9"),
        ({"listeners": frozenset([("::", 8443)])}, "port 8443 is in use"),
    ],
)
def test_one_fault_gives_one_finding(change, finding):
    (found,) = preflight.findings(cluster(runtime="container").with_system("m1", **change).view)
    assert found.startswith("m1 (198.51.100.1): ") and finding in found


def test_the_virtual_ip_goes_on_the_interface_with_the_narrowest_route():
    seen = cluster().view
    assert configs.interface(seen, seen.settings.hosts[0]) == "eth1"


@pytest.mark.parametrize("delay", [2, 5, 30, 300])
def test_haproxy_sees_a_master_fail_twice_within_half_its_delay(delay):
    seen = cluster(upgrade={"shutdownDelaySeconds": delay}).view
    words = configs.haproxy(seen, seen.settings.hosts[0]).split()
    interval, failures = (int(words[words.index(name) + 1].removesuffix("ms")) for name in ("inter", "fall"))
    assert interval * failures <= delay * 500


@pytest.mark.parametrize(("more", "warned"), [({}, True), ({"endpoint": "api.example.com"}, False)])
def test_several_masters_with_no_balancer_get_a_warning(more, warned):
    found = warnings(settings("m1", "m2", "m3", **more))
    assert any("no endpoint and no balancer" in warning for warning in found) == warned
