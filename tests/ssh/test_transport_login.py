"""Keys, the agent, OpenSSH's configuration and host keys, against a real sshd."""

import shutil
import subprocess

import pytest
from pulumi_slipway.config import Ssh
from pulumi_slipway.errors import LoginRefused

from tests.support import ssh_client
from tests.support.debian import program
from tests.support.ssh_client import log_in, login
from tests.support.sshd import USER, keygen

pytestmark = [pytest.mark.servers, pytest.mark.usefixtures("reader")]

home, sshd, reader = ssh_client.home, ssh_client.sshd, ssh_client.reader


def tool(name, *args):
    return subprocess.run([program(name), *args], check=True, capture_output=True, text=True).stdout


def enter(server, **changes):
    return log_in(server.address, login(server, **changes))


def refusal(server, **changes):
    with pytest.raises(LoginRefused) as refused:
        enter(server, **changes)
    return str(refused.value)


def name(server):
    return f"[{server.address}]:{server.port}"


@pytest.fixture
def agent(home, monkeypatch, tmp_path_factory):
    path = tmp_path_factory.mktemp("a") / "s"  # a socket's path must be short
    with subprocess.Popen([program("ssh-agent"), "-D", "-a", path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
        yield
        process.terminate()


def test_the_default_key_and_known_hosts(sshd, home):
    server = sshd()
    shutil.copy(server.key, home / ".ssh/id_ed25519")
    shutil.copy(server.known_hosts, home / ".ssh")
    keygen(home / ".ssh/id_ecdsa", "ecdsa", passphrase="not needed")
    assert log_in(server.address, Ssh(port=server.port)) == "in\n"
    assert enter(server, key="~/.ssh/id_ed25519", knownHosts="~/.ssh/known_hosts") == "in\n"


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_other_key_types_and_user_certificates(sshd, home, kind):
    (home / "authorized").write_text(keygen(home / "plain", kind) + "\n")
    keygen(home / "certified", kind)
    keygen(home / "ca")
    tool("ssh-keygen", "-s", home / "ca", "-I", "test", "-n", USER, home / "certified.pub")
    server = sshd(options={"AuthorizedKeysFile": home / "authorized", "TrustedUserCAKeys": home / "ca.pub"})
    assert enter(server, key="~/plain") == enter(server, key="~/certified") == "in\n"


def test_an_encrypted_key_needs_the_agent_which_is_never_forwarded(sshd, home, agent):
    server = sshd(options={"MaxAuthTries": 2})
    server.client_config.write_text("ForwardAgent yes\n")
    shutil.copy(server.key, home / "locked")
    tool("ssh-keygen", "-p", "-a", "1", "-N", "a passphrase", "-f", home / "locked")
    assert f"Run: ssh-add {home}/locked" in refusal(server, key="~/locked")
    tool("ssh-add", server.key)
    assert log_in(server.address, login(server, key=None), "echo agent=$SSH_AUTH_SOCK") == "agent=\n"

    tool("ssh-add", "-D")
    for n in range(3):
        keygen(home / f"other{n}")
        tool("ssh-add", home / f"other{n}")
    tool("ssh-add", server.key)
    assert "Too many authentication failures" in refusal(server, key=None)
    assert enter(server, key="~/locked") == enter(server, key=f"{server.key}.pub") == "in\n"


def test_a_dead_agent_is_no_obstacle(sshd, home, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "gone"))
    server = sshd()
    server.client_config.write_text("")
    assert enter(server) == "in\n"
    assert "does not answer" in refusal(server, key=None)


def test_unusable_keys_are_explained(sshd, home):
    server = sshd(options={"PasswordAuthentication": "yes"})
    keygen(home / "wrong")
    (home / "junk").write_bytes(b"\xff\x00junk")
    assert f"{home}/missing: No such file" in refusal(server, key="~/missing")
    assert "neither a private key" in refusal(server, key="~/junk")
    assert "no key to offer" in refusal(server, key=None)
    assert f"Offered: {home}/wrong" in refusal(server, key="~/wrong")
    assert f"the bastion {server.jump} refused the login" in refusal(server, key="~/wrong", bastion=server.jump)


def test_the_config_applies_to_the_host_and_each_bastion(sshd, home):
    outer, inner, server = sshd("127.0.3.1"), sshd("127.0.3.2"), sshd("127.0.3.3")
    shutil.copy(server.key, home / f"{USER} key")
    (home / ".ssh/d").mkdir()
    for n in range(9, 0, -1):
        (home / f".ssh/d/{n}").write_text(f"Host outer\n HostName {outer.address}\n Port {outer.port + n - 1}\n")
    (home / ".ssh/config").write_text(
        f"""Include d/*
        Host inner  # the team's
            HostName={inner.address}
        Host m1
            HostName {server.address} # rack 4
            Port {server.port}
            ProxyJump outer,{USER}@inner:{inner.port}
            RemoteCommand tmux
            RequestTTY force
        Match final all
            UseKeychain yes
            IdentityFile ~/absent
            IdentityFile "~/%r key"
            UserKnownHostsFile ~/absent {server.known_hosts}
        """.replace("\n", "\r\n")
    )
    assert log_in("127.0.3.99", Ssh(host="m1")) == "in\n"
    assert (outer.logins(), inner.logins(), server.logins()) == (1, 1, 1)
    assert log_in("127.0.3.99", Ssh(host="m1", bastion="none")) == "in\n"
    assert (outer.logins(), inner.logins(), server.logins()) == (1, 1, 2)


def test_proxy_command(sshd):
    bastion, server = sshd(), sshd("127.0.3.1")
    options = f"-F none -i {server.key} -o UserKnownHostsFile={server.known_hosts} -o BatchMode=yes"
    server.client_config.write_text(f"ProxyCommand {program('ssh')} {options} -W %h:%p ssh://{bastion.jump}\n")
    assert enter(server) == "in\n"
    assert bastion.logins() == 1


def test_any_one_known_key_type_is_enough_hashed_and_among_junk(sshd):
    server = sshd(key_types=("rsa", "ecdsa", "ed25519"))
    for key in server.host_keys.values():
        server.known_hosts.write_text(f"{name(server)} {key}\n")
        tool("ssh-keygen", "-H", "-f", server.known_hosts)
        junk = f"junk\n@odd * {key}\n|1|broken {key}\n@revoked\nhost ssh-rsa AAAA\n".encode() + b"\xff\xfe x y\n"
        content = junk + server.known_hosts.read_bytes()
        server.known_hosts.write_bytes(content)
        assert enter(server) == "in\n"
        assert server.known_hosts.read_bytes() == content


@pytest.mark.parametrize("finding", ["is unknown", "has changed"])
def test_a_refused_host_key_comes_with_the_command_that_accepts_it(sshd, home, finding):
    bastion, server = sshd(), sshd("127.0.3.1")
    file = home / "known 'hosts'"
    stale = f"{name(server)} {keygen(home / 'old')}\n" if finding == "has changed" else ""
    before = f"{stale}{name(bastion)} {bastion.host_keys['ed25519']}"  # with no final newline
    file.write_text(before)
    way = {"knownHosts": str(file), "bastion": bastion.jump}
    message = refusal(server, **way)
    assert f"{server.jump} {finding}" in message
    assert tool("ssh-keygen", "-l", "-f", server.home / "ed25519.pub").split()[1] in message
    assert (file.read_text(), server.logins()) == (before, 0)
    command = message.splitlines()[-1].replace("ssh-keygen", str(program("ssh-keygen")))
    subprocess.run(command, shell=True, check=True)
    assert enter(server, **way) == "in\n"
    assert len(file.read_text().splitlines()) == 2


def test_a_bastions_key_is_checked_whatever_the_config_says(sshd):
    bastion, server = sshd(), sshd("127.0.3.1")
    server.client_config.write_text("StrictHostKeyChecking no\nUserKnownHostsFile none\n")
    assert f"the bastion {bastion.jump} is unknown" in refusal(server, knownHosts=None, bastion=bastion.jump)


# Each case: known_hosts, the client's config, and whether the host is accepted.
HOST_KEY_CASES = [
    ("{name} {key}", "", True),
    ("{address} {key}", "", True),
    ("[{address}]:1 {key}", "", False),
    ("{name} {other}\n{address} {key}", "", False),
    ("{name} {other}\n{name} {key}", "", True),
    ("[127.0.3.*]:* {key}", "", True),
    ("*,!{name},!{address} {key}", "", False),
    ("Alias {key}", "HostKeyAlias ALIAS", True),
    ("{name} {key}", "HostKeyAlias alias", False),
    ("{name} {key}\n@revoked * {key}", "", False),
]
CERTIFICATE_CASES = [
    ("{name} {key}", "", True),
    ("@cert-authority * {ca}", "", True),
    ("@cert-authority * {other}", "", False),
    ("@cert-authority * {other}\n{name} {key}", "", True),
    ("@cert-authority * {ca}", "HostKeyAlias not-a-principal", False),
    ("@cert-authority * {ca}\n@revoked * {ca}", "", False),
    ("@cert-authority * {ca}\n@revoked * {key}", "", False),
]


@pytest.mark.parametrize("certified", [False, True])
def test_host_keys_are_judged_as_openssh_judges_them(sshd, home, certified):
    server = sshd("127.0.3.1")
    values = {"name": name(server), "address": server.address, "key": server.host_keys["ed25519"]}
    values |= {"ca": keygen(home / "ca"), "other": keygen(home / "other")}
    if certified:
        tool("ssh-keygen", "-s", home / "ca", "-h", "-I", "test", "-n", server.address, server.home / "ed25519.pub")
        server.stop()
        with (server.home / "sshd_config").open("a") as config:
            config.write(f"HostCertificate {server.home}/ed25519-cert.pub\n")
        server.start()
    strict = f"BatchMode yes\nUpdateHostKeys no\nUserKnownHostsFile {server.known_hosts}\nIdentityFile {server.key}\n"
    for known, config, accepted in CERTIFICATE_CASES if certified else HOST_KEY_CASES:
        server.known_hosts.write_text(known.format(**values) + "\n")
        server.client_config.write_text(f"{strict}KexAlgorithms curve25519-sha256\n{config}\n")
        openssh = [program("ssh"), "-F", server.client_config, f"ssh://{server.jump}", "true"]
        assert (subprocess.run(openssh, capture_output=True).returncode == 0) == accepted, (known, config)
        assert enter(server) == "in\n" if accepted else "host key" in refusal(server), (known, config)
