"""What a cluster's processes really run and serve, seen without asking Slipway."""

import shlex
import socket
import ssl
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import httpx
from cryptography import x509

API, MANAGER, SCHEDULER = "kube-apiserver", "kube-controller-manager", "kube-scheduler"


def command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]


def defined_command(stack, name, service):
    script = stack.path(name, f"/var/lib/slipway/services/{service}").read_text()
    return shlex.split(script.partition("\nexec ")[2].replace("\\\n", ""))


def flag(stack, name, service, option):
    """Its value in the running process."""
    words = command_line(stack.pids(name)[name, service])
    return next((word.partition("=")[2] for word in words if word.startswith(f"--{option}=")), None)


def on_disk(stack, name, path):
    return x509.load_pem_x509_certificates(stack.path(name, path).read_bytes())[0]


def served(address, port=6443, server_name=None):
    """With TLS 1.3 a server shows its certificate before it asks for the client's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection((address, port), 30) as plain:
        connection = context.wrap_socket(plain, server_hostname=server_name)
    with connection:
        return x509.load_der_x509_certificate(connection.getpeercert(binary_form=True))


def accepted(client):
    """Whether both sides trust each other, and the credential is known."""
    try:
        return client.get("/api").status_code == 200
    except httpx.TransportError:
        return False


def restarted(before, after):
    return {key for key in {*before, *after} if before.get(key) != after.get(key)}


class Watch:
    """Samples the services for the length of a `with` block."""

    def __init__(self, stack):
        self._stack, self._pids = stack, defaultdict(dict)
        self._clients = {name: stack.api(name) for name in stack.names("master")}
        self.most_unready, self.versions = 0, []
        self._ended, self._thread = threading.Event(), threading.Thread(target=self._keep_sampling)

    def __enter__(self):
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()
        self._sample()

    @property
    def restarts(self):
        """By host and service, for those that had any."""
        return {key: len(pids) - 1 for key, pids in self._pids.items() if len(pids) > 1}

    def _keep_sampling(self):
        while not self._ended.wait(0.3):
            self._sample()

    def _sample(self):
        versions = {}
        for key, pid in self._stack.pids().items():
            self._pids[key][pid] = None
            with suppress(OSError, IndexError):
                versions[key] = command_line(pid)[0].split("/")[-3].split("-")[-2]
        self.versions.append(versions)
        # Asked twice, since one may become ready, and the next stop, between two questions.
        unready = [name for name in self._clients if not self._is_ready(name)]
        self.most_unready = max(self.most_unready, sum(not self._is_ready(name) for name in unready))

    def _is_ready(self, name):
        with suppress(httpx.TransportError):
            return self._clients[name].get("/readyz").status_code == 200
        return False
