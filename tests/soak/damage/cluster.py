"""A small cluster with a past, and a copy of it from which each case starts."""

import copy
import json
import os
import shutil
import subprocess
from contextlib import suppress

import httpx
import psutil
from pulumi_slipway.config import HostSettings
from pulumi_slipway.host.services import manager
from pulumi_slipway.host.survey import STAMP

from tests.support.stack import eventually
from tests.support.witness import API, MANAGER, SCHEDULER, command_line

from .cases import KINDS, LEAVING, STATE, STAYING, damaged, files_of

HOSTS = (STAYING, LEAVING)
CONTROLLERS = (MANAGER, SCHEDULER)
DATA = "var/lib/etcd"
# The hosts' own files, in and above the folders that we write to.
BYSTANDERS = ("usr/bin/theirs", "usr/local/bin/theirs", "etc/kubernetes/theirs", "opt/theirs", "var/lib/theirs")
_LARGE = 4 << 20


class Cluster:
    """m1 is a master and etcd's only member, and m2 is a second master. The stack has no hosts yet."""

    def __init__(self, stack):
        self.stack, self._copy = stack, stack.folder / "copy"
        self._live_a_little()
        self.id, self.kubeconfig = (stack.outputs()[name] for name in ("clusterId", "kubeconfig"))
        self.etcd_ids = self.ask_etcd_ids()
        self.whole = {name: {kind: files_of(stack.path(name), kind) for kind in KINDS} for name in HOSTS}
        self._config, self._pids = copy.deepcopy(stack.config), {}
        self._stamps = {path: _stamp(path) for name in HOSTS for path in _files(stack.path(name)) if _is_large(path)}
        for name in HOSTS:
            stack.kill(name)
            shutil.copytree(stack.path(name), self._copy / name, symlinks=True)
        shutil.copytree(stack.folder / "state", self._copy / "state")

    def _live_a_little(self):
        """An adoption, a change of members and a rotation of every key, with the files from before each."""
        stack = self.stack
        stack.add(STAYING)
        stack.add("e1", "etcd")
        stack.add(LEAVING, "master")
        for path in (stack.path(name, path) for name in HOSTS for path in BYSTANDERS):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("theirs")
        stack.remove(LEAVING)
        stack.config["backup"] = {"schedule": "daily", "keep": 2}
        stack.up()
        stack.put(STAYING, "precious", "secrets")
        first, first_owner = stack.outputs(), json.loads(self._read(STAYING, "marker"))["owner"]
        self.retired_kubeconfig = first["kubeconfig"]

        stack.read("pulumi", "stack", "rm", "--force", "--yes", stack.name)
        stack.config["adopt"] = first["clusterId"]
        stack.up()
        del stack.config["adopt"]
        before_m2 = {kind: files_of(stack.path(STAYING), kind) for kind in KINDS}

        stack.remove("e1")
        stack.add(LEAVING, "master")
        stack.up()
        self._earlier = {STAYING: before_m2, LEAVING: {kind: files_of(stack.path(LEAVING), kind) for kind in KINDS}}
        self._earlier[LEAVING]["record"] = before_m2["record"]
        for name in HOSTS:
            marker = json.loads(self._read(name, "marker")) | {"owner": first_owner}
            self._earlier[name]["marker"] = {KINDS["marker"][0]: json.dumps(marker, indent=1).encode() + b"\n"}

        kinds = ("authority", "serviceAccount", "encryption")
        stack.config["rotate"] = {kind: {"generation": 2, "trustFrom": 2} for kind in kinds}
        stack.config["flags"] = {"apiserver": {"event-ttl": "2h"}}
        stack.config["files"] = [{"path": "/etc/kubernetes/notes.txt", "content": "the operator's"}]
        stack.config["backup"]["keep"] = 3
        stack.up()
        for name in HOSTS:
            subprocess.run(["sh", stack.path(name, KINDS["backup-job"][0])], check=True, capture_output=True)

    def _read(self, name, kind):
        return self.stack.path(name, KINDS[kind][0]).read_bytes()

    def ask_etcd_ids(self):
        header = self.stack.etcd(STAYING, "maintenance/status")["header"]
        return header["cluster_id"], header["member_id"]

    def processes_on(self, name):
        """Found by their command lines, so that it takes no file on the host to see them."""
        root = f"{self.stack.path(name)}/"
        return [one for one in psutil.process_iter(["cmdline"]) if (one.info["cmdline"] or [""])[0].startswith(root)]

    def damage(self, case):
        """Returns what each file now holds, by host, kind and path."""
        done = {}
        for name in case.hosts:
            for kind in case.kinds:
                changes = damaged(kind, case.way, self.whole[name][kind], self._earlier[name][kind])
                assert changes, f"{case} leaves {name}'s {kind} as it is"
                done |= {(name, kind, path): content for path, content in changes.items()}
        for (name, _, path), content in done.items():
            if content is None:
                self.stack.path(name, path).unlink()
            else:
                self.stack.path(name, path).write_bytes(content)
        return done

    # Back to the copy

    def reset(self, command):
        """Puts files and state back, and starts again only the services that the last case stopped or restarted."""
        stack, running = self.stack, self.stack.pids()
        disturbed = {key[0] for key in self._pids if running.get(key) != self._pids[key]}
        everything = not self._pids or STAYING in disturbed or (disturbed and command == "up")
        self._pids = {}
        for name in HOSTS:
            if everything or name in disturbed:
                stack.kill(name)
            self._put_back(name, with_data=everything)
        stack.config = copy.deepcopy(self._config)
        shutil.rmtree(stack.folder / "state")
        shutil.copytree(self._copy / "state", stack.folder / "state")
        if everything:
            self._start_cluster(command)
        elif disturbed:
            self._start(LEAVING, API, *CONTROLLERS)
        self._pids = stack.pids()

    def _start_cluster(self, command):
        """A host that is about to be stopped has to run, but need not be ready. That halves the time of a case."""
        working = {"up": HOSTS, "remove": (STAYING,), "destroy": ()}[command]
        self._start(STAYING, "etcd")
        eventually(lambda: _answer(lambda: "leader" in self.stack.etcd(STAYING, "maintenance/status")))
        for name in HOSTS:
            self._start(name, API)
        for name in working:
            eventually(lambda name=name: _answer(lambda: self.stack.api(name).get("/readyz").is_success), 180)
        for lease in CONTROLLERS if working else ():
            # Its holder is gone, and the next would wait until it runs out.
            self.stack.api(STAYING).delete(f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{lease}")
        for name in HOSTS:
            self._start(name, *CONTROLLERS)
        if command == "up":
            # Otherwise `status` might be unhealthy for another reason than the damage.
            eventually(lambda: '"healthy": true' in self.stack.slipway("status", "--json", ok=None), 120)

    def _start(self, name, *services):
        script = manager(HostSettings.model_validate(self.stack.host(name))).start(*services)
        subprocess.run(["sh", "-ec", script], check=True)
        # A service's script writes to the host before it becomes the service.
        eventually(lambda: all(command_line(pid)[:1] not in (["sh"], []) for pid in self.stack.pids(name).values()))

    def _put_back(self, name, with_data):
        """Leaves a file alone that is as in the copy, since a running service may be reading it."""
        root, source = self.stack.path(name), self._copy / name
        wanted = {root / path.relative_to(source): path for path in _files(source)}
        for path in set(_files(root)) - wanted.keys():
            path.unlink()
        for folder in sorted((path for path in root.rglob("*") if path.is_dir()), reverse=True):
            if folder.is_relative_to(root / STATE) and not (source / folder.relative_to(root)).exists():
                folder.rmdir()
        stamps = {}
        for path in (path for path in wanted if path in self._stamps):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                os.link(wanted[path], path)
            stamps[self._stamps[path]] = _stamp(path)
        for path in (path for path in wanted if path not in self._stamps):
            content = wanted[path].read_bytes()
            if path.parent == root / STATE / "owned":
                # A note spares each survey the hashing of a binary, but only while it has the file's stamp.
                for old, new in stamps.items():
                    content = content.replace(old, new)
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            shutil.copymode(wanted[path], path)
        if with_data and (source / DATA).exists():
            shutil.rmtree(root / DATA, ignore_errors=True)
            subprocess.run(["cp", "-a", "--sparse=always", source / DATA, root / DATA], check=True)

    def drop_copy(self):
        shutil.rmtree(self._copy)


def _files(root):
    """All but what the running services write."""
    theirs = [root / folder for folder in (DATA, "run", "var/log")]
    return [path for path in root.rglob("*") if path.is_file() and not any(map(path.is_relative_to, theirs))]


def _is_large(path):
    return "/bin/" in str(path) and path.stat().st_size > _LARGE


def _stamp(path):
    return subprocess.check_output(["stat", "-c", STAMP, path]).strip()


def _answer(ask):
    with suppress(httpx.HTTPError):
        return ask()
    return None
