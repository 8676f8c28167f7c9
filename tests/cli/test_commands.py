"""The day-two commands on one master, from before its install until it is down.

The tests are one story: they share a cluster, and run in their order.
"""

import base64
import json
import os
import signal
import subprocess
import tarfile
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import yaml
from cryptography import x509

from tests.support.stack import STOP_AT, eventually

HIDDEN = "hush-hush-prefix"
QUOTA = 4 << 20


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack(clients=[], flags={"etcd": {"quota-backend-bytes": QUOTA}})
    stack.add("m1", ssh=True)
    stack.save()
    secret = ("config", "set", "--secret", "--path", "slipway:flags.apiserver.external-hostname", HIDDEN)
    subprocess.run(["pulumi", *secret], cwd=stack.folder, env=stack.variables, check=True)
    stack.config["flags"] = yaml.safe_load(stack.file.read_text())["config"]["slipway:flags"]
    return stack


def command(stack, *arguments, typed=""):
    stack.save()
    options = {"cwd": stack.folder, "env": stack.variables, "capture_output": True, "text": True, "input": typed}
    done = subprocess.run(["slipway", *arguments], **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def status(stack):
    done = command(stack, "status", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode == 0) == report["healthy"] == (not report["problems"])
    return report


def gathered(stack):
    stack.slipway("gather", stack.folder / "bundle.tar.gz")
    with tarfile.open(stack.folder / "bundle.tar.gz") as archive:
        return {entry.name.partition("/")[2]: archive.extractfile(entry).read().decode() for entry in archive}


def test_before_the_install(stack):
    report = status(stack)
    assert (report["cluster"], report["hosts"][0]["services"]["etcd"]["state"]) == (None, "stopped")
    assert "no cluster yet" in report["problems"][0]


def test_during_a_run_and_after_it_is_killed(stack):
    sign = stack.folder / "sign"
    run = stack.start(*stack.command("up"), inject=STOP_AT, STOP_AFTER="close founding", STOP_SIGN=str(sign))
    eventually(lambda: sign.exists() or run.poll() is not None, 600)
    files = gathered(stack)
    report = json.loads(files["status.json"])
    assert "stack test by" in report["run"] and not report["healthy"]
    assert report["hosts"][0]["etcd"]["role"] == "leader" and "elected leader" in files["m1/etcd.log"]
    assert "is being changed by stack test" in stack.slipway("resume", "--yes", ok=False)

    os.killpg(run.pid, signal.SIGKILL)
    stack.finish(run)
    assert json.loads(stack.read("pulumi", "stack", "export"))["deployment"]["pending_operations"]
    stack.slipway("resume", "--yes")
    assert not json.loads(stack.read("pulumi", "stack", "export"))["deployment"].get("pending_operations")
    report = status(stack)
    assert report["healthy"] and report["run"] is None and not report["warnings"]
    assert {service["state"] for service in report["hosts"][0]["services"].values()} == {"running"}


def test_gather_holds_no_secret(stack):
    keys = [path.read_text() for path in stack.path("m1", "/etc/kubernetes").rglob("*.key")]
    encryption = json.loads(stack.path("m1", "/etc/kubernetes/encryption.yaml").read_text())
    secret = encryption["resources"][0]["providers"][0]["secretbox"]["keys"][0]["secret"]
    admin = stack.path("m1", "/etc/kubernetes/admin.conf").read_text()
    log = stack.path("m1", "/var/log/etcd.log")
    log.rename(log.with_suffix(".real"))
    log.write_text(f"planted {secret}\n{keys[0]}\n{admin}")
    assert HIDDEN in stack.path("m1", "/var/lib/slipway/services/kube-apiserver").read_text()
    files = gathered(stack)
    everything = "\n".join(files.values())
    credential = yaml.safe_load(admin)["users"][0]["user"]["client-key-data"]
    for text in (HIDDEN, secret, credential, "PRIVATE KEY", *(key.splitlines()[1] for key in keys)):
        assert text not in everything
    assert "planted" in files["m1/etcd.log"] and "--external-hostname=" in files["m1/kube-apiserver.sh"]
    assert json.loads(files["m1/certificates.json"])["/etc/kubernetes/admin.conf"][0]["issuer"] == "CN=kubernetes"
    assert [member["name"] for member in json.loads(files["etcd-members.json"])["members"]] == ["m1"]


def test_a_personal_kubeconfig(stack):
    text = command(stack, "kubeconfig", "--user", "ann", "--group", "dev", "--group", "ops", "--ttl", "1h30m").stdout
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    me = stack.client(text).post("/apis/authentication.k8s.io/v1/selfsubjectreviews", json=review).json()
    assert me["status"]["userInfo"]["username"] == "ann" and {"dev", "ops"} < set(me["status"]["userInfo"]["groups"])
    assert stack.client(text).get("/api/v1/secrets").status_code == 403
    pem = base64.b64decode(yaml.safe_load(text)["users"][0]["user"]["client-certificate-data"])
    left = x509.load_pem_x509_certificate(pem).not_valid_after_utc - datetime.now(UTC)
    assert timedelta(hours=1) < left <= timedelta(minutes=90)


def test_a_change_asks_unless_given_both_options(stack):
    for done in (command(stack, "defrag", "--yes"), command(stack, "defrag", "--stack", "test", typed="no\n")):
        assert done.returncode == 1 and "defragment its database" not in done.stderr
        assert f"Stack test, endpoint {stack.address('m1')}:6443" in done.stderr


def test_defrag_mends_a_full_etcd_and_nothing_blocks_a_larger_quota(stack):
    def write(number):
        key, value = (base64.b64encode(data).decode() for data in (b"filler%d" % number, os.urandom(1 << 19)))
        stack.etcd("m1", "kv/put", {"key": key, "value": value})

    def fill(number):
        with pytest.raises(httpx.HTTPStatusError, match="429"):
            for count in range(200):
                write(number(count))

    fill(lambda count: 0)
    table = stack.slipway("status", ok=False)
    assert "ALARM NOSPACE" in table and "slipway defrag" in table
    assert command(stack, "defrag", typed="yes\n").returncode == 0
    stack.put("m1", "after-defrag")

    fill(lambda count: count)
    stack.config["flags"]["etcd"]["quota-backend-bytes"] = 100 * QUOTA
    assert "--quota-backend-bytes changed" in str(status(stack)["hosts"][0]["drift"])
    stack.up()
    stack.put("m1", "after-quota")


def test_with_the_host_down_and_the_stack_file_broken(stack):
    stack.power_off("m1")
    stack.config["kubernets"] = "1.34.3"
    files = gathered(stack)
    report = json.loads(files["status.json"])
    assert not report["healthy"] and not report["hosts"][0]["reachable"] and "m1/unreachable.txt" in files
    assert "UNREACHABLE" in files["status.txt"]
    assert any("kubernets" in problem for problem in report["problems"])
    assert "client-key-data" in command(stack, "kubeconfig").stdout
