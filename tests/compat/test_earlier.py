"""A cluster that an earlier Slipway installed, under this one."""

import os
import re

from tests.compat.installing import git, new_venv, sources
from tests.library.programs import resources, steps
from tests.support.stack import VENV


def earlier_commit():
    """SINCE; else where this work left the main branch or, on that branch, what preceded its last change of code."""
    if os.environ.get("SINCE"):
        return os.environ["SINCE"]
    base = git(
        "merge-base",
        "HEAD",
        *git("for-each-ref", "--format=%(refname)", "refs/remotes/origin/main").split() or ["HEAD"],
    )
    if git("diff", "--name-only", base, "--", "components"):
        return base
    return git("log", "-1", "--format=%H", "--", "components") + "^"


def test_nothing_is_replaced_and_nothing_restarts(new_stack, tmp_path):
    print("From", git("log", "-1", "--oneline", earlier_commit()))
    project = sources(earlier_commit(), tmp_path / "earlier") / "pyproject.toml"
    # The version is in the name of Pulumi's provider resource, which a release therefore changes.
    project.write_text(re.sub(r'(?m)^version = ".*"', 'version = "0.0.1"', project.read_text()))
    stack = new_stack("m1", certificates={"clients": [{"name": "router", "user": "router"}]})
    stack.add("e1", "etcd")
    stack.add("e2", "etcd")
    stack.add("b1", "balancer")
    stack.add("c1", "client")

    def switch_to(venv):
        (stack.folder / ".venv").unlink()
        (stack.folder / ".venv").symlink_to(venv)

    def identities():
        return {one["urn"]: one["created"] for one in resources(stack) if one["type"].startswith("slipway:")}

    switch_to(new_venv(tmp_path / "venv", project.parent))
    stack.up()
    stack.put("m1", "kept")
    pids, outputs, before = stack.pids(), stack.outputs(), identities()
    assert stack.urn("slipway::default_0_0_1")

    switch_to(VENV)
    assert not [name for name, step in steps(stack).items() if "replace" in step["op"]]
    stack.up()
    assert (stack.pids(), stack.objects("m1")) == (pids, {"kept"})
    assert stack.outputs().items() >= outputs.items()
    assert identities().items() >= before.items()
    stack.settled()
