"""Three masters under systemd, on hardened hosts behind a bastion.

The tests are one story: they share a cluster, and run in their order.
"""

import re

import pytest

from tests.support.probe import Probe
from tests.support.stack import KUBERNETES, OLDER_KUBERNETES, eventually
from tests.vm.guests import is_ready

MASTERS = ("m1", "m2", "m3")
BALANCERS = ("b1", "m1")
VIRTUAL_IP = "192.0.2.5"
PROXY = "http://operator:proxy-$esame@192.0.2.1:3128"
AWKWARD = """a "b" 'c' $HOME ${PATH} %n \\n `id`; é"""

HARDEN = """
useradd --create-home --password '*' deploy
echo 'AllowUsers ops deploy@{bastion}' >/etc/ssh/sshd_config.d/only.conf
printf 'deploy ALL=(ALL) NOPASSWD: ALL\\nDefaults:deploy umask={umask}, umask_override\\n' >/etc/sudoers.d/deploy
for folder in /tmp /var/tmp; do echo "tmpfs $folder tmpfs noexec,nosuid 0 0" >>/etc/fstab; mount -t tmpfs -o noexec tmpfs $folder; done
systemctl reload ssh; sync
"""  # noqa: E501


def drop(guest, port, sources="0.0.0.0/0"):
    guest.run(f"iptables --append INPUT --protocol tcp --source {sources} --dport {port} --jump DROP")


@pytest.fixture(scope="module")
def stack(new_guest_stack):
    stack = new_guest_stack(
        {"b1": "balancer", "m1": "master etcd balancer", "m2": "master etcd", "m3": "master etcd"},
        kubernetes=OLDER_KUBERNETES,
        balancer={"virtualIp": VIRTUAL_IP, "port": 8443},
        upgrade={"shutdownDelaySeconds": 5},
        proxy={"https": PROXY},
        flags={"controllerManager": {"cluster-name": AWKWARD}},
        clients=[],
    )
    bastion = stack.address("b1")
    for name, umask in {"b1": "0022", "m1": "0077", "m2": "0077", "m3": "0000"}.items():
        stack.guest(name).run(HARDEN.format(bastion=bastion, umask=umask))
    stack.config["ssh"] |= {"user": "deploy", "bastion": f"ops@{bastion}"}
    return stack


def test_unfit_hosts_are_named_together(stack):
    m1, m2, m3 = map(stack.guest, MASTERS)
    m1.run("mount -t tmpfs -o noexec tmpfs /opt")
    drop(m2, 2380)
    m3.run("sed -i s/NOPASSWD/PASSWD/ /etc/sudoers.d/deploy")
    stack.config["balancer"]["interface"] = "eth7"
    try:
        said = re.sub(r" \(192[\d.]+\)", "", stack.refused("up"))
    finally:
        m1.run("umount /opt")
        m2.run("iptables --flush INPUT")
        m3.run("sed -i s/PASSWD/NOPASSWD/ /etc/sudoers.d/deploy")
        del stack.config["balancer"]["interface"]

    assert "m1: /opt/slipway is on a filesystem mounted noexec" in said
    assert "m1: can't reach port 2380 of m2" in said
    assert "m3: sudo is not usable: sudo: a password is required" in said
    assert "b1: it has no interface eth7, only eth0" in said


def test_install_behind_a_balancer_that_drops_the_masters(stack):
    for name in BALANCERS:
        drop(stack.guest(name), 8443, ",".join(map(stack.address, MASTERS)))

    stack.up()

    outputs = stack.outputs()
    assert outputs["endpoint"] == f"{VIRTUAL_IP}:8443"
    assert stack.client(outputs["kubeconfig"]).get("/api/v1/namespaces/kube-system").status_code == 200
    assert set(stack.members("m2")) == set(MASTERS)
    stack.put("m1", "installed")
    for guest in stack.bed.guests.values():
        assert guest.run("find /usr/bin /usr/sbin /usr/local /opt -name 'python*' -o -name 'etcdctl'").stdout == ""


def test_a_rerun_changes_nothing(stack):
    before = stack.fingerprint()
    stack.up("--expect-no-changes")
    assert stack.fingerprint() == before


def test_systemd_finds_no_fault_in_the_units(stack):
    units = stack.guest("m1").run("grep -l Slipway /etc/systemd/system/*.service").stdout.split()
    verdict = stack.guest("m1").run(f"systemd-analyze verify {' '.join(units)}", timeout=600)
    assert len(units) == 6 and verdict.stdout + verdict.stderr == ""
    assert stack.guest("m1").run("systemctl show --value -p NeedDaemonReload etcd").stdout == "no\n"


def test_owners_and_modes_do_not_follow_the_umask(stack):
    listing = "find /etc/kubernetes /opt/slipway /var/lib/slipway /var/lib/etcd -maxdepth 3 -printf '%p %m %u\\n'"
    strict, lax = (
        {row for row in stack.guest(name).run(listing).stdout.splitlines() if "/member" not in row}
        for name in ("m2", "m3")
    )
    assert strict == lax
    assert {"/var/lib/etcd 700 etcd", "/etc/kubernetes/pki/ca.key 600 root", "/etc/kubernetes 755 root"} <= lax
    assert stack.guest("m2").run("ps -o user= -C etcd").stdout == "etcd\n"


def test_settings_arrive_as_text_and_the_proxys_password_is_roots_alone(stack):
    m2, pids = stack.guest("m2"), stack.pids("m2")
    arguments = m2.run(f"cat /proc/{pids['m2', 'kube-controller-manager']}/cmdline").stdout.split("\0")
    assert f"--cluster-name={AWKWARD}" in arguments
    assert f"https_proxy={PROXY}" in m2.run(f"cat /proc/{pids['m2', 'kube-apiserver']}/environ").stdout.split("\0")
    public = m2.run("systemctl show kube-apiserver; journalctl --no-pager", timeout=600).stdout
    assert "esame" not in public + "".join(stack.transcript)
    assert m2.run("runuser -u nobody -- grep -rs esame /etc/systemd /run/slipway", check=False).stdout == ""


def test_the_cluster_comes_back_by_itself_after_all_hosts_reboot(stack):
    services = set(stack.pids())

    stack.reboot(*stack.bed.guests)

    stack.wait_until_serving()
    client = stack.client(stack.outputs()["kubeconfig"])
    eventually(lambda: is_ready(client) and set(stack.pids()) == services, 300)
    assert "installed" in stack.objects("m3")
    stack.settled()


def holders(stack):
    guests = (guest for guest in map(stack.guest, BALANCERS) if guest.is_on)
    return [guest.name for guest in guests if f"{VIRTUAL_IP}/" in guest.run("ip -brief address").stdout]


def test_the_virtual_ip_moves_when_its_holder_is_powered_off(stack):
    client = stack.client(stack.outputs()["kubeconfig"])
    (holder,) = eventually(lambda: len(found := holders(stack)) == 1 and found)

    stack.power_off(holder)

    eventually(lambda: holders(stack) and is_ready(client), 300)
    stack.power_on(holder)
    stack.wait_until_serving()


def test_the_virtual_ip_leaves_a_host_whose_haproxy_stops(stack):
    (holder,) = eventually(lambda: len(found := holders(stack)) == 1 and found)

    stack.guest(holder).run("systemctl stop slipway-haproxy")

    eventually(lambda: holders(stack) == [name for name in BALANCERS if name != holder], 120)
    stack.guest(holder).run("systemctl start slipway-haproxy")


def test_an_upgrade_restarts_each_master_once_and_loses_no_write(stack):
    before, client = stack.pids(), stack.client(stack.outputs()["kubeconfig"])
    stack.config["kubernetes"] = KUBERNETES

    with Probe(client, per_second=1) as probe:
        said = stack.up()

    print(probe)
    assert probe.acknowledged and probe.acknowledged <= stack.objects("m2")
    for name in MASTERS:
        assert stack.api(name).get("/version").json()["gitVersion"].startswith(f"v{KUBERNETES}")
        assert said.count(f"{name}: restart kube-apiserver") == 1
        assert stack.pids(name)[name, "etcd"] == before[name, "etcd"]
    stack.settled()
