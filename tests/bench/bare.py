"""The baselines: the same programs with the same flags and certificates, driven by hand."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import httpx

from tests.support.stack import is_alive
from tests.support.witness import API, MANAGER, SCHEDULER, defined_command

PORTS = {MANAGER: 10257, SCHEDULER: 10259}


def wait(check):
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError, OSError):
            if found := check():
                return found
        time.sleep(0.1)
    raise TimeoutError


def copy_binaries(stack):
    """Each host's, at once and unchecked."""
    files = [file for name in stack.names("master") for file in stack.path(name, "/").glob("*/*/**/bin/*")]
    assert files
    copies = [subprocess.Popen(["sh", "-c", 'cp "$0" "$0.copy" && sync "$0.copy"', file]) for file in files]
    assert not any(copy.wait() for copy in copies)


class Bare:
    """Its processes end with the `with` block."""

    def __init__(self, stack):
        self._stack, self._processes = stack, []
        self._clients = {name: stack.api(name) for name in stack.names("master")}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def empty(self, *names):
        for name in names:
            self._stack.kill(name)
            shutil.rmtree(self._stack.path(name, "/var/lib/etcd/member"))

    def start(self, name, service, binary=None, **variables):
        command = defined_command(self._stack, name, service)
        with self._stack.path(name, f"/var/log/bare-{service}.log").open("w") as log:
            arguments = [binary or command[0], *command[1:]]
            process = subprocess.Popen(arguments, env=variables, stdout=log, stderr=log, start_new_session=True)
        self._processes.append(process)

    def start_etcd(self, name, peers, state):
        cluster = ",".join(f"{peer}=https://{self._stack.address(peer)}:2380" for peer in peers)
        self.start(name, "etcd", ETCD_INITIAL_CLUSTER=cluster, ETCD_INITIAL_CLUSTER_STATE=state)

    def until_ready(self, name):
        wait(lambda: self._clients[name].get("/readyz").is_success)

    def install(self):
        names = self._stack.names("master")
        for name in names:
            self.start_etcd(name, names, "new")
            for service in (API, MANAGER, SCHEDULER):
                self.start(name, service)
        for name in names:
            self.until_ready(name)

    def join(self, name, peers):
        body = {"peerURLs": [f"https://{self._stack.address(name)}:2380"], "isLearner": True}
        added = wait(lambda: self._stack.etcd(peers[0], "cluster/member/add", body))
        self.start_etcd(name, [*peers, name], "existing")
        wait(lambda: self._stack.etcd(name, "maintenance/status").get("leader"))
        wait(lambda: self._stack.etcd(peers[0], "cluster/member/promote", {"ID": added["member"]["ID"]}))

    def upgrade(self, name, binaries):
        """The API server drains and starts; then the other two are replaced together."""
        for services in ((API,), (MANAGER, SCHEDULER)):
            pids = [pid for (_, service), pid in self._stack.pids(name).items() if service in services]
            for pid in pids:
                os.kill(pid, 15)
            wait(lambda pids=pids: not any(map(is_alive, pids)))
            for service in services:
                self.start(name, service, binaries[service])
            self.until_ready(name)
        for port in PORTS.values():
            wait(lambda port=port: socket.create_connection((self._stack.address(name), port)).close() is None)
