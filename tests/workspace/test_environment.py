import json
import subprocess
from types import SimpleNamespace

import pytest
from pulumi_slipway.workspace.environment import BACKEND, PASSPHRASE_FILE, as_shell, environment
from pulumi_slipway.workspace.layout import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "it's $HOME")


@pytest.fixture
def account(tmp_path, monkeypatch):
    account = SimpleNamespace(pw_dir=str(tmp_path))
    monkeypatch.setattr("pwd.getpwuid", lambda _: account)
    return account


@pytest.fixture
def shell(account):
    return {"HOME": "/elsewhere", "PATH": "/usr/bin:/bin"}


@pytest.mark.parametrize(
    ("choice", "left_alone"),
    [
        ({BACKEND: "s3://theirs"}, BACKEND),
        ({"PULUMI_ACCESS_TOKEN": "token"}, BACKEND),
        ({"PULUMI_CONFIG_PASSPHRASE": ""}, PASSPHRASE_FILE),
        ({PASSPHRASE_FILE: "/theirs"}, PASSPHRASE_FILE),
        ({"PULUMI_SKIP_UPDATE_CHECK": "false"}, "PULUMI_SKIP_UPDATE_CHECK"),
    ],
)
def test_a_default_gives_way_to_the_operators_choice(workspace, shell, choice, left_alone):
    assert left_alone in environment(workspace, "local", shell)
    assert environment(workspace, "local", shell | choice).get(left_alone) == choice.get(left_alone)


def test_a_backend_in_the_project_file_is_a_login(workspace, shell):
    workspace.root.mkdir()
    (workspace.root / "Pulumi.yaml").write_text("backend: {url: 's3://theirs'}\n")
    assert BACKEND not in environment(workspace, "local", shell)


def test_a_later_login_replaces_our_fallback(workspace, shell, tmp_path):
    before = environment(workspace, "local", shell)
    (tmp_path / ".pulumi").mkdir()
    (tmp_path / ".pulumi/credentials.json").write_text(json.dumps({"current": "s3://theirs"}))
    assert f"unset {BACKEND};" in as_shell(environment(workspace, "local", before), before)


def test_an_account_with_no_home_gets_one_for_pulumi(workspace, shell, account):
    assert "PULUMI_HOME" not in environment(workspace, "local", shell)
    account.pw_dir += "/missing"
    assert environment(workspace, "local", shell)["PULUMI_HOME"] == str(workspace.pulumi_home)


def test_another_projects_defaults_are_not_inherited(workspace, shell, tmp_path):
    inherited = environment(Workspace(tmp_path / "other"), "local", shell)
    ours, clean = environment(workspace, "local", inherited), environment(workspace, "local", shell)
    assert (ours[BACKEND], ours[PASSPHRASE_FILE]) == (clean[BACKEND], clean[PASSPHRASE_FILE])


def test_taking_the_environment_twice_changes_nothing(workspace, shell):
    once = environment(workspace, "local", shell)
    assert as_shell(environment(workspace, "local", once), once) == ""


def test_a_path_stays_text_in_the_shell(workspace, shell):
    script = as_shell(environment(workspace, "local", shell), shell) + f'printf %s "${PASSPHRASE_FILE}"'
    assert subprocess.check_output(["sh", "-c", script], env=shell, text=True) == str(workspace.passphrase)
