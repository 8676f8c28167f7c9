"""Hooks under the real engine and over a real sshd. The first stage of a cluster is enough for `before` hooks.

The tests are one story: they share a cluster, and run in their order.
"""

import shutil
import socket

import pytest
import yaml
from pulumi_slipway.config import masking

from tests.config.samples import errors, host, settings
from tests.hooks import plugin
from tests.library.programs import examples, use

pytestmark = pytest.mark.engine

SECRET = "hunter2"


def noting(name, **more):
    line = f'echo "{{}} {name} $SLIPWAY_HOST" >>../../events # it\'s {SECRET}'
    return {"name": name, "when": "before", "create": line.format("create"), "delete": line.format("delete"), **more}


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    stack = new_shared_stack("m1", clients=[], hooks=[noting("z"), noting("a", roles=["client"])])
    stack.add("c1", "client", ssh=True)
    plugin.install(stack)
    return stack


def run(stack, verb="up", **more):
    """What it said, and which scripts ran."""
    use(stack, "Certificates('cluster', arguments)")
    (stack.folder / "events").write_text("")
    said = stack.run(*stack.command(verb), **more)
    assert SECRET not in said
    return said, (stack.folder / "events").read_text().splitlines()


def test_a_preview_runs_none_and_only_warns_of_what_one_may_mend(stack):
    with socket.create_server((stack.address("m1"), 6443)):
        said, ran = run(stack, "preview")
    assert "unless they mend this" in said and "6443" in said
    assert "cluster-c1/a" in said and not ran


def test_each_runs_on_the_hosts_of_its_roles_in_the_order_of_the_list(stack):
    ran = run(stack)[1]
    ran.remove("create z m1")
    assert ran == ["create z c1", "create a c1"]
    assert SECRET not in stack.read("pulumi", "stack", "export").decode()


def test_a_new_login_or_delete_reruns_nothing(stack):
    login = stack.host("c1")["ssh"]
    login["key"] = str(shutil.move(login["key"], stack.folder / "moved-key"))
    stack.config["hooks"][1]["delete"] = "echo newer delete >>../../events"
    assert run(stack)[1] == []


def test_a_new_script_is_undone_first_and_a_new_name_is_never_undone(stack):
    stack.config["hooks"][1]["create"] = "echo newer create >>../../events"
    stack.config["hooks"][0]["name"] = "renamed"
    ran = run(stack)[1]
    ran.remove("create z m1")
    assert ran == ["create z c1", "newer delete", "newer create"]


def test_a_failure_stops_the_run_and_a_strange_host_key_stops_the_script(stack):
    stack.config["hooks"].append({"name": "bad", "when": "before", "roles": ["master"], "create": "ls /nonexistent"})
    stack.add("c2", "client", ssh=True)["ssh"]["knownHosts"] = str(stack.folder / "nothing-known")
    stack.host("c2")["ssh"]["key"] = stack.host("c1")["ssh"]["key"]
    said, ran = run(stack, ok=False)
    assert "the create of hook bad failed: ls:" in said and "the host key of" in said
    assert not ran
    stack.config["hooks"].pop()
    stack.remove("c2")


def test_a_dead_host_is_free_to_leave(stack):
    stack.power_off("c1")
    stack.remove("c1")
    stack.config["hooks"] = []
    assert run(stack)[1] == ["delete z m1"]
    assert "command:local" not in stack.read("pulumi", "stack", "export").decode()


def test_the_rules():
    hook = {"name": "a", "when": "before", "create": "x"}
    assert errors(hooks=[hook, hook | {"roles": []}, {"name": "b", "when": "befor"}]) == [
        "slipway:hooks[2].when: 'befor' is not known; did you mean before?",
        "slipway:hooks[2].create: is required",
        "slipway:hooks[1].name: duplicate a: slipway:hooks[0].name has it too",
        "slipway:hooks[1].roles: is empty; name the roles that it runs on, or leave roles out",
        "slipway:hooks[1].create: is the same as that of slipway:hooks[0]; make them one hook, or add a comment to one",
    ]


def test_the_pages_example_is_accepted_and_check_hides_its_scripts():
    found = settings(
        hosts=[host(), host(2, "client")], hooks=yaml.safe_load(*examples("hooks.md", "yaml"))["slipway:hooks"]
    )
    assert [hook.runs_on(found.hosts[1]) for hook in found.hooks] == [False, True]
    assert "firewall-cmd" not in str(masking.masked(found))
