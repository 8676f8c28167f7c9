"""The command-line clients on a host."""

import pytest
from pulumi_slipway.binaries import clients
from pulumi_slipway.errors import Refusal

from tests.support.model import blank, installed, kinds, lines

KUBECTL = "/usr/local/bin/kubectl"


def plan(cluster):
    return clients.plan(cluster.view, cluster.host("c1"), cluster.clients())


def with_kubectl(start=installed, **more):
    return start("m1", "c1", clients=[{"name": "kubectl", **more}])


def test_a_client_is_installed_before_its_links():
    assert lines(plan(with_kubectl(blank, links=["k"]))) == [
        f"c1: install kubectl 1.34.3 as {KUBECTL} (missing)",
        "c1: write /usr/local/bin/k (missing)",
    ]
    assert plan(with_kubectl(links=["k"])) == []


def test_a_client_follows_the_clusters_version_unless_it_has_its_own():
    upgrade = plan(with_kubectl().edit(kubernetes="1.35.0"))
    assert lines(upgrade) == [f"c1: install kubectl 1.35.0 as {KUBECTL} (other content)"]
    assert plan(with_kubectl(version="1.34.1").edit(kubernetes="1.35.0")) == []


def test_a_client_that_was_replaced_is_put_back():
    assert kinds(plan(with_kubectl().with_files("c1", {KUBECTL: b"another"}))) == ["install clients"]


def test_a_full_disk_matters_only_if_something_is_to_be_sent():
    full = with_kubectl().with_free_space("c1", 1 << 20)
    assert plan(full) == []
    with pytest.raises(Refusal, match="/usr/local/bin has 1 MiB free"):
        plan(full.edit(kubernetes="1.35.0"))
