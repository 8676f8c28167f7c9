"""One cluster's life, from its install to its end, which `make test` runs.

The tests are one story: they share a cluster, and run in their order.
"""

import base64
import json

import pytest

from tests.support.stack import KUBERNETES, OLDER_KUBERNETES, PKI
from tests.support.witness import API, MANAGER, SCHEDULER, accepted, restarted, served

KINDS = ("authority", "serviceAccount", "encryption")


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    return new_shared_stack("m1", kubernetes=OLDER_KUBERNETES)


def has_its_data(stack):
    """Whether every master serves the Secret that was written after the install."""
    path = "/api/v1/namespaces/default/secrets/precious"
    replies = [stack.api(name).get(path).raise_for_status().json() for name in stack.names("master")]
    return {base64.b64decode(reply["data"]["value"]) for reply in replies} == {b"precious"}


def test_install(stack):
    stack.up()
    assert {service for _, service in stack.pids()} == {"etcd", API, MANAGER, SCHEDULER}
    stack.first = stack.outputs()
    assert accepted(stack.client(stack.first["kubeconfig"]))
    stack.put("m1", "precious", "secrets")


def test_a_second_run_changes_nothing(stack):
    before = stack.fingerprint()
    stack.up("--expect-no-changes")
    assert json.loads(stack.slipway("status", "--json"))["healthy"]
    assert stack.fingerprint() == before


def test_drift_is_mended(stack):
    before, kubectl = stack.pids(), stack.path("m1", "/usr/local/bin/kubectl")
    kubectl.unlink()
    stack.kill("m1", SCHEDULER)
    assert SCHEDULER in stack.slipway("status", ok=False)
    stack.up()
    assert kubectl.exists() and stack.pids().keys() == before.keys()
    assert restarted(before, stack.pids()) == {("m1", SCHEDULER)}


def test_grow(stack):
    stack.add("m2")
    stack.add("e1", "etcd", ssh=True)
    stack.up()
    assert set(stack.members("e1")) == {"m1", "m2", "e1"}
    assert has_its_data(stack)


def test_upgrade(stack):
    stack.config["kubernetes"] = KUBERNETES
    stack.up()
    assert {stack.api(name).get("/version").json()["gitVersion"] for name in ("m1", "m2")} == {f"v{KUBERNETES}"}
    assert has_its_data(stack)


def test_rotate(stack):
    issuer = served(stack.address("m1")).issuer
    stack.config["rotate"] = {kind: {"generation": 2} for kind in KINDS}
    stack.up()
    assert issuer not in {served(stack.address(name)).issuer for name in ("m1", "m2")}
    assert accepted(stack.client(stack.first["kubeconfig"])) and accepted(stack.client(stack.outputs()["kubeconfig"]))
    assert has_its_data(stack)


def test_backup_and_restore(stack, tmp_path):
    stack.put("m1", "before")
    stack.slipway("backup", tmp_path / "backup")
    stack.put("m1", "after")
    stack.slipway("restore", tmp_path / "backup", "--yes")
    assert stack.objects("m2") == {"before"} and has_its_data(stack)


def test_shrink(stack):
    stack.remove("m2", "e1")
    stack.up()
    assert set(stack.members("m1")) == {"m1"} and not stack.pids("m2", "e1")
    assert not list(stack.path("m2", PKI).rglob("*.key"))
    assert stack.outputs()["clusterId"] == stack.first["clusterId"] and has_its_data(stack)


def test_destroy(stack):
    stack.destroy()
    assert not stack.pids() and not list(stack.path("m1", PKI).rglob("*.key"))
    assert list(stack.path("m1").glob("var/lib/slipway/aside/*/var/lib/etcd/member/snap/db"))
