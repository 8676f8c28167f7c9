"""A controller manager's or scheduler's configuration counts as good only once it has led and done a job.

The tests are one story: they share a cluster, and run in their order.
"""

import base64
import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.stack import STOP_AT, eventually
from tests.support.witness import MANAGER, SCHEDULER, flag, restarted

CONTROLLERS = "deployment,replicaset-controller,csrsigning,persistentvolume-binder"
# The template is read only when its controller starts, so with a bad one the process exits once it leads.
TEMPLATE = "/etc/kubernetes/recycler.yaml"
FATAL = {"pv-recycler-pod-template-filepath-nfs": TEMPLATE}
IMPATIENT = Path(__file__).with_name("impatient.py")
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
PROBED = (
    *(f"/api/v1/namespaces/kube-system/{kind}" for kind in ("pods", "serviceaccounts")),
    *(f"/apis/apps/v1/namespaces/kube-system/{kind}" for kind in ("deployments", "replicasets")),
    "/apis/certificates.k8s.io/v1/certificatesigningrequests",
)


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    return new_shared_stack("m1", controllers=CONTROLLERS, clients=[])


def configure(stack, manager=None, scheduler=None):
    """No test would end if a dead holder's lease were waited out."""
    lease = {"leader-elect-lease-duration": "1h", "leader-elect-renew-deadline": "10m"}
    stack.config["flags"] = {"controllerManager": lease | (manager or {}), "scheduler": lease | (scheduler or {})}
    stack.config["files"] = [{"path": TEMPLATE, "content": "[not, a, pod]"}] if manager == FATAL else []


def kept(stack, name, service):
    path = stack.path(name, f"/var/lib/slipway/ready/{service}.json")
    return base64.b64decode(json.loads(path.read_text())["files"][0]["base64"]).decode() if path.exists() else None


def assert_both_lead(stack):
    for service in (MANAGER, SCHEDULER):

        def renewed(service=service):
            return stack.api("m1").get(f"{LEASES}/{service}").json()["spec"]["renewTime"]

        first = renewed()
        eventually(lambda first=first, renewed=renewed: renewed() != first, 20)
    assert not [path for path in PROBED if stack.api("m1").get(f"{path}/slipway-probe").status_code != 404]


def test_an_install_fails_if_the_controller_manager_dies_once_it_leads(stack):
    configure(stack, FATAL)
    said = stack.up(ok=False)
    assert f"{MANAGER} exited" in said and "recycler" in said.partition("Its log says")[2]
    assert kept(stack, "m1", MANAGER) is None
    configure(stack)
    stack.up()
    assert "--controllers" in kept(stack, "m1", MANAGER)
    assert_both_lead(stack)


def test_one_that_leads_and_does_nothing_is_rolled_back_past_a_stale_last_good_file(stack):
    path = stack.path("m1", f"/var/lib/slipway/ready/{MANAGER}.json")
    good, document = kept(stack, "m1", MANAGER), json.loads(path.read_text())
    document["files"][0]["base64"] = base64.b64encode(good.replace("-1.34.", "-1.31.").encode()).decode()
    path.write_text(json.dumps(document))
    configure(stack, {"concurrent-deployment-syncs": 0})
    said = stack.up(ok=False, inject=IMPATIENT)
    assert "led, but did not take up a new Deployment" in said and "it is ready again" in said
    assert "Even so" not in said
    assert flag(stack, "m1", MANAGER, "concurrent-deployment-syncs") is None and kept(stack, "m1", MANAGER) == good
    assert_both_lead(stack)


def test_a_hung_scheduler_a_stolen_lease_and_a_left_probe_are_mended_whatever_a_quota_forbids(stack):
    configure(stack)
    api, before = stack.api("m1"), stack.pids()
    account = {"metadata": {"name": "slipway-probe"}}
    api.post("/api/v1/namespaces/kube-system/serviceaccounts", json=account).raise_for_status()
    quota = {"metadata": {"name": "none"}, "spec": {"hard": {"count/deployments.apps": "0", "pods": "0"}}}
    quotas = "/api/v1/namespaces/kube-system/resourcequotas"
    made = api.post(quotas, json=quota).raise_for_status().json()
    hard = quota["spec"]["hard"]
    api.put(f"{quotas}/none/status", json=made | {"status": {"hard": hard, "used": hard}}).raise_for_status()
    stack.kill("m1", MANAGER)
    theft = {"spec": {"holderIdentity": f"{os.uname().nodename}_gone", "leaseDurationSeconds": 86400}}
    api.patch(f"{LEASES}/{MANAGER}", json=theft, headers={"Content-Type": "application/merge-patch+json"})
    os.kill(before["m1", SCHEDULER], signal.SIGSTOP)

    said = stack.slipway("status", ok=False)
    assert f"restart {SCHEDULER} (it does not answer)" in said and "delete the objects named slipway-probe" in said
    stack.up()
    assert restarted(before, stack.pids()) == {("m1", MANAGER), ("m1", SCHEDULER)}
    assert_both_lead(stack)
    api.delete(f"{quotas}/none").raise_for_status()


def test_a_new_master_with_nothing_to_go_back_to_does_not_keep_a_bad_flag_running(stack):
    stack.add("m2", "master")
    configure(stack, FATAL)
    stack.up(ok=False)
    assert ("m2", MANAGER) not in stack.pids() and flag(stack, "m1", MANAGER, *FATAL) is None

    configure(stack)
    before = stack.pids("m1")
    stack.up()
    assert stack.pids("m1") == before
    assert_both_lead(stack)


def test_a_bad_flag_reaches_one_master_only_even_across_a_kill(stack):
    configure(stack, FATAL)
    stack.up(ok=False, inject=STOP_AT, STOP_BEFORE="try leader")
    (changed,) = (name for name in ("m1", "m2") if TEMPLATE in definition(stack, name))
    other = stack.path({"m1": "m2", "m2": "m1"}[changed], f"/var/lib/slipway/services/{MANAGER}")
    written = other.stat().st_mtime_ns
    said = stack.up(ok=False)
    assert f"{changed} ({stack.address(changed)}): {MANAGER} exited" in said and "rolled back" in said
    assert other.stat().st_mtime_ns == written
    for name in ("m1", "m2"):
        assert flag(stack, name, MANAGER, *FATAL) is None
        assert TEMPLATE not in kept(stack, name, MANAGER)
    assert_both_lead(stack)


def definition(stack, name):
    return stack.path(name, f"/var/lib/slipway/services/{MANAGER}").read_text()


def test_a_good_change_reaches_every_master_and_leaves_none_paused(stack):
    configure(stack, {"v": 1}, {"v": 1})
    stack.up()
    for (name, service), pid in stack.pids().items():
        assert Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "T"
        if service in (MANAGER, SCHEDULER):
            assert flag(stack, name, service, "v") == "1" and "--v=1" in kept(stack, name, service)
    assert_both_lead(stack)
    stack.settled()
