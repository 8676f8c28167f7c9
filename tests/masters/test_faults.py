"""Faults that leave every service ready: a dead authorizer, extender or admission webhook.

The tests share a cluster, and run in their order.
"""

from pathlib import Path

import pytest
import yaml

from tests.support.stack import LONG_LEASES, eventually
from tests.support.witness import API, SCHEDULER, flag

IMPATIENT = Path(__file__).with_name("impatient.py")
RBAC = "/apis/rbac.authorization.k8s.io/v1"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
DEFAULT = "/api/v1/namespaces/default"
CONFIG, KUBECONFIG = "/etc/kubernetes/custom.yaml", "/etc/kubernetes/webhook.yaml"


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack("m1", clients=[], flags=LONG_LEASES)
    stack.up()
    return stack


def closed_port(stack):
    return f"https://{stack.address('m1')}:9/"


def configure(stack, files, **flags):
    stack.config["files"] = [{"path": path, "content": yaml.safe_dump(content)} for path, content in files.items()]
    stack.config["flags"] = {**LONG_LEASES, **flags}


def test_an_api_server_whose_authorizer_denies_the_leaders_is_rolled_back(stack):
    webhook = {
        "timeout": "3s",
        "subjectAccessReviewVersion": "v1",
        "matchConditionSubjectAccessReviewVersion": "v1",
        "failurePolicy": "Deny",
        "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": str(stack.path("m1", KUBECONFIG))},
    }
    authorizers = [{"type": "Webhook", "name": "dead", "webhook": webhook}]
    authorizers += [{"type": kind, "name": kind.lower()} for kind in ("Node", "RBAC")]
    config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthorizationConfiguration"}
    kubeconfig = {
        "clusters": [{"name": "dead", "cluster": {"server": closed_port(stack)}}],
        "contexts": [{"name": "dead", "context": {"cluster": "dead"}}],
        "current-context": "dead",
    }
    files = {CONFIG: config | {"authorizers": authorizers}, KUBECONFIG: kubeconfig}
    configure(stack, files, apiserver={"authorization-config": CONFIG})
    said = stack.up(ok=False, inject=IMPATIENT)
    assert "an authorizer denies system:kube-scheduler its lease" in said and "it is ready again" in said
    assert flag(stack, "m1", API, "authorization-config") is None


def test_a_scheduler_whose_extender_fails_every_pod_is_rolled_back(stack):
    api = stack.api("m1")
    node = {"metadata": {"name": "made-up"}, "status": {"allocatable": {"pods": "9", "cpu": "1", "memory": "1Gi"}}}
    api.post("/api/v1/nodes", json=node).raise_for_status()
    api.post(f"{DEFAULT}/serviceaccounts", json={"metadata": {"name": "default"}})
    # Only the new configuration has this pod's profile, so the pod waits for it.
    spec = {"containers": [{"name": "a", "image": "a"}], "tolerations": [{"operator": "Exists"}], "schedulerName": "b"}
    api.post(f"{DEFAULT}/pods", json={"metadata": {"name": "real"}, "spec": spec}).raise_for_status()
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(stack.path("m1", "/etc/kubernetes/scheduler.conf"))},
        "profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": "b"}],
        "extenders": [{"urlPrefix": closed_port(stack), "filterVerb": "filter"}],
    }
    configure(stack, {CONFIG: config}, scheduler=LONG_LEASES["scheduler"] | {"config": CONFIG})
    said = stack.up(ok=False, inject=IMPATIENT)
    assert "did not place any of the pods that wait" in said and "it is ready again" in said
    assert "Even so" not in said and flag(stack, "m1", SCHEDULER, "config") is None
    api.delete("/api/v1/nodes/made-up").raise_for_status()


def test_status_names_a_dead_webhook_and_accepts_a_replaced_default_role(stack):
    api, before = stack.api("m1"), stack.pids()
    metadata = {"name": "system:discovery", "annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}}
    for kind in ("clusterroles", "clusterrolebindings"):
        path = f"{RBAC}/{kind}/system:discovery"
        api.put(path, json=api.get(path).json() | {"metadata": metadata}).raise_for_status()
    rule = {"apiGroups": ["", "apps"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
    hook = {"name": "dead.example.com", "rules": [rule], "clientConfig": {"url": closed_port(stack)}}
    hook |= {"failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    api.post(WEBHOOKS, json={"metadata": {"name": "dead"}, "webhooks": [hook]}).raise_for_status()
    eventually(lambda: api.post(f"{DEFAULT}/secrets?dryRun=All", json={"metadata": {"name": "a"}}).is_error)

    configure(stack, {})
    stack.up()
    assert stack.pids()["m1", API] == before["m1", API]
    said = " ".join(stack.slipway("status", ok=False).split())
    assert "can't create a Secret" in said and "dead.example.com" in said and "system:discovery" not in said

    api.delete(f"{WEBHOOKS}/dead").raise_for_status()
    eventually(lambda: api.post(f"{DEFAULT}/secrets?dryRun=All", json={"metadata": {"name": "a"}}).is_success)
    stack.slipway("status")
