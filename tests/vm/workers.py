"""A cluster of one master and two workers on guests, and an application to run on it.

w1 has Debian's containerd and runc. w2 has none, and gets them from a source. The master is a folder at the bed's
own address, since an API server in a guest is many times slower.
"""

import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx

from tests.support.stack import KUBERNETES, OLDER_KUBERNETES, Stack, eventually
from tests.vm.guests import GuestStack
from tests.workers import images

NODE_PORT = 30080
APT = "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install containerd runc"
SERVE = """mkdir -p /www/cgi-bin; hostname >/www/index.html; echo serving
printf '#!/bin/sh\\necho\\necho $REMOTE_ADDR' >/www/cgi-bin/caller; busybox chmod +x /www/cgi-bin/caller
exec httpd -f -p 0.0.0.0:80 -h /www"""


class WithFolderMaster(GuestStack):
    def __init__(self, *arguments, **config):
        super().__init__(*arguments, **config)
        Stack.add(self, "m1", address=self.bed.address)

    def address(self, name):
        return self.bed.address if name == "m1" else super().address(name)

    def path(self, name, path=""):
        return (Stack if name == "m1" else GuestStack).path(self, name, path)

    def pids(self, *names):
        return (Stack if names == ("m1",) else GuestStack).pids(self, *names)


def make(bed, folder):
    runtime = images.runtime_folder(folder)
    stack = WithFolderMaster(
        folder,
        bed,
        {"w1": "worker", "w2": "worker"},
        kubernetes=OLDER_KUBERNETES,
        source={"kubernetes": "conda-forge", "etcd": "conda-forge", "containerd": runtime, "runc": runtime},
        workers={"containerd": "1.7.24", "runc": "1.1.15"},
        images={"pause": images.PAUSE, "coredns": images.COREDNS, "archives": [images.archive(folder)]},
        kubeletConfig={"maxPods": 50, "evictionHard": {"memory.available": "50Mi"}},
        clients=[],
        controllers=None,
    )
    stack.guest("w1").run(APT, timeout=900)
    return stack


def kubectl(stack, *arguments, input=None, check=True):
    command = [images.conda("kubectl", KUBERNETES), "--cache-dir", stack.folder / "kube-cache", *arguments]
    variables = {"KUBECONFIG": stack.path("m1", "/etc/kubernetes/admin.conf"), "HOME": stack.folder}
    done = subprocess.run(command, env=variables, input=input, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout + done.stderr


def apply(stack, *objects):
    kubectl(stack, "apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def nodes(stack):
    return {node["metadata"]["name"]: node for node in stack.api("m1").get("/api/v1/nodes").json()["items"]}


def is_ready(thing):
    return {"type": "Ready", "status": "True"} in [
        {key: one[key] for key in ("type", "status")} for one in thing["status"].get("conditions", ())
    ]


def ready(stack):
    return {name for name, node in nodes(stack).items() if is_ready(node)}


def pods(stack, app="web"):
    found = stack.api("m1").get("/api/v1/namespaces/default/pods", params={"labelSelector": f"app={app}"}).json()
    return [pod for pod in found["items"] if is_ready(pod) and not pod["metadata"].get("deletionTimestamp")]


def where(stack):
    return sorted(pod["spec"]["nodeName"] for pod in pods(stack))


def thing(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": {"app": name}}, **fields}


def pod_spec(script, image=images.BUSYBOX, **more):
    container = {"name": "main", "image": image, "command": ["sh", "-c", script]}
    return {"containers": [container], "terminationGracePeriodSeconds": 5, **more}


def start_pod(stack, name, node, image=images.BUSYBOX):
    apply(stack, thing("Pod", name, spec=pod_spec("sleep 9999", image, nodeName=node)))
    return eventually(lambda: pods(stack, name), 300)[0]


def fetch(stack, pod, url):
    """What a pod gets, once the Service's rules and DNS have caught up."""

    def attempt():
        said = kubectl(stack, "exec", pod, "--", "sh", "-c", f"echo got $(wget -q -T 5 -O- {url})", check=False)
        return re.findall(r"(?m)^got (\S+)", said)

    return eventually(attempt, 180)[0]


def service_answers(stack, node):
    start_pod(stack, "client", node)
    assert fetch(stack, "client", "http://web.default.svc.cluster.local").startswith("web-")
    kubectl(stack, "delete", "pod", "client")


@contextmanager
def staying_available(stack):
    """Asks the Service without a pause. It is down when no worker's port answers."""
    rounds, errors, done = [], [], threading.Event()

    def answers(name):
        try:
            return client.get(f"http://{stack.address(name)}:{NODE_PORT}").raise_for_status()
        except httpx.HTTPError as error:
            errors.append(f"{time.strftime('%X')} {name}: {error!r}")

    def ask():
        while not done.wait(0.5):
            rounds.append(any(map(answers, ["w1", "w2"] * 2)))

    client = httpx.Client(trust_env=False, timeout=10, headers={"Connection": "close"})
    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        client.close()
    assert rounds and all(rounds), f"{rounds.count(False)} of {len(rounds)} rounds got no answer: {errors}"
    print(f"all {len(rounds)} rounds were answered; single requests that failed: {errors}")


def deploy(stack):
    """Two pods behind a Service and a disruption budget, one on each worker."""
    labels, selector = {"app": "web"}, {"matchLabels": {"app": "web"}}
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "labelSelector": selector}
    spread |= {"whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(SERVE, topologySpreadConstraints=[spread])}
    # An evicted pod must serve until every kube-proxy has dropped it, which takes a slow guest a while.
    template["spec"]["terminationGracePeriodSeconds"] = 20
    template["spec"]["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 80}, "timeoutSeconds": 10}
    ports = [{"port": 80, "nodePort": NODE_PORT}]
    apply(
        stack,
        thing("Deployment", "web", "apps/v1", spec={"replicas": 2, "selector": selector, "template": template}),
        thing("Service", "web", spec={"type": "NodePort", "selector": labels, "ports": ports}),
        thing("PodDisruptionBudget", "web", "policy/v1", spec={"selector": selector, "minAvailable": 1}),
    )
    eventually(lambda: where(stack) == ["w1", "w2"], 300)


def is_cleared(guest):
    script = """find /opt /etc/cni /etc/kubernetes /var/lib/kubelet/pki /var/lib/kubelet/pods \\
      ! -type d ! -name 87-podman-bridge.conflist || :
    pgrep -l 'kube|httpd|coredns|sleep|containerd-shim' || :; ip route show proto 83
    iptables-save | grep -E 'KUBE-SVC|slipway' || :; grep /var/lib/kubelet /proc/mounts || :"""
    assert guest.run(script).stdout == ""
    return True
