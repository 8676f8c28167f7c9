"""Through the real ansible-inventory, and then `slipway check`'s own reader."""

import shutil
import subprocess
from pathlib import Path

import pytest
from pulumi_slipway.config import stackfile
from pulumi_slipway.errors import SlipwayError
from pulumi_slipway.inventory import ansible, hosts, logins, stack_file

from tests.config.samples import issue
from tests.library.programs import examples
from tests.support.stack import VENV

pytestmark = pytest.mark.servers

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    names = {"known.example.com": ["2001:db8::7", "192.0.2.7"], "myself": ["127.0.1.1"]}
    monkeypatch.setattr(hosts, "look_up", lambda name: names.get(name, []))


@pytest.fixture
def imported(tmp_path):
    def convert(inventory, kubernetes=None):
        text, notes = stack_file.convert(
            ansible.read(inventory) if isinstance(inventory, Path) else inventory, kubernetes
        )
        assert "hunter2" not in text + str(notes) and "not a running cluster" in notes[-1]
        (tmp_path / "stack.yaml").write_text(text)
        return stackfile.read(tmp_path / "stack.yaml"), "\n".join(notes), text

    return convert


def inventory(groups=None, **variables):
    return ansible.Inventory(Path("/nowhere"), groups or {"masters": list(variables)}, variables)


def summary(settings):
    return {host.name: (host.address, *host.roles) for host in settings.hosts}


def test_openshift(imported, tmp_path):
    pair = issue("api", ca=False, names=["api.example.com"])
    (tmp_path / "public.crt").write_text(pair.cert)
    (tmp_path / "public.key").write_text(pair.key)
    settings, notes, text = imported(Path(shutil.copy(SAMPLES / "openshift.ini", tmp_path)), "v1.34.3")
    assert summary(settings) == {
        "master1.example.com": ("192.0.2.11", "etcd", "master", "worker"),
        "master2.example.com": ("192.0.2.12", "etcd", "master"),
        "etcd3": ("192.0.2.23", "etcd"),
        "lb": ("192.0.2.8", "balancer"),
        "node-1": ("192.0.2.31", "worker"),
    }
    etcd3, lb, master1, master2, node = settings.hosts
    assert [host.runtime for host in (etcd3, master1, master2)] == [None, "container", "container"]
    assert (master1.ssh.host, master1.ssh.user, lb.ssh.user) == ("master1.example.com", "ops", "root")
    assert settings.ssh.bastion == "jumper@jump.example.com:2222"
    assert (master1.taints, node.labels) == (
        ("node-role.kubernetes.io/control-plane:NoSchedule",),
        {"rack": "08", "region": "infra"},
    )
    assert (str(settings.endpoint), settings.balancer.port) == ("api-internal.example.com:8443", 8443)
    assert settings.certificates.extra_names == settings.certificates.named[0].names == ("api.example.com",)
    assert (settings.network.services, settings.network.pods) == ("172.30.0.0/16", "10.128.0.0/14")
    assert "BEGIN" not in text and settings.proxy.https is None
    for left in ("ansible_become_password", "openshift_master_htpasswd_users", "nfs", "storage", "proxy has a login"):
        assert left in notes
    assert "openshift_portal_net" not in notes


def test_kubespray_in_yaml_with_the_older_spellings(imported):
    settings, notes, _ = imported(SAMPLES / "kubespray.yaml")
    assert summary(settings) == {"node1": ("192.0.2.11", "etcd", "master"), "node2": ("192.0.2.12", "worker")}
    assert [(host.ssh.host, host.ssh.port) for host in settings.hosts] == [
        ("198.51.100.1", None),
        ("198.51.100.2", 2200),
    ]
    assert (str(settings.kubernetes), settings.ssh.user) == ("1.33.4", "core")
    assert settings.hosts[1].taints == ("gpu=true:NoSchedule",)
    assert "Variables not carried over: ansible_password\n" in notes


def test_kubesprays_folder_with_the_variables_of_its_implied_group(imported):
    settings, notes, _ = imported(SAMPLES / "kubespray")
    assert summary(settings) == {"cp1": ("192.0.2.11", "etcd", "master")}
    assert (settings.ssh.bastion, str(settings.endpoint)) == ("jumper@198.51.100.9", "api.example.com:8383")
    assert (settings.network.services, settings.network.dns_domain) == ("10.233.0.0/18", "corp.local")
    assert settings.proxy.no_proxy == ("a.example.com", "b.example.com")
    assert "kube_pods_subnet: not carried over, since it is a template" in notes


def test_the_command_gives_the_pages_example(tmp_path):
    (tmp_path / "hosts").write_text(*examples("import.md", "ini"))
    command = [VENV / "bin/slipway", "import", "hosts", "--kubernetes", "1.34.3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ([done.stdout], [done.stderr]) == (examples("import.md", "yaml"), examples("import.md", "text"))


def test_a_mistake_is_placed_and_its_line_is_not_quoted(tmp_path):
    (tmp_path / "hosts.ini").write_text('[masters]\nm1 ansible_password="hunter2\n')
    with pytest.raises(SlipwayError, match="No closing quotation") as error:
        ansible.read(tmp_path / "hosts.ini")
    assert "hunter2" not in str(error.value)


def test_files_as_windows_saves_them(tmp_path):
    (tmp_path / "HOSTS.YML").write_text("masters:\n  hosts:\n    m1:\n", newline="\r\n")
    assert ansible.read(tmp_path / "HOSTS.YML").groups["masters"] == ["m1"]
    (tmp_path / "hosts").write_text("[etcd:children]\nmasters\n[masters]\nm1\n", encoding="utf-8-sig")
    with pytest.raises(SlipwayError, match="byte-order mark"):
        ansible.read(tmp_path / "hosts")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (inventory(m1={"openshift_release": "3.11"}), "OpenShift release, which is not .* --kubernetes"),
        (inventory(m1={"kube_version": "v1.21.1"}), "(?s)1.21.1 is not supported.*--kubernetes"),
        (inventory(m1={"kube_version": "1.34.3", "ansible_port": "ssh"}), "ssh.port: expected a whole number"),
        (inventory({"web": ["a"]}, a={}), "no host in the group masters .* web"),
    ],
)
def test_refusals(given, said):
    with pytest.raises(SlipwayError, match=said):
        stack_file.convert(given, None)


def test_a_name_is_looked_up_or_else_gets_a_placeholder(imported):
    settings, notes, text = imported(inventory(**{"known.example.com": {}, "myself": {}, "192.0.2.9": {}}), "1.34.3")
    assert [(host.name, host.address, host.ssh.host) for host in settings.hosts] == [
        ("host-192-0-2-9", "192.0.2.9", None),
        ("known.example.com", "192.0.2.7", "known.example.com"),
        ("myself", "240.0.0.1", "myself"),
    ]
    assert "placeholders of: myself" in notes and text.count("# A placeholder") == 1


def test_two_names_of_one_machine_are_one_host_and_its_balancer_gets_a_port(imported):
    at = {"ansible_host": "192.0.2.1", "containerized": True}
    settings, _, _ = imported(inventory({"masters": ["m"], "etcd": ["e"], "lb": ["l"]}, m=at, e=at, l=at), "1.34.3")
    assert summary(settings) == {"m": ("192.0.2.1", "balancer", "etcd", "master")}
    assert (settings.balancer.port, settings.runtime) == (8443, "container")


def test_what_check_would_refuse_is_left_out_and_told(imported):
    variables = {
        "ip": "192.0.2.1",
        "kube_pods_subnet": "192.0.0.0/16",
        "openshift_master_named_certificates": [{"certfile": "/gone.crt", "keyfile": "/gone.key"}],
        "http_proxy": "http://{{ proxy_password }}.example.com",
        "proxy_password": "hunter2",
        "ansible_user": {"__ansible_vault": "..."},
    }
    settings, notes, text = imported(inventory(m1=variables), "1.34.3")
    assert (settings.certificates.named, settings.network.pods) == ((), "10.244.0.0/16")
    assert "can't read /gone.crt" in notes and "overlaps" in notes and "ansible_user: not carried over" in notes
    assert "#   - cert: /gone.crt" in text


@pytest.mark.parametrize(
    ("arguments", "bastion", "noted"),
    [
        ("-J a@one,two:22", "a@one,two:22", False),
        ("-oProxyJump=one -o StrictHostKeyChecking=no", "one", True),
        ("-o 'ProxyCommand ssh -l a -W [%h]:%p 2001:db8::1'", "a@[2001:db8::1]", False),
        ('-o ProxyCommand="/usr/bin/ssh -i k one nc %h %p"', "one", True),
        ('-o ProxyCommand="sshpass -p hunter2 ssh -W %h:%p one"', None, True),
        ("-o 'unclosed", None, True),
        ("-J", None, True),
    ],
)
def test_bastions(arguments, bastion, noted):
    given = inventory(m1={"ansible_ssh_common_args": arguments})
    assert (logins.login(given, "m1").get("bastion"), bool(given.notes)) == (bastion, noted)
