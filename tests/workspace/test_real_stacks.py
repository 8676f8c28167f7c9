"""What `make` does for a stack other than `local`, with the real Pulumi CLI."""

import os
import pty
import shutil
import socket
import subprocess

import pytest

OUTPUTS = 'eval "$(make -s env)"; pulumi stack output --show-secrets --stack prod'


@pytest.fixture
def prod(project):
    (project.root / "stacks/Pulumi.prod.yaml").write_text("config: {}\n")
    return project


def through_tee(project, target, typed):
    """What a terminal on standard input alone is shown, and what the log gets."""
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    script = f"make {target} STACK=prod 2>&1 | tee log >/dev/null"
    subprocess.run(["sh", "-c", script], cwd=project.root, env=project.variables, stdin=theirs, timeout=180)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    return shown, (project.root / "log").read_text()


def test_it_asks_through_a_pipe_and_refuses_where_it_cant_ask(prod):
    kubeconfig = prod.root / ".slipway/prod.kubeconfig"
    for command in ("make up STACK=prod", "make up STACK=prod YES=0", "make down STACK=prod"):
        done = prod.shell(f"yes | {command}", check=False)
        assert done.returncode and "STACK=prod YES=1" in done.stderr
    assert not list(prod.root.glob(".slipway/state/.pulumi/stacks/*/prod.json"))

    shown, log = through_tee(prod, "up", b"no\n")
    assert "pulumi up on the stack prod" in shown and "1 to create" in log and not kubeconfig.exists()
    through_tee(prod, "up", b"yes\n")
    shown, log = through_tee(prod, "down", b"\n")
    assert "pulumi destroy on the stack prod" in shown and "1 to delete" in log and kubeconfig.exists()
    prod.shell("make down STACK=prod YES=1")
    assert not kubeconfig.exists()


def test_a_stack_made_by_hand_outlasts_git_clean_and_is_found_by_a_new_clone(project, tmp_path):
    project.shell(
        'git init -q .; git add -A; eval "$(make -s env)"; pulumi stack init prod; pulumi config set --secret word hush'
    )
    project.shell("git add stacks; git clean -xfdq --exclude=/.slipway/tools")
    assert not (project.root / ".slipway/passphrase").exists()
    read = 'eval "$(make -s env)"; pulumi config get word --stack prod'
    assert project.shell(read).stdout == "hush\n"

    clone = tmp_path / "clone"
    shutil.copytree(project.root, clone, symlinks=True, ignore=shutil.ignore_patterns(".git", ".slipway"))
    shutil.copytree(project.root / ".slipway/tools", clone / ".slipway/tools", symlinks=True)
    project.root = clone
    assert project.shell(read).stdout == "hush\n"


def test_with_no_home_a_new_stack_is_refused_and_an_earlier_one_works_until_a_new_one_moves_it(prod):
    homeless = {"XDG_DATA_HOME": "", "HOME": str(prod.root / "missing")}
    assert "which git clean deletes" in prod.shell("make up STACK=prod YES=1", check=False, **homeless).stderr
    prod.shell('eval "$(make -s env)"; pulumi stack init prod', **homeless)

    assert "To move them out" in prod.shell("make up STACK=prod YES=1").stderr
    assert not (prod.root / ".slipway/state").is_symlink()
    (prod.root / "stacks/Pulumi.second.yaml").write_text("config: {}\n")
    assert "passphrase of prod have moved" in prod.shell("make setup STACK=second").stderr
    assert "kind: Config" in prod.shell(OUTPUTS).stdout


def test_a_command_names_a_stack_file_that_aliases_make_too_deep(prod):
    prod.shell('eval "$(make -s env)"; pulumi stack init prod')
    file = prod.root / "stacks/Pulumi.prod.yaml"
    chain = "".join(f"  slipway:a{n + 1}: &a{n + 1} {'[' * 25}*a{n}{']' * 25}\n" for n in range(100))
    file.write_text(file.read_text().replace("config: {}", "") + f"config:\n  slipway:a0: &a0 x\n{chain}")
    done = prod.shell('eval "$(make -s env STACK=prod)"; slipway status', check=False)
    assert done.returncode == 1 and "nested more than" in done.stderr and "Traceback" not in done.stderr


def test_a_proxy_is_not_asked_for_the_engine_whenever_it_was_set(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = "http://{}:{}".format(*closed.getsockname())
        proxies = dict.fromkeys(("https_proxy", "HTTPS_PROXY", "http_proxy", "all_proxy"), url)
        project.shell("make up", **proxies, no_proxy=".example.com", NO_PROXY=".example.com")
        later = f"export grpc_proxy={url} no_grpc_proxy=.example.com"
        project.shell(f'eval "$(make -s env)"; {later}; pulumi preview --expect-no-changes')
