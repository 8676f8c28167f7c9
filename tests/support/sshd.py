"""A real sshd on loopback, run as the current user, with its own keys, configuration and HOME.

with Sshd(tmp_path / "ssh", "127.0.0.21", options={"MaxSessions": 2}, shell="fish") as server:
    stack["ssh"] = server.setting

Servers given the same folder share the client's key and known_hosts, so one can be another's bastion.
"""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.debian import program

USER = getpass.getuser()
_port_leases = []


def keygen(path, kind="ed25519", passphrase=""):
    """Makes a key pair and returns its public half as `type base64`."""
    command = [program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-f", path]
    subprocess.run([*command, *(["-b", "2048"] if kind == "rsa" else [])], check=True)
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


def free_port(address):
    """Stays free while its server is down: the kernel hands out none this low, and no other test takes it."""
    for port in range(20000, 32000):
        lease = socket.socket(socket.AF_UNIX)
        try:
            lease.bind(f"\0slipway-test-port-{port}")
            socket.create_server((address, port)).close()
        except OSError:
            lease.close()
        else:
            _port_leases.append(lease)
            return port
    raise RuntimeError(f"no free port on {address}")


class Sshd:
    """Starts at once.

    `options` go into sshd_config, `env` into each session. `shell` stands in for the login shell, and `noise` is
    what its start-up file prints on both streams.
    """

    def __init__(
        self,
        folder,
        address="127.0.0.1",
        *,
        options=None,
        env=None,
        shell=None,
        umask=None,
        noise="",
        banner="",
        key_types=("ed25519",),
    ):
        self.address, self.port = address, free_port(address)
        self.key, self.known_hosts, self.client_config = (Path(folder, n) for n in ("key", "known_hosts", "config"))
        Path(folder).mkdir(parents=True, exist_ok=True)
        if not self.key.exists():
            keygen(self.key)
            self.client_config.write_text("IdentityAgent none\nGlobalKnownHostsFile none\n")
        self.home = Path(tempfile.mkdtemp(prefix=f"{address}-", dir=folder))
        self.host_keys = {kind: keygen(self.home / kind, kind) for kind in key_types}
        self._log = self.home / "log"
        settings = self._settings(env or {}, shell, umask, noise, banner) | (options or {})
        lines = [f"HostKey {self.home / kind}" for kind in key_types] + [f"{k} {v}" for k, v in settings.items()]
        (self.home / "sshd_config").write_text("\n".join(lines) + "\n")
        self.trust(self.address, self.port)
        self.start()

    def _settings(self, env, shell, umask, noise, banner):
        settings = {
            "ListenAddress": f"{self.address}:{self.port}",
            "AuthorizedKeysFile": f"{self.key}.pub",
            "PidFile": "none",
            "LogLevel": "VERBOSE",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "PermitUserRC": "no",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in {"HOME": self.home, **env}.items()),
        }
        if banner:
            (self.home / "banner").write_text(banner)
            settings["Banner"] = self.home / "banner"
        if shell or umask or noise:
            login_shell = shutil.which(shell or "sh") or program(shell)
            (self.home / "login").write_text(
                f"umask {umask or '022'}\n"
                f"printf %s {shlex.quote(noise)}; printf %s {shlex.quote(noise)} >&2\n"
                f'exec {shlex.quote(str(login_shell))} -c "$SSH_ORIGINAL_COMMAND"\n'
            )
            settings["ForceCommand"] = f"exec /bin/sh {shlex.quote(str(self.home / 'login'))}"
        return settings

    @property
    def setting(self):
        """The stack's `ssh` setting for this server."""
        paths = {"key": self.key, "knownHosts": self.known_hosts, "config": self.client_config}
        return {"user": USER, "port": self.port} | {name: str(path) for name, path in paths.items()}

    @property
    def jump(self):
        """This server as a value of `ssh.bastion`."""
        return f"{USER}@{self.address}:{self.port}"

    def trust(self, address, port):
        """Records this server's keys for `address:port`, which may be a relay in front of it."""
        with self.known_hosts.open("a") as file:
            file.writelines(f"[{address}]:{port} {key}\n" for key in self.host_keys.values())

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def logins(self):
        return self.log().count("Accepted publickey")

    def sessions(self):
        return self.log().count("Starting session:")

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # as root, sshd confines itself to this folder
        starts = self.log().count("Server listening")
        command = [program("sshd"), "-D", "-f", self.home / "sshd_config", "-E", self._log]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + 30
        while self.log().count("Server listening") == starts:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"sshd did not start:\n{self.log()}")
            time.sleep(0.01)

    def stop(self):
        """Ends the listener and its connections. Services that were started through them live on."""
        if self._process.poll() is None:
            for pid in _with_sshd_descendants(self._process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def _with_sshd_descendants(listener):
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            head, _, tail = stat.read_text().rpartition(")")
            if "(sshd" in head:
                children.setdefault(int(tail.split()[1]), []).append(int(stat.parent.name))
    family = [listener]
    for pid in family:
        family += children.get(pid, [])
    return family
