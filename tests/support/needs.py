"""A pytest plugin that gives each test one mark, for the heaviest thing that it needs.

A test's own mark wins. Otherwise the mark follows from its fixtures, and a test with none of those is `pure`.
"""

import os
import sys
from pathlib import Path

import pytest

# From the heaviest to the lightest.
NEEDS = {
    "guests": "boots guests, and so needs root",
    "cluster": "installs a cluster on folder hosts",
    "engine": "runs the Pulumi engine, and installs no cluster",
    "servers": "starts a server such as sshd, etcd or a registry, downloads something, or runs pip or Ansible",
    "pure": "needs none of those",
}
FIXTURES = {
    "guests": {"new_guest_stack"},
    "cluster": {"new_stack", "new_shared_stack"},
    "engine": {"project", "pulumi"},
    "servers": {"sshd", "mirror"},
}
GUESTS = Path(__file__).parents[1] / "vm"
HEAVY_PROGRAMS = {"pulumi", "etcd", "kube-apiserver", "sshd", "haproxy", "docker-registry", "apt-get"}
_running_pure = []


def need_of(item):
    marked = next((mark.name for mark in item.iter_markers() if mark.name in NEEDS), None)
    if marked:
        return marked
    if item.path.is_relative_to(GUESTS):
        return "guests"
    return next((need for need, fixtures in FIXTURES.items() if fixtures & set(item.fixturenames)), "pure")


def _refuse_heavy_programs(event, arguments):
    if event == "subprocess.Popen" and _running_pure:
        program = Path(os.fsdecode(arguments[0])).name
        if program in HEAVY_PROGRAMS:
            pytest.fail(
                f"This test counts as pure, but starts {program}. "
                "Mark it or its file with pytest.mark.servers, .engine or .cluster."
            )


def pytest_configure(config):
    for need, meaning in NEEDS.items():
        config.addinivalue_line("markers", f"{need}: {meaning}")
    sys.addaudithook(_refuse_heavy_programs)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(need_of(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if need_of(item) == "pure":
        _running_pure.append(item)
    try:
        return (yield)
    finally:
        _running_pure.clear()
