"""What the tests of the SSH transport share."""

import asyncio
import functools
import socket
from contextlib import ExitStack, contextmanager

import pytest
from pulumi_slipway.config import Ssh
from pulumi_slipway.host.ssh import SshPool, openssh

from tests.support.debian import program
from tests.support.sshd import Sshd


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The client's HOME, with no agent."""
    (tmp_path / "home/.ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return tmp_path / "home"


@pytest.fixture
def sshd(tmp_path, home):
    """Starts servers that stop with the test."""
    with ExitStack() as servers:
        yield lambda *args, **options: servers.enter_context(Sshd(tmp_path / "ssh", *args, **options))


@pytest.fixture(params=["ssh", "asyncssh"])
def reader(request, monkeypatch):
    """What reads OpenSSH's configuration: the real `ssh`, and then asyncssh, as on a machine with no `ssh`."""
    found = str(program("ssh")) if request.param == "ssh" else None
    monkeypatch.setattr(openssh, "find", lambda: found)
    return request.param


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 60))

    return run


def login(server, **changes):
    setting = server.setting | changes
    return Ssh.model_validate({name: value for name, value in setting.items() if value is not None})


async def drain(reader):
    output = bytearray()
    while data := await reader.read(1 << 16):
        output += data
    return bytes(output)


async def output(transport, command):
    process = await transport.spawn(command)
    process.end_input()
    result = await drain(process.stdout)
    assert await process.wait() == 0
    process.close()
    return result.decode()


def log_in(address, setting, command="echo in", **timings):
    """Runs one command in a pool of its own."""

    async def run():
        pool = SshPool(**timings)
        try:
            return await output(pool.transport(address, setting), command)
        finally:
            await pool.close()

    return asyncio.run(run())


@contextmanager
def black_hole(address):
    """A port that never answers: the kernel drops connection attempts while a listener's queue is full."""
    with socket.create_server((address, 0), backlog=0) as listener, socket.create_connection(listener.getsockname()):
        yield listener.getsockname()[1]
