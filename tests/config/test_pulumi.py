"""What a program gets from the real engine is what `slipway check` reads from the same file."""

import os
import re
import subprocess
import sys

import pytest
from pulumi_slipway.config import Settings, reference, resolve, stackfile
from pulumi_slipway.workspace.environment import QUIET

from tests.config.samples import MINIMAL, everything
from tests.config.test_properties import places
from tests.support import stack

PROGRAM = """\
from pathlib import Path
from pulumi.runtime.config import get_config_env
from pulumi_slipway.config import from_pulumi, resolve
Path("settings.json").write_text(resolve(from_pulumi(get_config_env()), Path.cwd()).to_json())
"""
SCALARS = """
null ~ yes on off y NO True FALSE 0644 0o644 644 089 0x1f 0b11 1_000 _1 +1 -0 12:30 1:2:3:4:5:6:7:8 1.30 1.0
1e3 .5 5. 1e21 0.00001 1234567890123456789 123456789012345678901234 1.2.3 = '1.30' "null" 2026-13-01 é
"""


@pytest.fixture
def pulumi(tmp_path):
    program = stack.TOOLS.pulumi
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")} | {
        "PULUMI_HOME": str(tmp_path / "home"),
        "PULUMI_BACKEND_URL": f"file://{tmp_path}",
        "PULUMI_CONFIG_PASSPHRASE": "test",
        **QUIET,
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "PULUMI_PYTHON_CMD": sys.executable,
    }

    def run(*arguments, ok=True):
        done = subprocess.run([program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr

    (tmp_path / "Pulumi.yaml").write_text("name: slipway\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    run("stack", "init", "test")
    return run


def step(key):
    return f'["{key}"]' if "." in key else f".{key}"


def test_the_sample_has_every_key(tmp_path):
    given = {".".join(part for part in path if isinstance(part, str)) for path in places(everything(tmp_path))}
    table = reference.reference().partition("## Flags")[0]
    keys = {key.replace("[]", "") for key in re.findall(r"(?m)^\| `(\S+)`", table)}
    assert len(keys) > 100 and keys - given == {"ssh.host"}  # Only a host's own ssh takes it.


def previewed(pulumi, project):
    pulumi("preview")
    return Settings.from_json((project / "settings.json").read_text())


def test_check_reads_yaml_as_pulumi_does(pulumi, tmp_path):
    with (tmp_path / "Pulumi.yaml").open("a") as project:
        project.write("config:\n  slipway:etcd: 3.5.21\n  slipway:backup: {value: {keep: 3}}\n")
    path = tmp_path / "Pulumi.test.yaml"
    flags = "".join(f"      f{n}: {text}\n" for n, text in enumerate([*SCALARS.split(), "", "!!str 1.30"]))
    path.write_text(
        f"\ufeff{path.read_text()}{MINIMAL}"
        "  protect: off\n"
        "  slipway:proxy:\n"
        "  slipway:endpoint: '[2001:db8::1]:443'\n"
        """  slipway:ssh: '{"port": 2222}'\n"""
        "  slipway:files: [&a {path: /a, content: 1.0, mode: 0644}, {<<: *a, path: /b, mode: 640}]\n"
        f"  slipway:flags:\n    etcd:\n{flags}",
        newline="\r\n",
    )
    checked = stackfile.read(path)
    assert previewed(pulumi, tmp_path) == checked
    assert [file.mode for file in checked.files] == [0o644, 0o640]
    assert (checked.protect, checked.ssh.port, checked.backup.keep) == (False, 2222, 3)


def test_a_stack_drops_its_projects_keys_only_with_null(pulumi, tmp_path):
    with (tmp_path / "Pulumi.yaml").open("a") as project:
        project.write(
            "config:\n  slipway:etcd: 3.5.21\n  slipway:backup: {value: {keep: 3}}\n"
            "  slipway:ssh: {value: {user: ops, port: 2222}}\n  slipway:flags: {value: {etcd: {a: 1, b: 2}}}\n"
        )
    path = tmp_path / "Pulumi.test.yaml"
    own = "  slipway:etcd: null\n  slipway:backup: 'null'\n"
    own += "  slipway:ssh: {port: ~}\n  slipway:flags: {etcd: {a: null}}\n"
    path.write_text(path.read_text() + MINIMAL + own)
    dropped = re.findall(r"slipway:(\S+): Pulumi.yaml sets it", pulumi("preview", ok=False))
    assert set(dropped) == {"ssh.user", "flags.etcd.b"}
    pulumi("config", "set-all", "--path", *(f"--plaintext=slipway:{key}=null" for key in dropped))
    found = previewed(pulumi, tmp_path)
    assert (found.etcd, found.backup.keep, found.ssh.user, found.ssh.port) == (None, 24, None, None)
    assert found.flags.etcd == {"a": None, "b": None}
    assert found == stackfile.read(path)


@pytest.mark.parametrize("how", ["--plaintext", "--secret"])
def test_config_set_works_for_every_key(pulumi, tmp_path, how):
    raw = everything(tmp_path)
    arguments = []
    for path in places(raw):
        value = raw
        for key in path:
            value = value[key]
        if not isinstance(value, dict | list) and (value is not None or path[0] == "flags"):
            key = "".join(f"[{part}]" if isinstance(part, int) else step(part) for part in path)[1:]
            text = "null" if value is None else str(value).lower() if isinstance(value, bool) else value
            arguments += [how, f"slipway:{key}={text}"]
    pulumi("config", "set-all", "--path", *arguments)
    assert previewed(pulumi, tmp_path) == resolve(raw, tmp_path)
    checked = stackfile.inspect(tmp_path / "Pulumi.test.yaml").settings
    assert checked == resolve(raw, tmp_path) if how == "--plaintext" else checked.findings.encrypted
