"""Gives a test's stack a program of its own."""

import json
import re
import shutil
import textwrap
from pathlib import Path

from tests.support.stack import CHECKOUT

HEAD = """\
import pulumi
from machines import Machine, Monitor, arguments
from pulumi import Alias, Output, ResourceOptions
from pulumi_slipway import *
"""


def use(stack, program):
    """In it, `arguments` are the stack's settings."""
    shutil.copy(Path(__file__).with_name("machines.py"), stack.folder)
    (stack.folder / "args.json").write_text(json.dumps(stack.config))
    (stack.folder / "__main__.py").write_text(HEAD + textwrap.dedent(program))


def examples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text())


def resources(stack):
    return json.loads(stack.read("pulumi", "stack", "export"))["deployment"].get("resources", [])


def steps(stack):
    """Of a preview, by the resource's type and name."""
    previewed = json.loads(stack.read("pulumi", "preview", "--json"))["steps"]
    return {re.split(r"[:$](?=\w+::[^:]*$)", step["urn"])[-1]: step for step in previewed}
