"""One cluster, through the life that it has in someone's program.

The tests are one story: they share a cluster, and run in their order.
"""

import pytest

from tests.hooks import plugin
from tests.library.programs import examples, resources, use

PROGRAM = """
class Team(pulumi.ComponentResource):
    def __init__(self):
        super().__init__("test:index:Team", "team", None, ResourceOptions(protect={protect}))

arguments["hosts"][0]["address"] = Machine("m1").address
arguments["backup"] = Output.secret({{"keep": 3}})
options = ResourceOptions(parent=Team(), depends_on=[Monitor("network", [])], aliases={aliases})
cluster = Cluster("{name}", arguments, options)
if {workload}:
    Monitor("workload", cluster.kubeconfig.apply(lambda _: []))
pulumi.export("kubeconfig", cluster.kubeconfig)
"""
RUNNING = " etcd kube-apiserver kube-controller-manager kube-scheduler"


def program(stack, name="prod", aliases="[]", protect=False, workload=False):
    use(stack, PROGRAM.format(name=name, aliases=aliases, protect=protect, workload=workload))


def events(stack):
    return (stack.folder / "events").read_text().splitlines()


@pytest.fixture(scope="module")
def stack(new_shared_stack):
    def hook(when):
        note = "echo {} " + when + ": $(ls run/slipway 2>/dev/null | sed -n 's/[.]pid$//p') >>../../events"
        return {"name": when, "when": when, "create": note.format("create"), "delete": note.format("delete")}

    stack = new_shared_stack("m1", hooks=[hook("after"), hook("before")])
    plugin.install(stack)
    program(stack, workload=True)
    stack.up()
    return stack


def test_it_comes_after_what_it_depends_on_and_before_what_uses_it(stack):
    assert set(events(stack)[:2]) == {"create m1:", "create network:"}
    assert events(stack)[2:] == ["create before:", f"create after:{RUNNING}", f"create workload:{RUNNING}"]
    assert stack.client(stack.outputs()["kubeconfig"]).get("/api/v1/namespaces").status_code == 200
    assert "PRIVATE KEY" not in stack.read("pulumi", "stack", "export").decode()


def test_the_urns_that_a_release_must_keep(stack):
    """With another URN the Keyring would be made anew, and the Claim deleted."""
    urns = {resource["urn"].partition("Team$")[2] for resource in resources(stack)}
    below = "slipway:index:Cluster$slipway:index:Certificates$"
    assert {f"{below}slipway:certificates:Keyring::prod", f"{below}slipway:index:Claim::prod"} <= urns
    assert f"{below}command:local:Command::prod-m1/before" in urns


def test_a_rename_with_an_alias_changes_nothing(stack):
    before = stack.fingerprint()
    program(stack, "production", "[Alias(name='prod')]", protect=True)
    stack.up()
    assert stack.fingerprint() == before
    assert stack.urn("Claim::production")


def test_a_protected_parent_stops_a_destroy_before_any_hook(stack):
    assert "protected" in stack.refused("destroy")
    assert not any(event.startswith(("delete before", "delete after")) for event in events(stack))


def test_a_rename_without_one_stops_nothing_and_can_be_taken_back(stack):
    stack.run("pulumi", "state", "unprotect", "--all", "--yes")
    before = stack.pids()
    program(stack, "other")
    # With this option, the engine goes on to delete what has the old name.
    said = stack.up("--continue-on-error", ok=False)
    assert "in use by cluster" in said and "so it is not torn down" in said
    program(stack, "production")
    stack.up()
    assert stack.pids() == before
    assert not any(event.startswith("delete before") for event in events(stack))


def test_it_goes_before_what_it_depends_on(stack):
    stack.destroy()
    assert events(stack)[-4:-2] == [f"delete after:{RUNNING}", "delete before:"]
    assert set(events(stack)[-2:]) == {"delete m1:", "delete network:"}
    assert not stack.pids()


def test_the_examples_of_stages_and_of_a_rename_preview(new_stack):
    stack = new_stack("m1")
    for example, name in zip(examples("library.md", "python")[1:], ("prod", "production"), strict=True):
        use(stack, example)
        assert f"slipway:masters:Master::{name}-m1" in stack.preview()
