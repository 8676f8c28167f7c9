"""One cluster whose ledger, last ready configurations and services' own files are damaged, up to its destroy.

The tests are one story: they share a cluster, and run in their order.
"""

import json
import shutil
import subprocess

import pytest

from tests.support.stack import PKI, is_alive

STATE = "/var/lib/slipway"
HOSTS = {"path": "/etc/hosts", "content": "ours\n", "roles": ["master", "client"]}


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack("m1", files=[HOSTS], backup={"schedule": "hourly", "keep": 1})
    stack.add("m2", "master")
    for name in ("m1", "m2"):
        for path in ("/etc/hosts", "/usr/local/bin/kubectl", "/etc/ssh/sshd_config"):
            stack.path(name, path).parent.mkdir(parents=True, exist_ok=True)
            stack.path(name, path).write_text("theirs")
    return stack


def is_as_it_was(stack, name):
    return all(stack.path(name, path).read_text() == "theirs" for path in ("/etc/hosts", "/usr/local/bin/kubectl"))


def with_keys(stack, name):
    files = (path for path in stack.path(name).rglob("*") if path.is_file() and "/var/lib/etcd/" not in str(path))
    signs = (b"PRIVATE KEY", b"client-key-data", b"secretbox")
    return [path for path in files if path.stat().st_size < 1 << 20 and any(s in path.read_bytes() for s in signs)]


def test_a_folder_is_refused_before_the_install(stack):
    stack.config["files"] = [HOSTS | {"path": "/etc/ssh"}]
    assert "/etc/ssh is a folder" in stack.refused("up")
    stack.config["files"] = [HOSTS]
    stack.up()


def test_the_job_prunes_nothing_for_a_backup_that_would_not_restore(stack):
    def job():
        return subprocess.run(["sh", stack.path("m1", f"{STATE}/backup-job/run")], capture_output=True, text=True)

    def without_encryption_key(text):
        document = json.loads(text)
        return json.dumps(document | {"keys": [k for k in document["keys"] if k["kind"] != "encryption"]}, indent=1)

    def with_other_keys(text):
        return text.replace(json.loads(text)["stances"]["encryption"]["active"], "0" * 16)

    assert (first := job()).returncode == 0, first.stderr
    good = list(stack.path("m1", f"{STATE}/backups").iterdir())
    for name, stale in (("record", with_other_keys), ("keyring", without_encryption_key)):
        file = stack.path("m1", f"{STATE}/{name}.json")
        text = file.read_text()
        middle, newer = len(text) // 2, text.replace('"format": ', '"format": 9', 1)
        for damaged in ("", text[:middle], text[:middle] + "\0" * 9 + text[middle:], "{}", newer, stale(text)):
            file.write_text(damaged)
            assert str(file) in job().stderr
        file.write_text(text)
    assert list(stack.path("m1", f"{STATE}/backups").iterdir()) == good
    assert job().returncode == 0


def test_up_mends_them_and_restarts_nothing(stack):
    before = stack.pids()
    for note in stack.path("m1", f"{STATE}/owned").iterdir():
        note.write_bytes(note.read_bytes()[:4])
    shutil.rmtree(stack.path("m2", f"{STATE}/owned"))
    stack.path("m1", f"{STATE}/owned/future.0123456789abcdef").write_text("/usr\n")
    stack.path("m1", f"{STATE}/ready/etcd.json").write_text('{"format": 99}')
    stack.path("m1", f"{STATE}/services/etcd").write_text("garbage")
    stack.path("m1", "/run/slipway/kube-apiserver.pid").write_text("")
    assert "future.0123456789abcdef" in stack.up()
    assert stack.pids() == before
    stack.settled()


def test_a_leaver_without_a_ledger_keeps_no_service_and_no_key(stack):
    pids = stack.pids("m2").values()
    shutil.copytree(stack.path("m2", PKI), stack.path("m2", f"{STATE}/aside/20260101T000000Z-abcdef{PKI}"))
    shutil.rmtree(stack.path("m2", f"{STATE}/owned"))
    for folder in (f"{STATE}/ready", f"{STATE}/services", "/run/slipway"):
        for file in filter(lambda path: path.is_file(), stack.path("m2", folder).iterdir()):
            file.write_text("garbage")
    stack.remove("m2")
    try:
        stack.up()
        assert not any(map(is_alive, pids))
    finally:
        subprocess.run(["kill", "-KILL", *map(str, filter(is_alive, pids))], capture_output=True)
    assert with_keys(stack, "m2") == [] and is_as_it_was(stack, "m2")
    assert not list(stack.path("m2", "/opt/slipway").iterdir())


def test_destroy_without_a_ledger_moves_every_key_aside(stack):
    key = stack.path("m1", f"{PKI}/ca.key").read_text()
    shutil.rmtree(stack.path("m1", f"{STATE}/owned"))
    stack.destroy()
    aside = stack.path("m1", f"{STATE}/aside")
    assert [path.read_text() for path in aside.glob(f"*{PKI}/ca.key")] == [key]
    assert all(path.is_relative_to(aside) or path.suffix == ".backup" for path in with_keys(stack, "m1"))
    assert not stack.pids() and is_as_it_was(stack, "m1")
