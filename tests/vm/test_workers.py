"""One master and two workers, through their life.

The tests are one story: they share a cluster, and run in their order.
"""

import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import registry
from tests.support.stack import KUBERNETES, OLDER_KUBERNETES, eventually
from tests.vm.bed import Bed
from tests.vm.guests import GuestStack
from tests.vm.workers import (
    APT,
    SERVE,
    apply,
    deploy,
    fetch,
    is_cleared,
    kubectl,
    make,
    nodes,
    pod_spec,
    pods,
    ready,
    service_answers,
    start_pod,
    staying_available,
    thing,
    where,
)
from tests.workers import images

PROXY = "http://192.0.2.1:3128"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Bed() as bed, closing(make(bed, tmp_path_factory.mktemp("stack"))) as stack:
        yield stack


def test_swap_is_refused_before_anything_changes(stack):
    stack.guest("w2").run("dd if=/dev/zero of=/swap bs=1M count=8; chmod 600 /swap; mkswap /swap; swapon /swap")
    assert re.search(r"w2 .*: swap is on \(/swap\)", stack.refused("up"))
    stack.guest("w2").run("swapoff /swap")


def test_a_worker_that_fails_stops_no_other(stack):
    stack.host("w1").update(labels={"node-role.kubernetes.io/worker": ""}, taints=["slow=yes:PreferNoSchedule"])
    stack.host("w2")["kubeletConfig"] = {"maxPods": -1}
    said = stack.up(ok=False)
    assert re.search(r"(?s)w2 \(.*: kubelet exited.*maxPods.*Everything else is done", said), said
    assert ready(stack) == {"w1"}


def test_the_next_run_joins_it(stack):
    stack.host("w2")["kubeletConfig"] = {"maxPods": 40}
    assert "warning" not in stack.up()
    found = nodes(stack)
    assert ready(stack) == {"w1", "w2"}
    assert [found[name]["status"]["capacity"]["pods"] for name in ("w1", "w2")] == ["50", "40"]
    assert found["w1"]["metadata"]["labels"]["node-role.kubernetes.io/worker"] == ""
    assert found["w1"]["spec"]["taints"] == [{"key": "slow", "value": "yes", "effect": "PreferNoSchedule"}]
    assert "bootstrap-token" not in kubectl(stack, "-n", "kube-system", "get", "secrets")
    for name, folder in (("w1", "/usr/bin/"), ("w2", "/opt/slipway/")):
        guest = stack.guest(name)
        assert guest.run(f"readlink /proc/{stack.pids(name)[name, 'containerd']}/exe").stdout.startswith(folder)
        keys = guest.run("grep -rlI 'PRIVATE KEY' /etc/kubernetes /var/lib/slipway /var/lib/kubelet/pki").stdout
        assert {re.sub(r"-[\d-]+\.pem", "", Path(key).name) for key in keys.split()} == {
            "kubelet-client",
            "kubelet-server",
        }


def test_a_deployment_runs_on_both_with_logs_and_exec(stack):
    del stack.host("w1")["taints"]
    stack.up()
    assert not nodes(stack)["w1"]["spec"].get("taints")
    deploy(stack)
    for name in (pod["metadata"]["name"] for pod in pods(stack)):
        assert kubectl(stack, "logs", name) == "serving\n"
        assert kubectl(stack, "exec", name, "--", "hostname") == f"{name}\n"


def test_a_pod_reaches_a_service_by_name_on_the_other_worker(stack):
    here, there = sorted(pods(stack), key=lambda pod: pod["spec"]["nodeName"])
    kubectl(stack, "label", "--overwrite", "pod", there["metadata"]["name"], "side=far")
    apply(stack, thing("Service", "far", spec={"selector": {"side": "far"}, "ports": [{"port": 80}]}))
    assert fetch(stack, here["metadata"]["name"], "http://far") == there["metadata"]["name"]
    assert fetch(stack, here["metadata"]["name"], "http://far/cgi-bin/caller") == here["status"]["podIP"]


def test_a_rerun_changes_nothing(stack):
    before = stack.fingerprint()
    stack.up("--expect-no-changes")
    stack.slipway("status")
    stack.slipway("gather", stack.folder / "gathered.tar.gz")
    assert stack.fingerprint() == before


def test_drift_is_mended_and_pods_live_through_it(stack):
    before = {pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["containerID"] for pod in pods(stack)}
    stack.guest("w1").run("rm /opt/cni/bin/bridge /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet")
    stack.guest("w2").run("systemctl stop containerd kube-proxy; echo 0 >/proc/sys/net/ipv4/ip_forward")
    kubectl(stack, "-n", "kube-system", "delete", "service", "kube-dns")
    stack.up()
    stack.settled()
    service_answers(stack, "w1")
    eventually(lambda: where(stack) == ["w1", "w2"], 120)
    assert {p["metadata"]["uid"]: p["status"]["containerStatuses"][0]["containerID"] for p in pods(stack)} == before


def test_a_mirror_with_a_login_and_a_private_ca_and_the_proxy_reach_containerd(stack, tmp_path):
    with registry.Registry(tmp_path / "registry", auth="basic", tls=True) as mirror:
        mirror.push("team/tool:1", images.busybox(tmp_path, "/bin/sh"))
        # Its certificate is for loopback, so it is brought to the guest's.
        forward = ["ssh", "-F", stack.bed.ssh_config, "-N", "-R", f"{mirror.host}:{mirror.host}", stack.address("w2")]
        tunnel = subprocess.Popen(forward)
        mirror.callback(tunnel.wait)
        mirror.callback(tunnel.kill)
        username, password = registry.LOGIN.split(":")
        stack.config["proxy"] = {"https": PROXY}
        stack.config["registries"] = [
            {"name": "private.example.com", "mirrors": [f"https://{mirror.host}"]},
            {"name": mirror.host, "username": username, "password": password, "ca": str(mirror.identity.cert_file)},
        ]
        assert password not in stack.up()
        start_pod(stack, "pulled", "w2", "private.example.com/team/tool:1")
    kubectl(stack, "delete", "pod", "pulled", "--wait=false")
    environment = stack.guest("w2").run(f"cat /proc/{stack.pids('w2')['w2', 'containerd']}/environ").stdout
    assert f"https_proxy={PROXY}" in environment.split("\0")


def test_a_bad_setting_is_rolled_back_on_one_worker_and_reaches_no_other(stack):
    before = stack.pids("w1", "w2")
    stack.config["flags"] = {"kubelet": {"no-such-flag": 1}}
    said = stack.up(ok=False)
    del stack.config["flags"]
    assert "unknown flag: --no-such-flag" in said and "it is ready again" in said and "left as it is" in said
    assert [service for (_, service), _ in stack.pids("w1", "w2").items() - before.items()] == ["kubelet"]


def test_an_upgrade_keeps_the_deployment_available(stack):
    def versions():
        return [node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes(stack).values()]

    stack.config["kubernetes"], stack.host("w2")["kubernetes"] = KUBERNETES, OLDER_KUBERNETES
    with staying_available(stack):
        stack.up()
        assert versions() == [f"v{KUBERNETES}", f"v{OLDER_KUBERNETES}"] and where(stack)[0] == "w2"
        kubectl(stack, "cordon", "w2")
        del stack.host("w2")["kubernetes"]
        stack.up()
    assert versions() == [f"v{KUBERNETES}"] * 2 and where(stack)[-1] == "w1"
    assert [node["spec"].get("unschedulable") for node in nodes(stack).values()] == [None, True]
    assert OLDER_KUBERNETES not in stack.guest("w2").run("ls /opt/slipway").stdout
    kubectl(stack, "uncordon", "w2")
    stack.settled()


def test_a_worker_in_maintenance_is_left_alone_and_comes_back_from_a_reboot(stack):
    stack.slipway("maintenance", "start", "w1", "--yes")
    assert "w1" not in where(stack)
    assert "no other node is Ready and takes pods" in stack.slipway("maintenance", "start", "w2", "--yes", ok=False)
    assert "w1 (" in stack.up() and nodes(stack)["w1"]["spec"]["unschedulable"]
    stack.reboot("w1")
    stack.slipway("maintenance", "end", "w1", "--yes")
    assert "unschedulable" not in nodes(stack)["w1"]["spec"]
    service_answers(stack, "w1")
    stack.settled()


def test_a_rotation_covers_the_kubelets(stack):
    stack.config["rotate"] = {kind: {"generation": 2, "trustFrom": 2} for kind in ("authority", "serviceAccount")}
    stack.up()
    assert ready(stack) == {"w1", "w2"}
    for name in ("w1", "w2"):
        assert stack.path(name, "/etc/kubernetes/pki/ca.crt").read_text().count("BEGIN") == 1
    # A new name resolves, and its rules exist, only if CoreDNS and kube-proxy still have the API.
    apply(stack, thing("Service", "later", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}))
    assert fetch(stack, pods(stack)[0]["metadata"]["name"], "http://later").startswith("web-")
    stack.settled()


def test_a_restore_restarts_the_kubelets(stack):
    stack.slipway("backup", stack.folder / "backup")
    before, lost = stack.pids("w1", "w2"), start_pod(stack, "lost", "w1")
    stack.slipway("restore", stack.folder / "backup", "--yes")
    assert all(pid != before[key] for key, pid in stack.pids("w1", "w2").items() if key[1].startswith("kube"))
    container = lost["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    eventually(lambda: container not in stack.guest("w1").run("ctr -n k8s.io tasks list").stdout, 300)
    service_answers(stack, "w2")


def test_a_removed_worker_is_drained_and_cleared(stack):
    stack.remove("w2")
    with staying_available(stack):
        stack.up()
    assert set(nodes(stack)) == {"w1"} and is_cleared(stack.guest("w2"))
    assert stack.address("w2") not in stack.guest("w1").run("ip route").stdout
    stack.settled()


def test_a_dead_worker_is_removed(stack):
    stack.add("w2", "worker")
    stack.up()
    start_pod(stack, "doomed", "w2")
    stack.guest("w2").run("systemctl disable kubelet kube-proxy slipway-routes; sync")
    stack.power_off("w2")
    stack.remove("w2")
    assert "removed without being reached" in stack.up()
    assert set(nodes(stack)) == {"w1"}
    stack.settled()


def send(stack, name, file, path):
    with Path(file).open("rb") as content:
        command = f"sudo sh -c 'cat >{path}; chmod 755 {path}'"
        subprocess.run(["ssh", "-F", stack.bed.ssh_config, stack.address(name), command], stdin=content, check=True)


KUBEADM_NODE = f"""
mkdir -p /etc/containerd /opt/cni/bin
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
cni.bin_dir = "/opt/cni/bin"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = true
END
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
  --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
END
modprobe -a overlay br_netfilter; echo 1 >/proc/sys/net/ipv4/ip_forward
systemctl daemon-reload; systemctl restart containerd
"""


def test_kubeadm_join_gives_a_ready_node_that_is_left_alone(stack, tmp_path):
    [guest] = stack.bed.boot(["j1"], memory=2048)
    guest.run(APT + KUBEADM_NODE, timeout=900)
    for name in ("kubeadm", "kubelet"):
        send(stack, "j1", images.conda(name, KUBERNETES), f"/usr/bin/{name}")
    for name in ("bridge", "host-local", "loopback", "portmap"):
        send(stack, "j1", images.conda(name, "1.3.0"), f"/opt/cni/bin/{name}")
    registry.save(
        tmp_path / "proxy.tar", {f"registry.k8s.io/kube-proxy:v{KUBERNETES}": images.kube_proxy(guest, KUBERNETES)}
    )
    for archive in (tmp_path / "proxy.tar", *stack.config["images"]["archives"]):
        send(stack, "j1", archive, "/srv/images.tar")
        guest.run("ctr -n k8s.io images import /srv/images.tar", timeout=600)

    # The guest's kernel does not publish its configuration, which that check reads.
    guest.run(stack.slipway("join-command").strip() + " --ignore-preflight-errors=SystemVerification", timeout=900)
    eventually(lambda: "j1" in nodes(stack) and nodes(stack)["j1"]["spec"].get("podCIDR"))
    guest.run(stack.slipway("join-network", "j1"))
    eventually(lambda: "j1" in ready(stack), 300)
    before = stack.fingerprint()["j1"], nodes(stack)["j1"]["spec"], nodes(stack)["j1"]["metadata"]["labels"]
    stack.up()
    assert (stack.fingerprint()["j1"], nodes(stack)["j1"]["spec"], nodes(stack)["j1"]["metadata"]["labels"]) == before
    kubectl(stack, "certificate", "approve", *re.findall(r"(?m)^(\S+).*node:j1.*Pending", kubectl(stack, "get", "csr")))
    service_answers(stack, "j1")
    stack.settled()
    guest.power_off()


def test_without_our_network_a_worker_need_only_register(stack):
    # Podman's network, which the image has, would make it Ready.
    stack.guest("w1").run("rm /etc/cni/net.d/87-podman-bridge.conflist")
    stack.config["network"] = {"plugin": "none", "kubeProxy": False}
    stack.config["kubeletConfig"]["maxPods"] = 35
    stack.up()
    eventually(lambda: "w1" not in ready(stack))
    assert nodes(stack)["w1"]["status"]["capacity"]["pods"] == "35" and ("w1", "kube-proxy") not in stack.pids("w1")
    assert stack.guest("w1").run("ls /etc/cni/net.d | grep slipway; ip route show proto 83", check=False).stdout == ""
    stack.settled()


def test_destroy_clears_the_workers(stack):
    stack.destroy()
    assert is_cleared(stack.guest("w1"))
    assert (
        stack.guest("w1")
        .run("systemctl is-active containerd; systemctl cat containerd")
        .stdout.startswith("active\n# /usr/lib/")
    )


def test_a_master_that_is_a_worker_too_reaches_a_webhook_on_another(stack):
    """The pod speaks plain HTTP, so its answer to the handshake is what shows that it was reached."""
    kept = {key: stack.config[key] for key in ("source", "workers", "images", "clients")} | {"controllers": None}
    with closing(
        GuestStack(stack.folder / "second", stack.bed, {"m1": "master etcd worker", "w1": "worker"}, **kept)
    ) as second:
        second.up()
        assert ready(second) == {"m1", "w1"}
        service = thing("Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
        apply(second, thing("Pod", "web", spec=pod_spec(SERVE, nodeName="w1")), service)
        eventually(lambda: pods(second), 300)
        webhook_is_reached(second)
        second.settled()


def webhook_is_reached(stack):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["podtemplates"]}
    hook = {"name": "web.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule]}
    hook["clientConfig"] = {"service": {"namespace": "default", "name": "web", "port": 80}}
    apply(stack, thing("ValidatingWebhookConfiguration", "web", "admissionregistration.k8s.io/v1", webhooks=[hook]))
    body, api = thing("PodTemplate", "any", template={"spec": pod_spec(":")}), stack.api("m1")
    path = "/api/v1/namespaces/default/podtemplates?dryRun=All"
    eventually(lambda: re.search("gave HTTP response|not look like a TLS", api.post(path, json=body).text))
