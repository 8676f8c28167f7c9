"""The Makefile's targets, with the real Pulumi CLI."""

import shutil
import stat


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_up_then_plain_pulumi_then_down(project):
    project.shell("git init -q . && echo /.venv >.git/info/exclude && git add -A")
    before = project.shell("git status --porcelain").stdout

    up = project.shell("make up")

    kubeconfig = project.root / ".slipway/local.kubeconfig"
    assert kubeconfig.read_text().strip() == "kind: Config"
    assert mode(kubeconfig) == mode(project.root / ".slipway/passphrase") == 0o600
    assert "export KUBECONFIG=" in up.stdout
    assert "warning" not in (up.stdout + up.stderr).lower()
    assert "kind: Config" not in up.stdout + up.stderr
    assert project.shell("git status --porcelain").stdout == before
    [state] = project.root.glob(".slipway/state/.pulumi/stacks/*/local.json")
    assert "kind: Config" not in state.read_text()

    plain = project.shell('eval "$(make -s env)"; kubectl version --client; pulumi stack output --show-secrets')
    assert "v1.34.3" in plain.stdout
    assert "kind: Config" in plain.stdout
    assert "warning" not in plain.stderr.lower()

    project.shell("make down")
    assert not kubeconfig.exists()

    shutil.rmtree((project.root / ".slipway/store").resolve())
    said = project.shell("make up", check=False).stderr
    assert "held this project's state and passphrase, and is gone" in said and not kubeconfig.exists()
    project.shell(said.partition("without it, run: ")[2].splitlines()[0] + "; make up")
    assert kubeconfig.exists()


def test_an_operators_login_passphrase_and_selected_stack_are_kept(project, tmp_path):
    backend = tmp_path / "backend"
    backend.mkdir()
    theirs = {"PULUMI_CONFIG_PASSPHRASE": "their own"}
    pulumi = ".slipway/pulumi/bin/pulumi"
    project.shell(f"make setup; {pulumi} login file://{backend}; {pulumi} stack init prod", **theirs)

    project.shell("make up", **theirs)

    assert list(backend.glob(".pulumi/stacks/*/local.json"))
    assert not list((project.root / ".slipway/state").iterdir())
    assert project.shell('eval "$(make -s env)"; pulumi stack --show-name', **theirs).stdout == "prod\n"
    assert "PASSPHRASE" not in project.shell("make -s env STACK=prod").stdout


def test_set_up_keeps_edits_and_says_nothing_the_second_time(project):
    assert project.shell("make setup").stdout == ""
    file = project.root / "stacks/Pulumi.local.yaml"
    assert file.read_bytes() == (project.root / "stacks/local.yaml").read_bytes()
    edited = file.read_text().replace("127.0.0.", "127.0.9.")
    file.write_text(edited)

    again = project.shell("make setup")

    assert again.stdout + again.stderr == ""
    assert file.read_text() == edited


def test_a_wrong_stack_name_is_refused(project):
    missing = project.shell("make up STACK=prdo", check=False)
    assert missing.returncode
    assert "Pulumi.prdo.yaml. Write one, or choose from: local." in missing.stderr

    odd = project.shell("make up STACK='a\"; touch made; \"'", check=False)
    assert odd.returncode
    assert "a stack's name is" in odd.stderr
    assert not (project.root / "made").exists()
    assert not list((project.root / ".slipway/state").iterdir())
