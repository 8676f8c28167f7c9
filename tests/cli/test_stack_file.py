"""The commands on one cluster whose stack file has edits or errors, in a shell with a proxy that takes no call.

The tests are one story: they share a cluster, and run in their order.
"""

import copy
import json
import socket
import subprocess

import pytest
import yaml

from tests.config.samples import issue
from tests.hooks import plugin

POLICY = "/etc/kubernetes/audit.yaml"
JOB, RECORD = "/var/lib/slipway/backup-job/run", "/var/lib/slipway/record.json"


def named(days):
    return [issue("api", ca=False, names=["api.example.com"], days=(-9, days)).pair]


@pytest.fixture(scope="module")
def cluster(new_shared_stack):
    stack = new_shared_stack(
        "m1",
        clients=[],
        backup={"schedule": "hourly"},
        certificates={"named": named(10), "renewBeforeDays": 5, "clients": [{"name": "ann", "user": "ann"}]},
        files=[{"path": POLICY, "source": "audit.yaml"}],
        flags={"apiserver": {"audit-policy-file": POLICY}},
        hooks=[{"name": "first", "when": "before", "create": "true"}],
    )
    stack.add("c1", "client", ssh=True)
    (stack.folder / "audit.yaml").write_text("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]")
    plugin.install(stack)
    stack.up()
    stack.put("m1", "kept")
    with socket.socket() as closed:
        closed.bind((f"{stack.network}.1", 0))
        url = "http://{}:{}".format(*closed.getsockname())
        stack.variables |= dict.fromkeys(("https_proxy", "HTTPS_PROXY", "grpc_proxy", "all_proxy"), url)
        stack.variables |= dict.fromkeys(("no_proxy", "NO_PROXY", "no_grpc_proxy"), ".example.com")
        yield stack


@pytest.fixture
def stack(cluster):
    """Each test's edits are taken back."""
    applied = copy.deepcopy(cluster.config)
    yield cluster
    cluster.config = applied


def command(stack, *arguments):
    """Takes the stack file as it is."""
    options = {"cwd": stack.folder, "env": stack.variables, "capture_output": True, "text": True}
    done = subprocess.run(["slipway", *arguments, "--stack", stack.name], **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def status(stack):
    stack.save()
    done = command(stack, "status", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode == 0) == report["healthy"] == (not report["problems"])
    return report


def test_a_schedule_with_no_backup_is_not_healthy(stack):
    [problem] = status(stack)["problems"]
    assert "is hourly, but no backup has been made" in problem
    subprocess.run(["sh", stack.path("m1", JOB)], check=True)
    assert status(stack)["problems"] == []


def test_a_named_certificate_near_its_end_is_the_nearest_expiry_and_a_problem(stack):
    stack.config["certificates"]["renewBeforeDays"] = 30
    report = status(stack)
    [problem] = report["problems"]
    assert "the one for api.example.com expires" in problem
    master = next(host for host in report["hosts"] if host["name"] == "m1")
    assert report["nearestExpiry"]["certificate"] == master["nearestExpiry"]["certificate"] == "named/api.example.com"


def test_changes_to_the_state_alone_are_drift(stack):
    stack.config["certificates"]["clients"] = []
    stack.config["hooks"][0] |= {"roles": ["master"], "create": ":"}
    report = status(stack)
    assert "update clientKubeconfigs, expiries in the outputs of Credentials" in report["drift"]
    drift = [line for host in report["hosts"] for line in host["drift"]]
    assert drift == ["undo the hook first", "undo the hook first, and run it again"] and not report["healthy"]


def test_a_refusal_is_told_beside_a_rotation_and_a_credential_that_is_due(stack):
    stack.config |= {"rotate": {"encryption": {"generation": 2}}, "network": {"dnsDomain": "other.local"}}
    stack.config["certificates"] |= {"validityDays": 500, "renewBeforeDays": 400}
    report = status(stack)
    assert any("is fixed once installed" in problem for problem in report["problems"])
    assert "make the encryption key, generation 2" in report["drift"]
    assert any(line.startswith("issue clients/ann (near expiry") for line in report["drift"])


def test_edits_that_up_has_refused_reach_no_command(stack):
    stack.config |= {"endpoint": "other.example.com", "network": {"dnsDomain": "other.local"}}
    stack.add("c2", "client")
    assert "is fixed once installed" in stack.up(ok=False, no_grpc_proxy="127.0.0.1")
    key = stack.host("c1")["ssh"]["key"]
    stack.host("c1")["ssh"] = stack.host("c1")["ssh"] | {"key": "moved-key"}
    (stack.folder / key).rename(stack.folder / "moved-key")
    for verb in ("start", "end"):
        assert f"endpoint {stack.address('m1')}:6443" in stack.slipway("maintenance", verb, "c1", "--yes")
        record = stack.path("m1", RECORD).read_text()
        assert "other.example.com" not in record and stack.address("c2") not in record
    (stack.folder / "moved-key").rename(stack.folder / key)
    assert "other.example.com" not in command(stack, "kubeconfig").stdout


def test_a_file_that_is_not_yaml_fails_status_and_blocks_no_backup(stack):
    stack.save()
    whole = stack.file.read_text()
    stack.file.write_text(whole + "\tbroken: [\n")
    try:
        done = command(stack, "status")
        assert done.returncode == 1 and "The stack file has errors" in done.stdout, done.stderr
        for arguments in (["backup", "backup"], ["defrag", "--yes"], ["gather", "bundle.tar.gz"]):
            done = command(stack, *arguments)
            assert done.returncode == 0, done.stderr
    finally:
        stack.file.write_text(whole)


def test_resume_goes_as_far_as_up(stack):
    stack.config["hooks"][0]["when"] = "sometime"
    lock = stack.folder / "state/.pulumi/locks/organization/slipway/test/killed.json"
    lock.parent.mkdir(parents=True, exist_ok=True)
    lock.write_text('{"pid": 1, "username": "ann", "hostname": "gone", "timestamp": "2020-01-01T00:00:00Z"}')
    problems = "\n".join(status(stack)["problems"])
    assert "slipway:hooks[0].when" in problems and "Pulumi has locked the stack" in problems
    assert "Mend the stack file" in stack.slipway("resume", "--yes", ok=False)
    assert not lock.exists()


def spoil(stack):
    stack.config["certificates"]["named"] = named(-1)
    stack.config["files"][0]["source"] = "gone.yaml"
    stack.config |= {"hooks": [{"name": "bad"}], "clients": [{"name": "a/b"}]}
    stack.config["rotate"] = {"authority": {"generation": 2}}


def test_a_restore_falls_back_on_what_was_applied(stack):
    spoil(stack)
    stack.config["flags"]["apiserver"]["etcd-prefix"] = "/other"
    stack.put("m1", "lost")
    said = stack.slipway("restore", "backup", "--yes")
    assert "expired on" in said and "etcd-prefix" in said and "last applied" in said
    assert stack.objects("m1") == {"kept"}
    assert yaml.safe_load(stack.path("m1", POLICY).read_text())["kind"] == "Policy"


def test_a_restore_with_an_empty_stack_and_blank_hosts_does_without(stack, new_stack):
    cluster = json.loads(stack.path("m1", RECORD).read_text())["cluster"]
    stack.kill("m1")
    blank = new_stack("m2", **{key: value for key, value in stack.config.items() if key != "hosts"})
    for name, role in (("c1", "client"), ("b1", "balancer")):
        blank.add(name, role, ssh=True)
        blank.power_off(name)
    spoil(blank)
    restore = ("restore", stack.folder / "backup", "--yes", "--from-cluster", cluster)
    blank.config["flags"]["apiserver"]["etcd-prefix"] = "/other"
    assert "Set it as it was when the backup was made" in blank.slipway(*restore, ok=False)
    blank.config["flags"]["apiserver"] = {"audit-policy-file": POLICY, "token-auth-file": "/etc/kubernetes/tokens.csv"}
    said = blank.slipway(*restore)
    assert "audit-policy-file" in said and "token-auth-file" in said and "is left out" in said
    assert blank.objects("m2") == {"kept"}
