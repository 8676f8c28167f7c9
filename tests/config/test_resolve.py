import subprocess
import sys
from pathlib import Path

import pytest
from pulumi_slipway.config import Endpoint, Settings, Ssh, Version, from_pulumi, warnings

from tests.config.samples import NOWHERE, errors, host, issue, settings

THREE = [host(1), host(2), host(3)]
LOCAL = {"connection": "local", "root": "a"}
BALANCED = [host(1), host(2, "balancer")]


def file(**more):
    return {"files": [{"path": "/etc/x", "content": "x"} | more]}


REFUSED = [
    ({"kubernetes": "1.34"}, "kubernetes", "such as 1.34.3"),
    ({"kubernetes": "v1.34"}, "kubernetes", "not an exact version"),
    ({"kubernetes": 1.30}, "kubernetes", "unquoted 1.30"),
    ({"kubernetes": "1.29.9"}, "kubernetes", "1.30.0 or a later"),
    ({"kubernetes": ""}, "kubernetes", "is required"),
    ({"etcd": "3.8.0"}, "etcd", "3.4 to 3.7"),
    ({"sorce": "release"}, "sorce", "did you mean source?"),
    ({"source": "condaforge"}, "source", "did you mean conda-forge?"),
    ({"source": {"etcd": "ftp://example.com"}}, "source.etcd", "not a source"),
    ({"runtime": "containers"}, "runtime", "did you mean container?"),
    ({"endpoint": "http://api.example.com"}, "endpoint", "https"),
    ({"endpoint": "api.example.com:70000"}, "endpoint", "1 to 65535"),
    ({"endpoint": "192.0.2.300"}, "endpoint", "not an IP address"),
    ({"protect": "maybe"}, "protect", "true or false"),
    ({"adopt": "prod"}, "adopt", "UUID"),
    ({"ssh": "ops"}, "ssh", "expected a mapping"),
    ({"ssh": {"host": "jump"}}, "ssh.host", "only valid in a host's"),
    ({"ssh": {"port": True}}, "ssh.port", "expected a number"),
    ({"ssh": {"user": "-oProxyCommand=x"}}, "ssh.user", "not a user name"),
    ({"ssh": {"known_hosts": "x"}}, "ssh.known_hosts", "did you mean knownHosts?"),
    ({"hosts": host()}, "hosts", "expected a list"),
    ({"hosts": [host(1, "mastr", "etcd")]}, "hosts[0].roles[0]", "did you mean master?"),
    ({"hosts": [host(roles="master")]}, "hosts[0].roles", "expected a list"),
    ({"hosts": [host(1), host(2, roles=[])]}, "hosts[1].roles", "is empty"),
    ({"hosts": [{"name": "m1", "adress": "192.0.2.1", "roles": ["master", "etcd"]}]}, "hosts[0].adress", "address?"),
    ({"hosts": [host(1, "etcd")]}, "hosts", "role master"),
    ({"hosts": [host(1, "master")]}, "hosts", "role etcd"),
    ({"hosts": [host(n) for n in range(1, 11)]}, "hosts", "the limit is 9"),
    ({"hosts": [host()] * 1001}, "hosts", "the limit is 1,000"),
    ({"hosts": [host(name="m_1")]}, "hosts[0].name", "not a DNS name"),
    ({"hosts": [host(1), host(2, name="M1")]}, "hosts[1].name", "m1 (slipway:hosts[0])"),
    ({"hosts": [host(1, address="fd01::a"), host(2, address="[FD01:0::A]")]}, "hosts[1].address", "both m1"),
    ({"hosts": [host(address="192.0.2.01")]}, "hosts[0].address", "leading zeros"),
    ({"hosts": [host(address="0.0.0.0")]}, "hosts[0].address", "wildcard"),
    ({"hosts": [host(1), host(2, address="fd01::a")]}, "hosts", "one family"),
    ({"hosts": [host(address="127.0.0.2")]}, "hosts[0].address", "loopback"),
    ({"hosts": [host(root="a")]}, "hosts[0].root", "absolute"),
    ({"hosts": [host(root="", connection="local")]}, "hosts[0].root", "is empty"),
    ({"hosts": [host(1, **LOCAL), host(2, connection="local", root="./a/")]}, "hosts[1].root", "same machine"),
    ({"hosts": [host(1, **LOCAL), host(2, connection="local", root="a/b")]}, "hosts[1].root", "inside the root"),
    ({"hosts": [host(1), host(2, ssh={"host": "192.0.2.1"})]}, "hosts[1].root", "same machine"),
    ({"hosts": [host(**LOCAL)], "runtime": "container"}, "hosts[0].root", "runtime: container"),
    ({"hosts": [host(1, "master", "etcd", "balancer")]}, "balancer.port", "m1 (slipway:hosts[0])"),
    ({"hosts": [host(1, "master", "etcd", "balancer")]}, "balancer.port", "port 6443; set balancer.port: 8443"),
    ({"hosts": BALANCED, "balancer": {"virtualIp": "192.0.2.1"}}, "balancer.virtualIp", "address of m1"),
    ({"hosts": BALANCED, "balancer": {"virtualIp": "fd01::1"}}, "balancer.virtualIp", "IPv4"),
    (
        {"hosts": [host(), host(2, "balancer", **LOCAL)], "balancer": {"virtualIp": "192.0.2.9"}},
        "balancer.virtualIp",
        "root",
    ),
    ({"balancer": {"virtualIp": "192.0.2.9"}}, "balancer.virtualIp", "no host has the role"),
    ({"network": {"pods": "10.100.0.0/16"}}, "network.pods", "overlaps network.services"),
    ({"hosts": [host(address="10.96.0.7")]}, "network.services", "the address of m1"),
    ({"network": {"services": "10.96.0.1/12"}}, "network.services", "did you mean 10.96.0.0/12?"),
    ({"network": {"services": "10.0.0.0/9"}}, "network.services", "between a /12 and a /28"),
    ({"network": {"services": "fd00::/112"}}, "network.services", "not an IPv4 range"),
    ({"clients": [{"name": "../oc"}]}, "clients[0].name", "plain file name"),
    ({"clients": [{"name": "oc"}, {"name": "kubectl", "links": ["oc"]}]}, "clients[1].links", "duplicate oc"),
    ({"clients": [{"name": "oc", "version": 4.2}]}, "clients[0].version", "not an exact version"),
    ({"certificates": {"validityDays": 30}}, "certificates.renewBeforeDays", "less than validityDays"),
    ({"certificates": {"validityDays": "nan"}}, "certificates.validityDays", "expected a number"),
    ({"certificates": {"extraNames": ["a.*.b"]}}, "certificates.extraNames[0]", "not a DNS name"),
    ({"certificates": {"services": [{"name": "a", "names": []}]}}, "certificates.services[0].names", "is empty"),
    ({"rotate": {"encryption": {"trustFrom": 2}}}, "rotate.encryption.trustFrom", "above generation"),
    ({"rotate": {"authority": {"generation": 0}}}, "rotate.authority.generation", "equal to 1"),
    ({"flags": {"apiserver": {"--TLS_cert-file": None}}}, "flags.apiserver.tls-cert-file", "certificates.named"),
    ({"flags": {"controllerManager": {"cluster-cidr": "x"}}}, "flags.controllerManager.cluster-cidr", "network.pods"),
    ({"flags": {"etcd": {"initial-cluster": "x"}}}, "flags.etcd.initial-cluster", "must own"),
    ({"flags": {"etcd": {"name=x": None}}}, "flags.etcd", "NAME: VALUE"),
    ({"flags": {"scheduler": {"v": 1, "--v": 2}}}, "flags.scheduler.v", "twice"),
    ({"flags": {"scheduler": {"v": "1\n2"}}}, "flags.scheduler.v", "one line"),
    ({"flags": {"scheduler": {"v": {"a": 1}}}}, "flags.scheduler.v", "flat list"),
    ({"flags": {"scheduler": ["--v=2"]}}, "flags.scheduler", "expected a mapping"),
    (file(path="etc/x"), "files[0].path", "absolute"),
    (file(path="/" + "x" * 120), "files[0].path", "120"),
    (file(path="//etc/x/../kubernetes/pki/ca.key"), "files[0].path", "Slipway owns"),
    (file(path="/var/lib/etcd/member/x"), "files[0].path", "Slipway owns"),
    (file(path="/etc/kubernetes"), "files[0].path", "Slipway owns"),
    (file(path="/usr/local/bin/kubectl"), "files[0].path", "Slipway owns"),
    (file(source="x"), "files[0]", "has source and content"),
    (file(content=None), "files[0]", "has neither"),
    (file(content=None, source="x"), "files[0].source", "/nonexistent/project/x: No such file"),
    (file(content=None, source="/dev/zero"), "files[0].source", "not a regular file"),
    (file(content=None, base64="é"), "files[0].base64", "not base64"),
    (file(content="x" * (2**20 + 1)), "files[0].content", "1 MiB"),
    (file(mode=500), "files[0].mode", "in quotes"),
    (file(mode="4755"), "files[0].mode", "not a mode"),
    ({"files": file()["files"] * 2}, "files[1].path", "duplicate /etc/x"),
    ({"files": file()["files"] + file(path="/etc/x/y")["files"]}, "files[1].path", "under /etc/x"),
    ({"backup": {"schedule": "0 3 * * *"}}, "backup.schedule", "systemd calendar"),
    ({"backup": {"schedule": "hourley"}}, "backup.schedule", "systemd calendar"),
]


@pytest.mark.parametrize(("raw", "path", "cause"), REFUSED, ids=[f"{path}: {cause}" for _, path, cause in REFUSED])
def test_one_mistake_is_one_error_with_its_path_and_cause(raw, path, cause):
    [error] = errors(**raw)
    assert error.startswith(f"slipway:{path}: ")
    assert cause in error


def test_all_errors_come_together_by_their_place_in_the_file():
    found = errors(
        kubernetes="1.34",
        hosts=[host(9), host(2, "mastr"), host(1, name="m9", ssh={"port": "x"})],
        network={"pods": "10.96.0.0/16", "dnsDomain": "a b"},
        flags={"etcd": {"name": "x", "v": "\0"}},
    )
    assert sorted(error.split(": ")[0].removeprefix("slipway:") for error in found) == [
        "flags.etcd.name", "flags.etcd.v", "hosts[1].roles[0]", "hosts[2].name", "hosts[2].ssh.port", "kubernetes",
        "network.dnsDomain", "network.pods",
    ]  # fmt: skip


def test_no_error_or_repr_shows_a_secret():
    key = issue("ca").key
    body = "".join(key.splitlines()[1:-1])
    found = errors(
        proxy={"http": "http://ops:hunter2@proxy:port", "https": "ops:hunter2@proxy"},
        source="ftp://ops:hunter2@mirror",
        endpoint="https://ops:hunter2@api",
        ssh={"key": key, "bastion": "ops:hunter2@jump", "port": key},
        certificates={"authority": {"cert": key, "key": body}, "named": ["hunter2"]},
        flags={"etcd": {"a": "hunter2\n", "token=hunter2": None}},
        files=[{"path": "/x", "content": ["hunter2"]}],
    )
    assert len(found) == 13
    good = settings(proxy={"http": "http://ops:hunter2@proxy"}, certificates={"authority": issue("ca").pair})
    for text in (*found, repr(good)):
        assert not any(secret in text for secret in ("hunter2", body[50:60], "PRIVATE KEY"))


def test_defaults():
    found = settings()
    assert (found.kubernetes, found.etcd, found.endpoint, found.protect) == (Version(1, 34, 3), None, None, True)
    assert (found.source.etcd, found.balancer.port, found.network.services) == ("release", 6443, "10.96.0.0/12")
    assert [client.name for client in found.clients] == ["kubectl"]
    assert settings(clients=[]).clients == ()


def test_defaults_that_follow_other_settings():
    assert not settings(hosts=[host(**LOCAL)]).protect
    assert settings(hosts=[host(**LOCAL), host(2)]).protect
    assert settings(hosts=[host(**LOCAL)], protect="true").protect
    assert settings(endpoint="api:8443").balancer.port == 8443
    assert settings(endpoint="api:8443", balancer={"port": 6443}).balancer.port == 6443
    network = settings(hosts=[host(address="2001:db8::1")]).network
    assert (network.services, network.pods) == ("fd00:10:96::/112", "fd00:10:244::/56")


@pytest.mark.parametrize(
    ("typed", "endpoint", "text"),
    [
        ("HTTPS://API.Example.com./", Endpoint("api.example.com"), "api.example.com:6443"),
        ("2001:DB8:0::1", Endpoint("2001:db8::1"), "[2001:db8::1]:6443"),
        ("[2001:db8::1]:443", Endpoint("2001:db8::1", 443), "[2001:db8::1]:443"),
    ],
)
def test_endpoint(typed, endpoint, text):
    assert settings(**from_pulumi({"slipway:endpoint": typed, "aws:region": "x"})).endpoint == endpoint
    assert str(endpoint) == text


@pytest.mark.parametrize(
    ("typed", "source"),
    [
        ("Conda-Forge", "conda-forge"),
        ("HTTPS://Mirror.example.com/K8s/", "https://mirror.example.com/K8s"),
        ("./bin/", "/nonexistent/project/bin"),
        ("oci-archive:../k.tar", "oci-archive:/nonexistent/k.tar"),
        ("oci://registry.example.com/cli:4.20", "oci://registry.example.com/cli:4.20"),
    ],
)
def test_source(typed, source):
    found = settings(source=typed, clients=[{"name": "oc", "source": typed}])
    assert found.source.kubernetes == found.source.etcd == found.clients[0].source == source


def test_ssh_keeps_the_tilde_and_merges_key_by_key():
    shared = {"user": "Ops", "key": "~/.ssh/id", "knownHosts": "known", "bastion": "a@jump:22, 2001:DB8::1"}
    found = settings(ssh=shared, hosts=[host(ssh={"port": "2222", "bastion": "None"})])
    assert found.ssh.bastion == "a@jump:22,[2001:db8::1]"
    assert found.hosts[0].ssh.over(found.ssh) == Ssh(
        user="Ops", key="~/.ssh/id", known_hosts="/nonexistent/project/known", port=2222, bastion="none"
    )


def test_hosts_behind_one_address_are_told_apart_by_port():
    hosts = [host(n, ssh={"host": "nat.example.com", "port": 2200 + n}) for n in (1, 2)]
    assert len(settings(hosts=hosts).hosts) == 2


def test_flags():
    flags = {"--b": [2, 1.5], "a": True, "c": None, "d": "", "e": "null"}
    assert list(settings(flags={"etcd": flags}).flags.etcd.items()) == [
        ("a", ("true",)), ("b", ("2", "1.5")), ("c", None), ("d", ("",)), ("e", None),
    ]  # fmt: skip


@pytest.mark.parametrize("mode", [0o400, 0o440, 0o444, 0o600, 0o640, 0o644, 0o660, 0o664, 0o700, 0o750, 0o755])
def test_a_usual_mode_means_the_same_however_yaml_reads_it(mode):
    for typed in (f"{mode:04o}", f"{mode:o}", f"0o{mode:o}", mode, int(f"{mode:o}")):
        assert settings(**file(mode=typed)).files[0].mode == mode


def test_any_quoted_mode_survives():
    for mode in (0, 0o500, 0o764, 0o777):
        assert Settings.from_json(settings(**file(mode=f"{mode:04o}")).to_json()).files[0].mode == mode


def test_a_file_is_found_in_the_project_or_beside_the_stack_file(tmp_path):
    (tmp_path / "stacks").mkdir()
    (tmp_path / "stacks/x").write_bytes(b"x")
    by_source = file(content=None, source="x")
    assert settings(tmp_path, **by_source) == settings(**file())
    (tmp_path / "x").write_bytes(b"x")
    assert settings(tmp_path, **by_source) == settings(**file())
    (tmp_path / "x").write_bytes(b"y")
    assert "they differ" in errors(tmp_path, **by_source)[0]


def test_the_stored_form_needs_no_file_and_takes_any_subset_of_hosts(tmp_path):
    data = bytes(range(256))
    (tmp_path / "x").write_bytes(data)
    files = [{"path": "/a", "source": "x"}, {"path": "/etc/kubernetes/pki/oidc-ca.crt", "content": ""}]
    found = settings(tmp_path, hosts=[host(1, **LOCAL), host(2, "client")], files=files, protect=False, clients=[])
    (tmp_path / "x").unlink()
    loaded = Settings.from_json(found.to_json())
    assert loaded == found
    assert [one.data for one in loaded.files] == [data, b""]
    assert Path(loaded.hosts[0].root) == tmp_path / "a"
    for hosts in (found.with_role("client", "balancer"), ()):
        assert Settings.from_json(found.only(hosts).to_json()).hosts == hosts


def test_a_thousand_hosts():
    more = [{"name": f"c{n}", "address": f"10.1.{n // 250}.{n % 250}", "roles": ["client"]} for n in range(999)]
    assert len(Settings.from_json(settings(hosts=[host(), *more]).to_json()).hosts) == 1000


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({}, []),
        ({"hosts": THREE, "endpoint": "api"}, []),
        ({"hosts": [*THREE, host(4, "balancer")]}, []),
        ({"hosts": THREE[:2], "endpoint": "api"}, ["even number"]),
        ({"hosts": THREE}, ["no endpoint and no balancer"]),
        ({"hosts": [one | {"root": f"/srv/{one['name']}"} for one in THREE]}, []),
        ({"hosts": [*BALANCED, host(3, "balancer")]}, ["no virtualIp"]),
        ({"endpoint": "api", "balancer": {"virtualIp": "192.0.2.9"}}, ["no effect"]),
    ],
)
def test_warnings(raw, expected):
    for warning, words in zip(warnings(settings(**raw)), expected, strict=True):
        assert words in warning


def test_plain_settings_load_no_heavy_library():
    program = f"""
import sys, pathlib, pulumi_slipway.config as config
config.resolve({{"kubernetes": "1.34.3", "hosts": [{host()}]}}, pathlib.Path("{NOWHERE}"))
print({{"cryptography", "yaml"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
