"""The bed gives what the tests on guests rely on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.vm.bed import Bed, BedError


@pytest.fixture(scope="module")
def guests():
    with Bed() as bed:
        guests = bed.boot(["m1", "m2"], memory=768, extra_disk=64)
        print(f"{bed.kind}: SSH answered after", *(f"{guest.boot_seconds:.1f} s" for guest in guests))
        yield guests
    assert not any(guest.is_on for guest in guests)


def test_guests_are_distinct_machines_that_reach_each_other(guests):
    m1, m2 = guests
    for guest in guests:
        assert guest.run("hostname; systemctl is-system-running --wait").stdout.split() == [guest.name, "running"]
        assert f"{guest.address}/24" in guest.run("ip address show eth0").stdout
        assert guest.run("uname -r").stdout.strip() != os.uname().release
    for identity in ("cat /etc/machine-id", "ssh-keygen -yf /etc/ssh/bed_host_key"):
        assert m1.run(identity).stdout != m2.run(identity).stdout
    assert "1 packets received" in m1.run(f"busybox ping -c 1 {m2.address}").stdout


def test_a_guest_has_no_python(guests):
    found = guests[0].run("find /usr/bin /usr/sbin /usr/local -name 'python*' -o -name sshd").stdout
    assert found.split() == ["/usr/sbin/sshd"]


def test_the_balancers_packages_are_absent_until_installed(guests):
    m1 = guests[0]
    assert m1.run("command -v haproxy || command -v keepalived", check=False).stdout == ""
    m1.run("apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y haproxy keepalived", timeout=300)
    assert m1.run("keepalived --version; systemctl is-active haproxy").stdout == "active\n"


def test_podman_runs_a_folder_on_the_hosts_network(guests):
    m1 = guests[0]
    m1.run("mkdir /srv/rootfs && cp /usr/bin/busybox /srv/rootfs/")
    inside = "/busybox touch /written && /busybox ip address"
    assert (
        m1.address in m1.run(f"podman run --rm --network host --rootfs /srv/rootfs:O /busybox sh -c '{inside}'").stdout
    )
    assert m1.run("ls /srv/rootfs").stdout.split() == ["busybox"]


def test_a_power_cut_keeps_what_was_synced_and_loses_the_rest(guests):
    m2 = guests[1]
    m2.run(f"mkfs.ext4 -q {m2.extra_disk} && mount {m2.extra_disk} /mnt")
    m2.run("echo root >/srv/synced; echo extra >/mnt/synced; sync; echo lost >/srv/unsynced")

    m2.power_off()
    with pytest.raises(BedError):
        m2.run("true")
    m2.power_on()

    assert m2.run(f"mount {m2.extra_disk} /mnt; cat /srv/synced /mnt/synced").stdout.split() == ["root", "extra"]
    assert m2.run("cat /srv/unsynced", check=False).stdout == ""


def test_a_reboot_is_clean(guests):
    m2 = guests[1]
    before = m2.run("echo kept >/srv/kept; cat /proc/sys/kernel/random/boot_id").stdout
    m2.reboot()
    assert m2.run("cat /proc/sys/kernel/random/boot_id").stdout != before
    assert m2.run("cat /srv/kept").stdout == "kept\n"


def test_a_bed_refuses_any_other_namespace():
    command = ["unshare", "--net", sys.executable, "-c", "from tests.vm.bed import Bed; Bed().__enter__()"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "only in the bed's namespace" in done.stderr
