import json
import os
import re
import subprocess
import sys

import pytest
import yaml
from pulumi_slipway.cli.new import TEMPLATE, new, requirement
from pulumi_slipway.errors import SlipwayError


def test_a_new_project_is_small_and_installs_this_checkout(tmp_path, checkout):
    root = tmp_path / "my clusters"
    new(root)
    assert {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()} == {
        ".gitignore",
        "Makefile",
        "Pulumi.yaml",
        "__main__.py",
        "requirements.txt",
        "stacks/local.yaml",
        "venv.sh",
    }
    assert (root / "requirements.txt").read_text() == f"--editable {checkout.as_uri()}\n"
    assert yaml.safe_load((root / "Pulumi.yaml").read_text())["name"] == "my-clusters"


@pytest.mark.parametrize("name", ["Pulumi.yaml", "stacks/local.yaml"])
def test_the_template_agrees_with_the_checkout(name, checkout):
    assert (TEMPLATE / name).read_text() == (checkout / name).read_text()


@pytest.mark.parametrize("name", [".", ".hidden", ".hidden/below"])
def test_anything_but_an_empty_folder_is_refused(tmp_path, name):
    (tmp_path / ".hidden").write_text("theirs")
    with pytest.raises(SlipwayError, match="Name a"):
        new(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_git_installation_is_pinned_to_its_commit():
    origin = {"url": "https://git.example.com/s.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    assert requirement(origin) == "pulumi-slipway @ git+https://git.example.com/s.git@abc"
    assert requirement(origin | {"url": "file:///"}) == "git+file:///@abc"


def test_a_wheel_is_named_by_its_path_and_must_still_be_there(tmp_path):
    wheel = tmp_path / "a b.whl"
    origin = {"url": wheel.as_uri(), "archive_info": {}}
    with pytest.raises(SlipwayError, match=r"a b\.whl, which is gone"):
        requirement(origin)
    wheel.touch()
    assert requirement(origin) == f"pulumi-slipway @ {wheel.as_uri()}"


@pytest.mark.servers
def test_the_venv_is_made_once_and_a_failed_install_is_tried_again(tmp_path):
    root = tmp_path / "a b"
    root.mkdir()
    requirements = root / "requirements.txt"

    def run(python=sys.executable):
        command = ["sh", TEMPLATE / "venv.sh", python, requirements.name, "--requirement", requirements.name]
        result = subprocess.run(
            command, cwd=root, env=os.environ | {"PIP_NO_INDEX": "1"}, capture_output=True, text=True
        )
        assert result.stdout == ""
        return result.returncode, result.stderr

    requirements.write_text("./missing.whl\n")
    assert "needs Python 3.11 or later" in run("no-such-python")[1]
    code, said = run()
    assert code == 1
    assert "pip could not install" in said

    requirements.write_text("")
    code, said = run()
    assert code == 0
    assert "Installing" in said
    assert "Making .venv" not in said
    assert run() == (0, "")


def test_an_editor_finds_the_schema_that_a_stack_file_names(project, checkout):
    project.shell("make setup")
    stacks = project.root / "stacks"
    named = re.match(r"# yaml-language-server: \$schema=(.*)", (stacks / "Pulumi.local.yaml").read_text())[1]
    assert json.loads((stacks / named).read_text()) == json.loads((checkout / "stacks/schema.json").read_text())
