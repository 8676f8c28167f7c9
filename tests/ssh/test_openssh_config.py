"""OpenSSH's configuration gives Slipway the login that it gives the real `ssh`."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from pulumi_slipway.config import Ssh
from pulumi_slipway.errors import SlipwayError
from pulumi_slipway.host.ssh import SshPool, hops, openssh

from tests.support import ssh_client
from tests.support.debian import program
from tests.support.ssh_client import in_loop, log_in, login
from tests.support.sshd import USER, Sshd
from tests.support.stack import eventually, is_alive

pytestmark = pytest.mark.servers

home, sshd, reader = ssh_client.home, ssh_client.sshd, ssh_client.reader


@pytest.fixture(autouse=True)
def ssh_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{program('ssh').parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    with Sshd(folder, "127.0.3.1", env={"WHO": "usual"}) as usual, Sshd(folder, "127.0.3.1", env={"WHO": "other"}) as b:
        yield usual, b


def version():
    text = subprocess.run([program("ssh"), "-V"], capture_output=True, text=True).stderr
    return tuple(map(int, re.search(r"OpenSSH_(\d+)\.(\d+)", text).groups()))


def resolve(setting):
    return asyncio.run(hops.Resolver().resolve("127.0.3.99", setting))


# Each case: the first lines of a config, the server that they lead to, and the first OpenSSH that understands them.
CASES = [
    ("", "usual", (8, 4)),
    ('Match exec "test %h = m1"\nPort {other}', "other", (8, 4)),
    ('Match exec "test %h = m2"\nPort {other}', "usual", (8, 4)),
    ("Match host=m1\nPort {other}", "other", (9, 9)),
    ("Match host=m2\nPort {other}", "usual", (9, 9)),
    ("Match localnetwork 127.0.0.0/8\nPort {other}", "other", (9, 4)),
    ("Match host m2 localnetwork 127.0.0.0/8\nPort {other}", "usual", (9, 4)),
    ("Match version OpenSSH_*\nPort {other}", "other", (10, 0)),
    ("Match sessiontype exec\nPort {other}", "other", (10, 0)),
    ("Match sessiontype shell\nPort {other}", "usual", (10, 0)),
    ("Match command rsync*\nPort {other}", "usual", (10, 0)),
    ("Tag lab\nMatch tagged lab\nPort {other}", "other", (9, 4)),
    ("Include ${{FOLDER}}/included", "other", (9, 9)),
    ("User %u", "usual", (10, 0)),
    ("ConnectTimeout 10s", "usual", (8, 4)),
    ("HostKeyAlias alias\nUserKnownHostsFile {home}/%k.hosts", "usual", (8, 4)),
    ('HostKeyAlias alias\nUserKnownHostsFile {home}/absent "{home}/with a space"', "usual", (8, 4)),
    ("HostKeyAlias alias\nUserKnownHostsFile absent alias.hosts", "usual", (8, 4)),
    ("HostKeyAlias alias\nUserKnownHostsFile none\nGlobalKnownHostsFile {home}/alias.hosts", "usual", (8, 4)),
    ("Host m1\nIdentityFile {home}/%k.key", "usual", (8, 4)),
    ("Host m1\nIdentityFile ${{FOLDER}}/%n.key", "usual", (8, 4)),
    ("Host m1\nProxyJump {user}@%h:{other}", "usual", (8, 4)),
    ("Host m1\nProxyCommand {ssh} -F $FOLDER/config -W %h:{other} not-%k 2>/dev/null\nHostKeyAlias o", "other", (8, 4)),
]


@pytest.mark.parametrize(("lines", "expected", "since"), CASES)
def test_a_config_leads_where_it_leads_ssh(servers, home, monkeypatch, lines, expected, since):
    usual, other = servers
    monkeypatch.setenv("FOLDER", str(home))
    monkeypatch.chdir(home)
    (home / "included").write_text(f"Port {other.port}\n")
    (home / "known").write_text(f"{usual.known_hosts.read_text()}o {other.host_keys['ed25519']}\n")
    for name in ("alias.hosts", "with a space"):
        (home / name).write_text(f"alias {usual.host_keys['ed25519']}\n")
    shutil.copy(usual.key, home / "m1.key")
    (home / "config").write_text(
        lines.format(other=other.port, home=home, user=USER, ssh=program("ssh"))
        + f"\nHost *\nHostName {usual.address}\nPort {usual.port}\nUserKnownHostsFile {home}/known\nBatchMode yes\n"
        + "KexAlgorithms curve25519-sha256\nUpdateHostKeys no\n"
        + f"IdentityFile {'absent' if 'IdentityFile' in lines else usual.key}\n"
    )
    theirs = subprocess.run([program("ssh"), "-nF", home / "config", "m1", "echo $WHO"], capture_output=True, text=True)
    try:
        ours = log_in("127.0.3.99", Ssh(host="m1", config="~/config"), "echo $WHO")
    except SlipwayError:
        ours = ""
    assert ours == theirs.stdout, theirs.stderr
    if version() >= since:
        assert ours == f"{expected}\n", theirs.stderr


def test_a_key_is_found_by_the_hash_of_the_connection(home):
    (home / "config").write_text("Host 127.0.3.99\nProxyJump 127.0.3.2\nIdentityFile /%C\nControlPath /%C\n")
    command = [program("ssh"), "-G", "-F", home / "config", "127.0.3.99"]
    theirs = re.search(r"controlpath (.*)", subprocess.run(command, capture_output=True, text=True).stdout)[1]
    assert resolve(Ssh(config="~/config")).identities.files == (Path(theirs),)


def test_a_tilde_is_the_home_of_the_environment(home, reader):
    assert resolve(Ssh()).known_hosts == (home / ".ssh/known_hosts", home / ".ssh/known_hosts2")
    (home / ".ssh/config").write_text("IdentityAgent ~/agent\nUserKnownHostsFile ~/known\nIdentityFile %d/key\n")
    (home / "agent").touch()
    (home / "known").touch()
    hop = resolve(Ssh())
    assert (hop.identities.agent, hop.known_hosts) == (str(home / "agent"), (home / "known",))
    assert hop.identities.files == (home / "key",)


def test_the_stack_s_settings_win_over_the_config(home, reader):
    (home / ".ssh/config").write_text("User theirs\nPort 1\nProxyJump 127.0.3.99\n")
    hop = resolve(Ssh(user="DOMAIN\\ours$", port=2, bastion="none"))
    assert (hop.user, hop.port, hop.via) == ("DOMAIN\\ours$", 2, None)


def test_a_machine_with_no_ssh_still_logs_in(sshd, home, monkeypatch):
    server = sshd()
    monkeypatch.setenv("PATH", str(home))
    assert openssh.find() is None
    assert log_in(server.address, login(server)) == "in\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Host *\nPort many", "config line 2: (Bad|Invalid) [pP]ort"),
        ('User "ops', "config line 1: [iI]nvalid quotes"),
        ("Port 70000", "70000"),
        ("IdentityFile %z", "%z is not a token|Invalid token"),
        ("IdentityFile ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
        ("IdentityFile ~nobody-here/key", "home directory"),
        ("ProxyJump 127.0.0.1", "jumphost loop|reached through itself"),
        ("ProxyJump jump\nHostName 127.0.0.1", "reached through itself"),
        ("ProxyJump a:b:c", "a:b:c"),
        ("Include config", "recursive|includes itself"),
        ("Match nonsense x", "config line 1"),
        (None, "config: No such file"),
    ],
)
def test_a_bad_config_is_explained(home, reader, text, message):
    if text:
        (home / ".ssh/config").write_text(text)
    with pytest.raises(SlipwayError, match=f"^can't use the SSH configuration: .*({message}).*Correct it"):
        resolve(Ssh(config="~/.ssh/config"))


def test_a_byte_order_mark_does_not_hide_the_first_line(home):
    (home / ".ssh/config").write_text("\ufeffHost another\nHostName 127.0.3.2\n")
    with pytest.raises(SlipwayError, match="line 1: Bad configuration option"):
        resolve(Ssh())


@pytest.mark.parametrize(
    "fields",
    [
        {"host": "-oProxyCommand=touch ran"},
        {"host": "-V"},
        {"host": "$(touch ran)"},
        {"user": "`touch ran`"},
        {"user": "a;touch ran;"},
        {"user": "-V"},
        {"bastion": "-V"},
        {"bastion": "$(>ran)@127.0.3.2"},
    ],
)
def test_names_stay_text(home, monkeypatch, reader, fields):
    """Unvalidated, as a login from a host's record is."""
    monkeypatch.chdir(home)
    (home / ".ssh/config").write_text('Match exec "true %h %r"\n')
    with pytest.raises(SlipwayError, match=r"is not a (host|user) name"):
        resolve(Ssh.model_construct(**fields))
    assert not (home / "ran").exists()


def test_a_proxy_command_gets_only_words(home):
    (home / ".ssh/config").write_text("ProxyCommand true %r\n")
    with pytest.raises(SlipwayError, match="more than a word"):
        resolve(Ssh(user="a$HOME"))


def test_a_command_that_hangs_is_ended(home, monkeypatch):
    monkeypatch.setattr(openssh, "SECONDS", 3)
    (home / ".ssh/config").write_text(f'Match exec "echo $$ >{home}/pid; exec sleep 600"\n')
    with pytest.raises(SlipwayError, match="gave no answer in 3 s: look at `Match exec`"):
        resolve(Ssh())
    eventually(lambda: not is_alive(int((home / "pid").read_text())))


@in_loop
async def test_many_hosts_take_few_processes_at_once_and_share_their_bastion(home):
    """Each `Match exec` waits for the test, which could not go on if one of them blocked the loop."""
    started, go = home / "started", home / "go"
    started.touch()
    wait = f"echo %h >>{started}; until [ -e {go} ]; do sleep 0.1; done"
    (home / ".ssh/config").write_text(f'Match exec "{wait}" host 127.*\nProxyJump jump\nUser root\n')
    pool, addresses = SshPool(), [f"127.0.3.{n}" for n in range(1, 41)]
    try:
        roots = asyncio.gather(*(pool.transport(address, Ssh()).is_root() for address in addresses * 2))
        while len(started.read_text().split()) < 16:
            await asyncio.sleep(0.05)
        await asyncio.sleep(0.5)
        assert len(started.read_text().split()) == 16
        go.touch()
        assert all(await roots)
    finally:
        await pool.close()
    assert sorted(started.read_text().split()) == sorted([*addresses, "jump"])
