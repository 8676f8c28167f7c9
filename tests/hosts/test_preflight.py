"""Unfit machines are all named in one refusal, before anything changes.

The tests are one story: they share a cluster, and run in their order.
"""

import re
import socket
from contextlib import ExitStack

import pytest

from tests.hosts import machines


@pytest.fixture(scope="module")
def refusal(new_shared_stack):
    stack = new_shared_stack("m1")
    machines.add(stack, "m2", "master", tools=machines.clock(-7200))
    machines.add(stack, "m3", "master", tools=machines.clock(-120))
    machines.add(stack, "m4", "master", tools=machines.edited("/proc/net/fib_trie", "s/127\\.0\\.0\\.1$/127.0.0.9/"))
    machines.add(stack, "m5", "master", tools=machines.edited("/proc/self/mounts", "s/ rw/ rw,noexec/"))
    machines.add(stack, "e1", "etcd", tools=machines.free_mib(100))
    machines.add(stack, "e2", "etcd", tools=machines.edited("/proc/self/mounts", "s/ rw/ ro/"))
    machines.add(stack, "c1", "client", tools=machines.architecture("riscv64"))
    machines.add(stack, "c2", "client")
    machines.add(stack, "c3", "client")["root"] = stack.host("c2")["root"]
    machines.add(stack, "c4", "client")
    stack.sshds["c4"].stop()
    machines.add(stack, "c5", "client")["ssh"]["knownHosts"] = str(stack.folder / "nobody")
    (stack.folder / "nobody").touch()
    with ExitStack() as sockets:
        sockets.enter_context(socket.create_server((stack.address("m1"), 6443)))
        # Like a firewall, a listener whose queue is full drops what is sent to it.
        for opener in (lambda at: socket.create_server(at, backlog=0), socket.create_connection):
            sockets.enter_context(opener((stack.address("e1"), 2380)))
        said = stack.refused("up")
    assert not (stack.folder / "hosts").exists()
    return re.sub(r" \(127[\d.]+\)", "", said.partition("Diagnostics:")[2])


@pytest.mark.parametrize(
    "finding",
    [
        r"m1: port 6443 is in use, and kube-apiserver needs it",
        r"m2: its clock is 7[12]\d\d s behind this machine's",
        r"m4: it does not have that address",
        r"m5: /opt/slipway is on a filesystem mounted noexec",
        r"e1: /var/lib/etcd has 100 MiB free",
        r"e2: /var/lib/etcd is on a read-only filesystem",
        r"c1: its architecture is riscv64",
        r"c2 and c3 are one machine",
        r"c4: .*refused",
        r"c5: the host key of \S+ is unknown",
        r"m1: can't reach port 2380 of e1: no answer",
    ],
)
def test_each_finding_is_there_once(refusal, finding):
    assert len(re.findall(finding, refusal)) == 1, refusal


def test_a_clock_within_the_margin_is_no_finding(refusal):
    assert "m3:" not in refusal


def test_a_balancer_on_a_masters_port_and_a_shared_address_are_refused_at_preview(new_stack):
    stack = new_stack()
    stack.add("m1", "master", "etcd", "balancer")
    stack.add("m2", address=stack.address("m1"))

    said = stack.refused("preview")

    assert re.search(r"on m1 .* both the balancer and the API server would listen on port 6443", said)
    assert re.search(r"duplicate address \S+: both m1 .* and m2 ", said)
