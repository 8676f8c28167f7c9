"""The workers' part of the interruption matrix: a join, an upgrade and a removal, killed at each kind of step."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.support.stack import KUBERNETES, OLDER_KUBERNETES
from tests.vm.bed import Bed
from tests.vm.workers import deploy, is_cleared, kubectl, make, nodes, ready, service_answers, staying_available
from tests.workers import images

KILLER = Path(images.__file__).with_name("killer.py")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Bed() as bed, closing(make(bed, tmp_path_factory.mktemp("stack"))) as stack:
        stack.config["kubernetes"] = KUBERNETES
        stack.remove("w2")
        stack.up()
        yield stack


def killed_at_every_step(stack, *among_them):
    """Each run is killed at the first point on w2 at which none was yet, until one gets through."""
    visited = stack.folder / "visited"
    visited.write_text("")
    while True:
        before = visited.read_text()
        run = stack.start(*stack.command("up"), inject=KILLER, KILLER_VISITED=visited, KILLER_HOST="w2")
        said = stack.finish(run)
        if visited.read_text() == before:
            break
        stack.run("pulumi", "cancel", "--yes")
        stack.end_strays()
    assert run.returncode == 0, said
    points = visited.read_text().splitlines()
    print(f"{len(points)} points: {', '.join(points)}")
    assert {f"{when} {kind}" for when in ("before", "after") for kind in among_them} <= set(points)
    assert ready(stack) == set(stack.names("worker"))
    assert not any(node["spec"].get("unschedulable") for node in nodes(stack).values())
    assert "bootstrap-token" not in kubectl(stack, "-n", "kube-system", "get", "secrets")
    assert stack.guest("w2").run("find /etc /opt /var/lib -xdev -name '.slipway-tmp*'", check=False).stdout == ""
    stack.settled()


def test_a_join(stack):
    stack.add("w2", "worker", kubernetes=OLDER_KUBERNETES)
    kinds = ("create node", "install worker-programs", "issue token", "bootstrap kubelet", "approve certificate")
    killed_at_every_step(stack, *kinds)
    deploy(stack)
    service_answers(stack, "w2")


def test_an_upgrade(stack):
    del stack.host("w2")["kubernetes"]
    with staying_available(stack):
        killed_at_every_step(stack, "cordon node", "drain node", "restart service (kubelet)", "uncordon node")
    assert nodes(stack)["w2"]["status"]["nodeInfo"]["kubeletVersion"] == f"v{KUBERNETES}"
    service_answers(stack, "w2")


def test_a_removal(stack):
    stack.remove("w2")
    with staying_available(stack):
        killed_at_every_step(stack, "cordon node", "drain node", "remove kubelet", "delete node")
    assert set(nodes(stack)) == {"w1"} and is_cleared(stack.guest("w2"))
