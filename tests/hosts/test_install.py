"""One cluster, installed through a bastion onto awkward hosts, from a mirror and a registry.

The tests are one story: they share a cluster, and run in their order.
"""

import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from pulumi_slipway.binaries.sources import Wanted, locate
from pulumi_slipway.binaries.sources.files import stamp_of

from tests.hosts import machines
from tests.sources.asking import elf
from tests.support.mirror import Mirror, symlink
from tests.support.probe import Probe
from tests.support.registry import Registry, image, index
from tests.support.relay import Relay
from tests.support.sshd import Sshd
from tests.support.stack import ETCD, KUBERNETES, PKI, eventually

PASSWORD = "mirror-sesame"
PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
KUBECTL = "/usr/local/bin/kubectl"
OC = b"#!/bin/sh\necho oc\n"
BYTES = "no final newline\r\n\t$HOME `id` %n \\ ' \" é"


def real(name, version=KUBERNETES):
    return locate(Wanted(name, version, "amd64", "conda-forge"), lambda _: None).file


def clients(stack, name):
    return sorted(file.name for file in stack.path(name, "/usr/local/bin").iterdir())


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    with Mirror(tmp_path_factory.mktemp("mirror")) as server:
        server.login = f"operator:{PASSWORD}"
        server.add_kubernetes(KUBERNETES, {name: real(name) for name in PROGRAMS})
        server.add_kubernetes(KUBERNETES, {"kubectl": elf("arm64")}, arch="arm64")
        server.faults["kube-scheduler"] = ["cut"]
        yield server


@pytest.fixture(scope="module")
def stack(new_shared_stack, mirror):
    # The delay also sets how long haproxy lets a busy master take over a check.
    stack = new_shared_stack(upgrade={"shutdownDelaySeconds": 10})
    stack.variables["SLIPWAY_CACHE_DIR"] = str(stack.folder / "cache")
    stack.sshds["bastion"] = Sshd(stack.folder / "ssh", f"{stack.network}.2", options={"MaxStartups": 2})
    noisy = {"noise": "Welcome, and no newline", "banner": "Keep out\n"}
    machines.add(stack, "m1", "master", "etcd", shell="fish", umask="077", tools=machines.clock(-120), **noisy)
    machines.add(stack, "b1", "balancer", options={"DisableForwarding": "yes"})
    machines.add(stack, "c1", "client", shell="tcsh", umask="000", tools=machines.architecture("aarch64"), **noisy)
    with Registry(stack.folder / "registry", "token") as registry:
        stack.variables["DOCKER_CONFIG"] = str(registry.write_login(stack.folder / "docker"))
        registry.push(f"k8s/etcd:v{ETCD}", image({"usr/local/bin/etcd": real("etcd", ETCD)}, compression=""))
        layers = ({"opt/oc": b"old"}, {"opt/oc": OC, "usr/bin/oc": symlink("/opt/oc")})
        oc = registry.push("tools/cli:4.20", index(*(image(*layers, arch=arch) for arch in ("amd64", "arm64"))))
        stack.config |= {
            "ssh": {"bastion": stack.sshds["bastion"].jump},
            "source": {"kubernetes": mirror.url.replace("//", f"//{mirror.login}@"), "etcd": f"oci://{registry.host}/k8s"},
            "clients": [{"name": "kubectl"}, {"name": "oc", "source": oc, "path": "/usr/bin/oc", "links": ["oadm"]}],
            "files": [{"content": BYTES, "path": "/etc/notes/exact", "mode": "0640", "roles": ["master", "client"]}],
        }  # fmt: skip
        stack.up()
    # From here on, the cache has to stand in for the registry.
    yield stack
    for bulk in ("cache", "registry"):
        shutil.rmtree(stack.folder / bulk)


def test_kubectl_reaches_the_cluster_through_the_balancer(stack):
    outputs, kubeconfig = stack.outputs(), stack.folder / "kubeconfig"
    kubeconfig.write_text(outputs["kubeconfig"])
    command = [stack.path("m1", KUBECTL), "--kubeconfig", kubeconfig, "--cache-dir", stack.folder / "kube", "get", "ns"]
    assert "kube-system" in subprocess.check_output(command, text=True)
    assert outputs["endpoint"] == f"{stack.address('b1')}:6443"


def test_each_host_and_the_bastion_saw_one_login(stack):
    assert {name: server.logins() for name, server in stack.sshds.items()} == dict.fromkeys(stack.sshds, 1)


def test_services_use_the_listed_address_and_never_the_balancer(stack):
    """All these hosts share the machine's default route."""
    (member,) = stack.etcd("m1", "cluster/member/list")["members"]
    assert member["peerURLs"] == [f"https://{stack.address('m1')}:2380"]
    for name in ("controller-manager", "scheduler"):
        assert f"https://{stack.address('m1')}:6443" in stack.path("m1", f"/etc/kubernetes/{name}.conf").read_text()


def test_certificates_are_valid_on_a_host_two_minutes_behind(stack):
    files = list(stack.path("m1", PKI).rglob("*.crt"))
    assert len(files) > 8
    for file in files:
        written = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        assert x509.load_pem_x509_certificate(file.read_bytes()).not_valid_before_utc < written - timedelta(minutes=2)


def test_each_architecture_has_its_own_binary_and_a_cut_download_was_repeated(stack, mirror):
    assert stack.path("c1", KUBECTL).read_bytes() == elf("arm64")
    assert stack.path("m1", KUBECTL).read_bytes() == real("kubectl").read_bytes()
    (scheduler,) = stack.path("m1", "/opt/slipway").glob("*/bin/kube-scheduler")
    assert scheduler.read_bytes() == real("kube-scheduler").read_bytes()
    assert mirror.requests["kube-scheduler"] == 2


def test_a_client_host_has_the_clients_alone(stack):
    assert clients(stack, "c1") == ["kubectl", "oadm", "oc"]
    assert stack.path("c1", "/usr/local/bin/oadm").read_bytes() == OC
    assert not stack.path("c1", "/etc/kubernetes").exists() and not stack.pids("c1")


@pytest.mark.parametrize("name", ["m1", "c1"])
def test_files_are_exact_whatever_the_shell_the_noise_and_the_umask(stack, name):
    assert stack.path(name, "/etc/notes/exact").read_bytes() == BYTES.encode()
    modes = {"/etc/notes/exact": 0o640, "/etc/notes": 0o755, "/usr/local": 0o755, KUBECTL: 0o755}
    modes["/var/lib/slipway"] = 0o700
    assert {path: stat.S_IMODE(stack.path(name, path).stat().st_mode) for path in modes} == modes


def test_a_rerun_changes_nothing_and_downloads_nothing(stack, mirror):
    before = stack.fingerprint(), mirror.requests.total()
    stack.up("--expect-no-changes")
    assert (stack.fingerprint(), mirror.requests.total()) == before


def test_a_binary_that_has_rotted_in_the_cache_is_fetched_again(stack):
    [file] = (stack.folder / "cache").glob("binaries/*/kubectl-*-arm64-*/bin/kubectl")
    file.write_bytes(elf("arm64")[::-1])
    note = file.parents[1] / "index.json"
    held = json.loads(note.read_text())
    held["files"]["kubectl"]["stamp"] = stamp_of(file)
    note.write_text(json.dumps(held))
    stack.path("c1", KUBECTL).unlink()
    stack.up()
    assert stack.path("c1", KUBECTL).read_bytes() == file.read_bytes() == elf("arm64")


def test_a_sound_binary_that_a_host_cant_take_is_not_sent_again(stack):
    script, sends = stack.folder / "full.py", stack.folder / "sends"
    script.write_text(
        "from pulumi_slipway.host.host import Host\n"
        "start = Host.open\n"
        "def full(host, script):\n"
        "    if 'dd bs=1M' in script and '/usr/local/bin/kubectl' in script:\n"
        f"        print(host.settings.name, file=open({str(sends)!r}, 'a'), flush=True)\n"
        "        script = \"trap '' XFSZ; ulimit -S -f 0\\n\" + script\n"
        "    return start(host, script)\n"
        "Host.open = full\n"
    )
    stack.path("c1", KUBECTL).unlink()
    assert "File too large" in stack.up(ok=False, inject=script)
    assert sends.read_text() == "c1\n"
    stack.up()


def test_changing_the_login_replaces_and_restarts_nothing(stack):
    pids = stack.pids()
    del stack.config["ssh"]
    for name in ("bastion", "m1"):
        stack.sshds.pop(name).stop()
    stack.sshds["m1"] = Sshd(stack.folder / "other-key", f"{stack.network}.3")
    stack.host("m1")["ssh"] = stack.sshds["m1"].setting | {"host": f"{stack.network}.3"}

    said = stack.up()

    assert not re.search(r"\d+ (created|deleted|replaced)", said), said
    assert stack.pids() == pids


@pytest.fixture(scope="module")
def link(stack):
    """The way to c2, a client host."""
    host, server = machines.add(stack, "c2", "client"), stack.sshds["c2"]
    with Relay(server.address, server.port) as relay:
        server.trust(relay.address, relay.port)
        host["ssh"]["port"] = relay.port
        yield relay
        host["ssh"]["port"] = server.port


def run_stalled_in_an_upload(stack, link):
    """Of a good kubectl, over a damaged one."""
    kubectl = stack.path("c2", KUBECTL)
    kubectl.parent.mkdir(parents=True, exist_ok=True)
    kubectl.write_bytes(b"damaged")
    link.latency = 0.2
    run = stack.start(*stack.command("up"))
    eventually(lambda: any(file.stat().st_size > 1 << 20 for file in kubectl.parent.glob(".slipway-tmp*")), 300)
    link.stall()
    link.latency = 0
    assert kubectl.read_bytes() == b"damaged"
    return run


def assert_only_whole_files(stack):
    assert stack.path("c2", KUBECTL).read_bytes() == real("kubectl").read_bytes()
    assert clients(stack, "c2") == ["kubectl", "oadm", "oc"]


@pytest.mark.parametrize("fault", ["cut", "silence"])
def test_a_run_reconnects_and_finishes_after_its_link_breaks(stack, link, fault):
    run, connections = run_stalled_in_an_upload(stack, link), link.connections
    if fault == "cut":
        link.cut()
    else:
        eventually(lambda: link.connections > connections, 120)
    link.restore()

    said = stack.finish(run)

    assert run.returncode == 0, said
    assert link.connections > connections
    assert_only_whole_files(stack)


def test_a_run_killed_in_an_upload_leaves_the_old_file_and_the_next_finishes(stack, link):
    run = run_stalled_in_an_upload(stack, link)
    os.killpg(run.pid, signal.SIGKILL)
    stack.finish(run)
    link.cut()
    link.restore()
    eventually(lambda: not list(stack.path("c2", "/usr/local/bin").glob(".slipway-tmp*")))
    assert stack.path("c2", KUBECTL).read_bytes() == b"damaged"

    stack.run("pulumi", "cancel", "--yes")
    stack.up()

    assert_only_whole_files(stack)


def test_a_new_master_joins_the_balancer_by_a_reload_that_drops_no_connection(stack):
    client, pids = stack.client(stack.outputs()["kubeconfig"], timeout=120), stack.pids("b1")
    machines.add(stack, "m2", "master", options={"DisableForwarding": "yes"})
    watched = "/api/v1/namespaces/kube-public/configmaps"
    # Without a version, a watch must first catch up with etcd, and gives up after three seconds.
    with client.stream("GET", f"{watched}?watch=1&resourceVersion=0&fieldSelector=metadata.name=after") as watch:
        with Probe(client, per_second=5) as probe:
            said = stack.up()
        client.post(watched, json={"metadata": {"name": "after"}}).raise_for_status()
        assert json.loads(next(watch.iter_lines()))["type"] == "ADDED"

    assert "reload slipway-haproxy" in said and stack.pids("b1") == pids
    assert probe.acknowledged and not probe.failures, str(probe)
    stack.kill("m1", "kube-scheduler", "kube-controller-manager", "kube-apiserver")
    assert client.get(f"{watched}/after").status_code == 200


def test_the_balancer_is_not_moved_to_a_port_that_is_taken(stack):
    stack.config["balancer"] = {"port": 8443}
    with socket.create_server((stack.address("b1"), 8443)):
        assert "port 8443 is in use, and slipway-haproxy needs it" in stack.refused("preview")
    del stack.config["balancer"]


def test_the_mirrors_password_is_shown_and_stored_nowhere(stack):
    stack.config["clients"][0]["version"] = "1.34.99"
    assert "no such release was found" in stack.refused("preview")
    assert "operator:" in stack.run("slipway", "check", stack.file)

    assert PASSWORD not in "".join(stack.transcript)
    assert PASSWORD.encode() not in stack.read("pulumi", "stack", "export")
    for file in (file for folder in ("hosts", "cache") for file in (stack.folder / folder).rglob("*")):
        small = file.is_file() and file.stat().st_size < 8 << 20
        assert PASSWORD not in str(file) and not (small and PASSWORD.encode() in file.read_bytes()), file
