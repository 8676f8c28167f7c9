"""A stack of the checkout's program under the real engine, with a backend and a loopback network of its own.

stack = new_stack("m1", "m2", "m3")           # the fixture; each is a master and an etcd member
stack.add("b1", "balancer")                   # or stack.add("m4", ssh=True), behind a real sshd
stack.config["flags"] = {"scheduler": {"v": 2}}
stack.up()
assert "lose quorum" in stack.refused("preview")
"""

import base64
import copy
import json
import os
import random
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import yaml
from pulumi_slipway.workspace.environment import QUIET
from pulumi_slipway.workspace.layout import Workspace

from tests.support.sshd import Sshd

CHECKOUT = Path(__file__).parents[2]
INJECT = Path(__file__).with_name("inject")
STOP_AT = Path(__file__).with_name("stop_at.py")
TOOLS = Workspace(CHECKOUT)
VENV = Path(sys.prefix)
KUBERNETES, OLDER_KUBERNETES, ETCD = "1.34.3", "1.33.4", "3.4.16"
PKI = "/etc/kubernetes/pki"
# Starting the rest costs each master seconds of CPU.
FEW_CONTROLLERS = "namespace-controller,certificatesigningrequest-signing-controller"
# For tests that count on every service after a roll. Under a `root`, nothing restarts one that has lost its lease.
_LEASE = {"leader-elect-lease-duration": "150s", "leader-elect-renew-deadline": "120s"}
LONG_LEASES = {"controllerManager": _LEASE, "scheduler": _LEASE}
_LEADERS = ("kube-controller-manager", "kube-scheduler")
_LETTERS = {"m": 10, "e": 30, "b": 50, "w": 60, "c": 100}


def eventually(check, seconds=60):
    """Waits for `check` to return something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.1)
    return found


def gist(text):
    """A run's diagnostics, without its progress and its outputs."""
    return text.rpartition("Diagnostics:")[2].partition("\nOutputs:")[0][-4000:]


def is_alive(pid):
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return False
    # A zombie's other threads may still hold its ports.
    return fields[0] != "Z" or fields[17] != "1"


def _lease_network():
    """Whoever listens on .1 has the /24."""
    while True:
        prefix = f"127.{random.SystemRandom().randint(1, 254)}.{random.SystemRandom().randint(0, 254)}"
        with suppress(OSError):
            return prefix, socket.create_server((f"{prefix}.1", 6000))


class Stack:
    """`config` holds the settings without their prefix. It is written to the stack file before each command.

    With `controllers=None`, the controller manager runs all that it does by default.
    """

    def __init__(self, folder, *masters, controllers=FEW_CONTROLLERS, **config):
        self.folder, self.name, self._controllers = Path(folder), "test", controllers
        self.network, self._lease = _lease_network()
        self.sshds, self.transcript, self._roots, self._runs = {}, [], {}, []
        self.config = {"kubernetes": KUBERNETES, "etcd": ETCD, "source": "conda-forge", "hosts": []}
        self.config |= {"upgrade": {"shutdownDelaySeconds": 0}, **config}
        for name in masters:
            self.add(name)
        for part in ("stacks", "state"):
            (self.folder / part).mkdir(parents=True)
        shutil.copy(CHECKOUT / "Pulumi.yaml", self.folder)
        shutil.copy(CHECKOUT / "__main__.py", self.folder)
        (self.folder / ".venv").symlink_to(VENV)
        dropped = ("PULUMI_", "PYTHONDONTWRITEBYTECODE")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.variables = {
            **inherited,
            **QUIET,
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PATH": os.pathsep.join([str(TOOLS.pulumi.parent), str(VENV / "bin"), os.environ["PATH"]]),
            "PYTHONPATH": str(INJECT),
            "TEST_PIP_LIST": str(self.folder / "pip-list.json"),
            "PULUMI_HOME": str(self.folder / "pulumi-home"),
            "PULUMI_BACKEND_URL": (self.folder / "state").as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "only for tests",
        }

    # The settings

    def address(self, name):
        """m1 is .11, e1 .31, b1 .51, w1 .61 and c1 .101."""
        listed = (host["address"] for host in self.config["hosts"] if host["name"] == name)
        return next(listed, None) or f"{self.network}.{_LETTERS[name[0]] + int(name[1:])}"

    def add(self, name, *roles, ssh=False, **more):
        """Lists a host that is a folder. With `ssh` it has an sshd of its own, and so can be down."""
        address = more.pop("address", None) or self.address(name)
        root = self._roots.setdefault(name, self.folder / "hosts" / name)
        host = {"name": name, "address": address, "roles": list(roles or ("master", "etcd")), "root": str(root)}
        if ssh and name not in self.sshds:
            self.sshds[name] = Sshd(self.folder / "ssh", address)
        host |= {"ssh": self.sshds[name].setting} if name in self.sshds else {"connection": "local"}
        self.config["hosts"].append(host | more)
        return self.config["hosts"][-1]

    def host(self, name):
        return next(host for host in self.config["hosts"] if host["name"] == name)

    def remove(self, *names):
        self.config["hosts"] = [host for host in self.config["hosts"] if host["name"] not in names]

    def names(self, role):
        return [host["name"] for host in self.config["hosts"] if role in host["roles"]]

    def aim_at(self, other):
        """Takes another stack's settings, and so its hosts."""
        self.config, self.network = json.loads(json.dumps(other.config)), other.network
        self._roots = dict(other._roots)

    @property
    def file(self):
        return self.folder / "stacks" / f"Pulumi.{self.name}.yaml"

    def save(self):
        if not self.file.exists():
            init = ["pulumi", "stack", "init", self.name]
            subprocess.run(init, cwd=self.folder, env=self.variables, stdout=subprocess.DEVNULL, check=True)
        document = yaml.safe_load(self.file.read_text())
        config = copy.deepcopy(self.config)
        if self._controllers:
            flags = config.setdefault("flags", {})
            flags["controllerManager"] = flags.get("controllerManager", {}) | {"controllers": self._controllers}
        document["config"] = {f"slipway:{key}": value for key, value in config.items()}
        self.file.write_text(yaml.safe_dump(document))

    # Commands

    def start(self, *command, inject=None, **variables):
        """Leads a process group of its own. `inject` is a script that runs first in the provider or the command."""
        self.save()
        if inject:
            variables |= {"PYTHONPATH": f"{INJECT}:{CHECKOUT}", "TEST_INJECT": str(inject)}
        log = self.folder / f"run-{len(self._runs)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=self.variables | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.log = log
        self._runs.append(process)
        return process

    def finish(self, process, seconds=1500):
        process.wait(seconds)
        text = process.log.read_text(errors="replace")
        self.transcript.append(text)
        assert not re.search(r"Traceback|declare\.py:\d|PRIVATE KEY", text), text
        if bug := re.search(r"For a bug report: (\S+)", text):
            raise AssertionError(text + Path(bug[1]).read_text())
        return text

    def run(self, *command, ok=True, **more):
        """All that it printed. `ok` is whether it must succeed or must fail; None takes either."""
        process = self.start(*command, **more)
        text = self.finish(process)
        assert ok is None or ok == (process.returncode == 0), f"{command} gave {process.returncode}:\n{gist(text)}"
        return text

    @staticmethod
    def command(verb, *arguments):
        unattended = {"preview": ["--diff"]}.get(verb, ["--yes", "--skip-preview"])
        return ["pulumi", verb, *unattended, "--non-interactive", *arguments]

    def up(self, *arguments, **more):
        return self.run(*self.command("up", *arguments), **more)

    def preview(self, *arguments, **more):
        return self.run(*self.command("preview", *arguments), **more)

    def destroy(self, *arguments, **more):
        return self.run(*self.command("destroy", *arguments), **more)

    def slipway(self, *arguments, **more):
        return self.run("slipway", *arguments, "--stack", self.name, **more)

    def settled(self):
        self.preview("--expect-no-changes")

    def refused(self, verb, *arguments, **more):
        """What it said. No file and no process of any host has changed."""
        before = self.fingerprint()
        text = self.run(*self.command(verb, *arguments), ok=False, **more)
        after = self.fingerprint()
        # These two exit by themselves when etcd or their API server is away. Stopping one would remove its pid file.
        exited = {key for key in before.keys() - after.keys() if key[1] in _LEADERS}
        assert after == {key: value for key, value in before.items() if key not in exited}
        return text

    def read(self, *command):
        """Standard output alone, which may hold secrets."""
        self.save()
        return subprocess.run(command, cwd=self.folder, env=self.variables, stdout=subprocess.PIPE, check=True).stdout

    def outputs(self):
        return json.loads(self.read("pulumi", "stack", "output", "--json", "--show-secrets"))

    def urn(self, ending):
        """Of the resource whose URN ends so, as in `Member::cluster-m1`."""
        resources = json.loads(self.read("pulumi", "stack", "export"))["deployment"]["resources"]
        return next(resource["urn"] for resource in resources if resource["urn"].endswith(ending))

    def strays(self):
        """Processes of this stack's runs that are still there. Services and commands on hosts lack the variable.

        A killed engine leaves its idle language hosts behind. They are Pulumi's own; `end_strays` ends them.
        """
        return [pid for pid, program in self._descendants().items() if program != b"pulumi-language\n"]

    def _descendants(self):
        mark, found = f"PULUMI_HOME={self.variables['PULUMI_HOME']}\0".encode(), {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    found[int(process.name)] = (process / "comm").read_bytes()
        return found

    def end_strays(self):
        for pid in self._descendants():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    # The hosts

    def path(self, name, path=""):
        return self._roots[name] / path.lstrip("/")

    def pids(self, *names):
        """Of the services that run, by host and service."""
        found = {}
        for name in names or self._roots:
            for file in self.path(name, "/run/slipway").glob("*.pid"):
                with suppress(OSError, ValueError):
                    pid, began, _ = file.read_text().split()
                    if is_alive(pid) and Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19] == began:
                        found[name, file.stem] = int(pid)
        return found

    def fingerprint(self):
        """Changes with any write, chmod or restart, but not with what the services write themselves."""
        theirs = re.compile(r"/var/log|/var/lib/etcd/member|/volume-plugins|/lock-holder$")
        paths = (path for root in self._roots.values() for path in root.rglob("*") if not theirs.search(str(path)))
        stats = {str(path): path.lstat() for path in paths}
        files = {p: (s.st_mode, None if Path(p).is_dir() else (s.st_ino, s.st_ctime_ns)) for p, s in stats.items()}
        return files | self.pids()

    def kill(self, name, *services):
        pids = [pid for (_, service), pid in self.pids(name).items() if service in services or not services]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, pids)))

    def power_off(self, name):
        self.sshds[name].stop()
        self.kill(name)

    def power_on(self, name):
        """Its services stay down, since a folder has no systemd."""
        self.sshds[name].start()

    def wipe(self, name):
        self.kill(name)
        shutil.rmtree(self.path(name))

    # The cluster

    def client(self, kubeconfig, server=None, **options):
        """An HTTP client with a kubeconfig's credential, that opens a connection for each request."""
        document = yaml.safe_load(kubeconfig)
        cluster, user = document["clusters"][0]["cluster"], document["users"][0]["user"]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        pair = self.folder / f"client-{random.getrandbits(64)}.pem"
        pair.write_bytes(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
        context.load_cert_chain(pair)
        pair.unlink()
        return _client(server or cluster["server"], context, **options)

    def api(self, name):
        """A master's own API server, as a superuser."""
        return self.client(self.path(name, "/etc/kubernetes/super-admin.conf").read_text())

    def etcd(self, name, path, body=None, **options):
        """Calls one member's JSON gateway, as in `stack.etcd("m1", "maintenance/status")`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.path(name, f"{PKI}/etcd/ca.crt"))
        context.load_cert_chain(*(self.path(name, f"{PKI}/etcd/healthcheck-client.{end}") for end in ("crt", "key")))
        address = self.address(name)
        with _client(f"https://{f'[{address}]' if ':' in address else address}:2379", context, **options) as client:
            return client.post(f"/v3/{path}", json=body or {}).raise_for_status().json()

    def members(self, name):
        """Member ids by name, as this member has them. There may be no learner."""
        members = self.etcd(name, "cluster/member/list")["members"]
        assert not any(member.get("isLearner") for member in members), members
        return {member["name"]: member["ID"] for member in members}

    def put(self, name, key, kind="configmaps"):
        """Makes an object through this master."""
        body = {"metadata": {"name": key}, "stringData" if kind == "secrets" else "data": {"value": key}}
        self.api(name).post(f"/api/v1/namespaces/default/{kind}", json=body).raise_for_status()

    def objects(self, name, kind="configmaps"):
        items = self.api(name).get(f"/api/v1/namespaces/default/{kind}").raise_for_status().json()["items"]
        return {item["metadata"]["name"] for item in items} - {"kube-root-ca.crt"}

    def close(self):
        for process in self._runs:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        self.end_strays()
        for server in self.sshds.values():
            server.stop()
        for name, root in self._roots.items():
            if root.is_relative_to(self.folder):
                self.kill(name)
                # The logs stay, for a test that failed. The rest is hundreds of megabytes.
                for bulk in ("opt", "usr", "var/lib/etcd", "var/lib/slipway/aside", "var/lib/slipway/snapshots"):
                    shutil.rmtree(root / bulk, ignore_errors=True)
        self._lease.close()


def _client(url, context, **options):
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=url, verify=context, trust_env=False, limits=limits, **{"timeout": 30, **options})
