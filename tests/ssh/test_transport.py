"""Commands and tunnels through a real sshd, and what happens when the link fails."""

import asyncio
import hashlib
import random
import tracemalloc
from contextlib import asynccontextmanager

import pytest
from pulumi_slipway.errors import LoginRefused, SlipwayError, Unreachable
from pulumi_slipway.host import ssh

from tests.support import ssh_client
from tests.support.relay import Relay
from tests.support.ssh_client import black_hole, drain, in_loop, log_in, login, output
from tests.support.sshd import USER, free_port

pytestmark = pytest.mark.servers

home, sshd = ssh_client.home, ssh_client.sshd


@asynccontextmanager
async def connected(server, timings=None, **changes):
    pool = ssh.SshPool(**timings or {})
    try:
        yield pool.transport(server.address, login(server, **changes))
    finally:
        await pool.close()


@in_loop
async def test_a_command_has_input_two_outputs_and_a_status(sshd):
    async with connected(sshd()) as host:
        process = await host.spawn("cat; echo oops >&2; exit 3")
        await process.send(bytes(range(256)))
        process.end_input()
        assert await drain(process.stdout) == bytes(range(256))
        assert await drain(process.stderr) == b"oops\n"
        assert await process.wait() == 3
        assert await (await host.spawn("kill -9 $$")).wait() == 137
        assert await host.is_root() == (USER == "root")


@in_loop
async def test_input_for_an_ended_command_is_dropped(sshd):
    async with connected(sshd()) as host:
        process = await host.spawn("exit 4")
        await process.send(bytes(8 << 20))
        assert await process.wait() == 4
        await process.send(b"late")


@in_loop
async def test_large_streams_are_exact_and_take_little_memory(sshd, tmp_path):
    data, file = random.Random(0).randbytes(32 << 20), tmp_path / "large"
    async with connected(sshd()) as host:
        upload = await host.spawn(f"sleep 0.3; cat > {file}")
        tracemalloc.start()
        try:
            await upload.send(data)
            upload.end_input()
            assert await upload.wait() == 0
            download, digest = await host.spawn(f"cat {file}"), hashlib.sha256()
            await asyncio.sleep(1)  # a slow reader
            while chunk := await download.stdout.read(1 << 16):
                digest.update(chunk)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert digest.digest() == hashlib.sha256(data).digest()
    assert peak < 10 << 20


@pytest.mark.parametrize("shell", ["fish", "tcsh"])
def test_another_login_shell_with_noise_and_a_banner(sshd, shell):
    server = sshd(shell=shell, noise="hello", banner="Keep out\n", umask="077", env={"COLOUR": "deep red"})
    assert log_in(server.address, login(server), "sh -c 'umask; echo $COLOUR'") == "hello0077\ndeep red\n"


@pytest.mark.parametrize(("limit", "logins"), [(10, 1), (3, 1), (1, 2)])
@in_loop
async def test_many_commands_beside_a_held_one_fit_max_sessions(sshd, limit, logins):
    server = sshd(options={"MaxSessions": limit})
    async with connected(server) as host:
        lock = await host.spawn("cat")
        results = await asyncio.gather(*(output(host, f"echo {n}") for n in range(25)))
        assert results == [f"{n}\n" for n in range(25)]
        await lock.send(b"held")
        assert await lock.stdout.read(4) == b"held"
    assert (server.logins(), server.sessions()) == (logins, 26)


def test_an_sshd_without_sessions_is_named(sshd):
    server = sshd(options={"MaxSessions": 0})
    with pytest.raises(LoginRefused, match="MaxSessions"):
        log_in(server.address, login(server))


@in_loop
async def test_abandoned_commands_give_their_sessions_back(sshd):
    server = sshd()
    async with connected(server) as host:
        for _ in range(12):
            (await host.spawn("cat")).close()
            starting = asyncio.create_task(host.spawn("cat"))
            await asyncio.sleep(0)
            starting.cancel()
        assert await output(host, "echo in") == "in\n"
    assert server.logins() == 1


@in_loop
async def test_six_hosts_share_one_login_to_a_bastion_with_max_startups_2(sshd):
    bastion = sshd(options={"MaxStartups": 2})
    servers = [sshd(f"127.0.3.{n}") for n in range(1, 7)]
    pool = ssh.SshPool()
    hosts = [pool.transport(server.address, login(server, bastion=bastion.jump)) for server in servers]
    seen = await asyncio.gather(*(output(host, "echo $SSH_CONNECTION") for host in hosts))
    await pool.close()
    assert [line.split()[2] for line in seen] == [server.address for server in servers]
    assert [server.logins() for server in (bastion, *servers)] == [1] * 7


@in_loop
async def test_a_handshake_dropped_by_max_startups_is_retried(sshd):
    server = sshd(options={"MaxStartups": 1})
    reader, squatter = await asyncio.open_connection(server.address, server.port)
    await reader.readline()
    async with connected(server) as host:
        command = asyncio.create_task(output(host, "echo in"))
        while "MaxStartups" not in server.log():
            await asyncio.sleep(0.02)
        squatter.close()
        assert await command == "in\n"


@in_loop
async def test_handshakes_are_capped(sshd):
    server = sshd(options={"MaxStartups": 3})
    pool = ssh.SshPool(handshakes=1)
    hosts = [pool.transport(f"127.0.3.{n}", login(server, host=server.address)) for n in range(1, 7)]
    await asyncio.gather(*(output(host, "true") for host in hosts))
    await pool.close()
    assert server.logins() == 6
    assert "MaxStartups" not in server.log()


def test_errors_name_the_hop_that_failed(sshd):
    server, bastion, closed = sshd("127.0.3.1"), sshd(), free_port("127.0.3.1")
    with pytest.raises(Unreachable, match=f"connect to {USER}@127.0.3.1:{closed}: Connection refused"):
        log_in(server.address, login(server, port=closed))
    with pytest.raises(Unreachable, match=f"connect to the bastion ops@127.0.3.1:{closed}: Connection refused"):
        log_in(server.address, login(server, bastion=f"ops@127.0.3.1:{closed}"))
    with pytest.raises(Unreachable, match=f"the bastion {bastion.jump} can't reach 127.0.3.1:{closed}"):
        log_in(server.address, login(server, port=closed, bastion=bastion.jump))
    with black_hole(server.address) as port, pytest.raises(Unreachable, match="no answer in time"):
        log_in(server.address, login(server, port=port), connect_timeout=0.3)
    hardened = sshd(options={"DisableForwarding": "yes"})
    with pytest.raises(LoginRefused, match=f"the bastion {hardened.jump} refuses to forward"):
        log_in(server.address, login(server, bastion=hardened.jump))


def test_resets_are_not_retried_for_ever(sshd):
    server = sshd()
    with Relay(server.address, server.port) as relay:
        relay.cut()
        with pytest.raises(Unreachable, match="drops the connection before the login"):
            log_in(relay.address, login(server, port=relay.port), connect_timeout=1)
        assert relay.connections > 1


@pytest.mark.parametrize("fault", ["cut", "stall"])
@pytest.mark.parametrize("behind_bastion", [False, True])
@in_loop
async def test_a_broken_link_fails_every_call_and_the_next_command_reconnects(sshd, fault, behind_bastion):
    server = sshd("127.0.3.1")
    first = sshd() if behind_bastion else server
    with Relay(first.address, first.port) as relay:
        first.trust(relay.address, relay.port)
        way = {"bastion": f"{relay.address}:{relay.port}"} if behind_bastion else {"port": relay.port}
        async with connected(server, {"silence": 2}, **way) as host:
            process = await host.spawn("cat")
            await process.send(b"up")
            assert await process.stdout.read(2) == b"up"
            getattr(relay, fault)()
            calls = [lambda: process.stdout.read(1), lambda: process.send(bytes(8 << 20)), process.wait]
            pending = [call() for call in (*calls, lambda: output(host, "true"))]
            for error in await asyncio.gather(*pending, return_exceptions=True):
                assert isinstance(error, Unreachable)
                assert f"{relay.address}:{relay.port}" in str(error)
            relay.restore()
            for call in calls:
                with pytest.raises(Unreachable):
                    await call()
            process.close()
            assert await output(host, "echo back") == "back\n"
    assert server.logins() == 2


@in_loop
async def test_a_quiet_command_outlives_the_silence_limit(sshd):
    async with connected(sshd(), {"silence": 3}) as host:
        assert await output(host, "sleep 4; echo done") == "done\n"


@asynccontextmanager
async def shouting_server():
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        writer.close()

    async with await asyncio.start_server(shout, "127.0.3.9", 0) as server:
        yield server.sockets[0].getsockname()


async def ask(address, question=b"hello"):
    reader, writer = await asyncio.open_connection(*address)
    writer.write(question)
    writer.write_eof()
    try:
        return await reader.read()
    except ConnectionResetError:
        return b""
    finally:
        writer.close()


@in_loop
async def test_a_route_is_cached_and_survives_a_reconnect(sshd):
    server = sshd()
    async with shouting_server() as target, connected(server) as host:
        route = await host.route(*target)
        assert route[0] == "127.0.0.1"
        assert await ask(route, b"a" * (5 << 20)) == b"A" * (5 << 20)
        held = await host.spawn("cat")
        server.stop()
        with pytest.raises(Unreachable):
            await held.wait()
        with pytest.raises(Unreachable):
            await host.route(*target)
        server.start()
        assert await ask(route) == b"HELLO"
        assert await host.route(*target) == route


@in_loop
async def test_a_closed_port_fails_only_the_callers_connection(sshd):
    async with connected(sshd()) as host:
        route = await host.route("127.0.3.9", free_port("127.0.3.9"))
        assert route[0] == "127.0.0.1"
        assert await ask(route) == b""


@pytest.mark.parametrize("option", [{"DisableForwarding": "yes"}, {"AllowTcpForwarding": "no"}, {"PermitOpen": "none"}])
@in_loop
async def test_refused_forwarding_goes_directly_or_says_that_neither_way_works(sshd, option):
    async with shouting_server() as target, connected(sshd(options=option), {"connect_timeout": 2}) as host:
        closed = ("127.0.3.9", free_port("127.0.3.9"))
        assert await host.route(*target) == target
        assert await host.route(*closed) == closed
        if "DisableForwarding" in option:
            with black_hole("127.0.3.9") as port, pytest.raises(SlipwayError, match=r"either way.*no answer"):
                await host.route("127.0.3.9", port)


@in_loop
async def test_a_distant_hosts_loopback_is_never_taken_for_ours(sshd):
    async with connected(sshd(options={"DisableForwarding": "yes"}), bastion=sshd().jump) as host:
        with pytest.raises(SlipwayError, match="another machine"):
            await host.route("127.0.0.1", free_port("127.0.0.1"))
