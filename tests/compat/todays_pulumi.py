"""A pytest plugin, under which the tests' stacks run the current Pulumi CLI.

Its Python language host is no Go module that can be built, so that is the one from set-up.
"""

import shutil
from pathlib import Path

import pytest
from pulumi_slipway.workspace.layout import Workspace

from tests.compat import programs
from tests.support import stack


def pytest_report_header():
    return f"Pulumi CLI: {programs.version('pulumi')}"


@pytest.fixture(scope="session", autouse=True)
def todays_pulumi(tmp_path_factory):
    tools = Workspace(tmp_path_factory.mktemp("todays-pulumi"))
    # Copies, since Pulumi looks for its language hosts beside its real path.
    shutil.copytree(stack.TOOLS.pulumi.parent, tools.pulumi.parent)
    shutil.copy(Path(programs.built("pulumi"), "pulumi"), tools.pulumi)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stack, "TOOLS", tools)
        yield
