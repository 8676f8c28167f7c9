"""What a restart of the API server mends, and what would keep it from coming back.

The tests are one story: they share a cluster, and run in their order.
"""

import base64
import re

import pytest

from tests.support.stack import KUBERNETES, OLDER_KUBERNETES, eventually
from tests.support.witness import API, restarted

RBAC = "/apis/rbac.authorization.k8s.io/v1"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
WEBHOOKS = f"{ADMISSION}/validatingwebhookconfigurations"
MERGE = {"Content-Type": "application/merge-patch+json"}


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack("m1", kubernetes=OLDER_KUBERNETES, clients=[])
    lease = {"leader-elect-lease-duration": "150s", "leader-elect-renew-deadline": "120s"}
    stack.config["flags"] = {"apiserver": {}, "controllerManager": lease, "scheduler": lease}
    stack.up()
    return stack


@pytest.fixture
def api(stack):
    return stack.api("m1")


def add_dead_webhook(stack, api, group, **more):
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
    hook = {"name": "dead.example.com", "rules": [rule], "clientConfig": {"url": f"https://{stack.address('m1')}:9/"}}
    hook |= {"failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"], **more}
    api.delete(f"{WEBHOOKS}/dead")
    eventually(lambda: not is_rejected(api))
    api.post(WEBHOOKS, json={"metadata": {"name": "dead"}, "webhooks": [hook]}).raise_for_status()
    eventually(lambda: is_rejected(api))


def is_rejected(api):
    return api.post(f"{RBAC}/clusterroles?dryRun=All", json={"metadata": {"name": "x"}}).is_error


def test_an_upgrade_is_refused_under_a_dead_webhook(stack, api):
    add_dead_webhook(stack, api, "*")
    stack.config["kubernetes"] = KUBERNETES
    said = stack.refused("up")
    stack.config["kubernetes"] = OLDER_KUBERNETES
    assert f"{API} would not start again: it must create a ClusterRole" in said and "dead.example.com" in said


def test_a_restart_that_needs_no_write_goes_ahead_under_a_dead_webhook(stack, api):
    add_dead_webhook(stack, api, "rbac.authorization.k8s.io")
    before = stack.pids()
    stack.config["flags"]["apiserver"]["v"] = 1
    stack.up()
    assert restarted(before, stack.pids()) == {("m1", API)}


def test_lost_defaults_are_named_and_mended_once_the_webhook_lets_the_api_server_by(stack, api):
    others = [{"name": "others", "expression": "request.userInfo.username != 'system:apiserver'"}]
    api.delete(f"{WEBHOOKS}/dead")
    eventually(lambda: not is_rejected(api))
    role, binding = f"{RBAC}/clusterroles/system:heapster", f"{RBAC}/clusterrolebindings/system:monitoring"
    rules = api.get(role).json()["rules"]
    api.patch(role, json={"rules": rules[1:]}, headers=MERGE).raise_for_status()
    api.delete(binding).raise_for_status()
    add_dead_webhook(stack, api, "rbac.authorization.k8s.io")
    assert "dead.example.com" in stack.refused("preview")

    add_dead_webhook(stack, api, "rbac.authorization.k8s.io", matchConditions=others)
    said = stack.slipway("status", ok=False)
    assert "ClusterRole system:heapster is edited" in said and "ClusterRoleBinding system:monitoring is missing" in said
    stack.up()
    assert api.get(binding).is_success and len(api.get(role).json()["rules"]) >= len(rules)
    stack.settled()


def test_one_that_a_webhook_keeps_down_says_so_and_the_way_out_works(stack, api):
    api.delete(f"{WEBHOOKS}/dead")
    eventually(lambda: not is_rejected(api))
    api.delete(f"{RBAC}/clusterroles/system:heapster").raise_for_status()
    add_dead_webhook(stack, api, "rbac.authorization.k8s.io")
    stack.kill("m1", API)
    said = stack.up(ok=False)
    assert "dead.example.com" in said.partition("The likely cause")[2]
    plugins = re.search(r"disable-admission-plugins to (\S+)", said)[1]
    stack.config["flags"]["apiserver"]["disable-admission-plugins"] = plugins
    stack.up()
    assert api.get(f"{RBAC}/clusterroles/system:heapster").is_success


def test_a_secret_that_cant_be_decrypted_is_named(stack, api):
    key, value = b"/registry/secrets/default/broken", b"k8s:enc:secretbox:v1:lost:" + b"x" * 60
    stack.etcd("m1", "kv/put", {"key": base64.b64encode(key).decode(), "value": base64.b64encode(value).decode()})
    eventually(lambda: api.get("/api/v1/secrets").is_error)
    stack.config["flags"]["apiserver"]["v"] = 2
    said = stack.refused("preview")
    assert f"etcdctl del {key.decode()}" in said

    stack.config["flags"]["apiserver"]["v"] = 1
    stack.kill("m1", API)
    assert "can't become ready: it can't decrypt a Secret" in stack.up(ok=False)
    stack.etcd("m1", "kv/deleterange", {"key": base64.b64encode(key).decode()})
    eventually(lambda: api.get("/readyz").is_success)
