"""A pytest plugin that keeps what a released Slipway writes, as data for `test_stored.py`.

SINCE=COMMIT .venv/bin/pytest -p tests.formats.capture --basetemp=/tmp/example tests/compat/test_earlier.py

The files hold the keys of a cluster that the test then destroys, and paths under the `--basetemp`.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

KEPT = ("marker.json", "record.json", "keyring.json", "owned/*", "ready/*")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    folder, earlier = Path(__file__).with_name(os.environ["SINCE"]), item.funcargs["earlier"]
    if folder.exists():
        return
    state = earlier.stack.path("m1", "/var/lib/slipway")
    for source in (path for pattern in KEPT for path in state.glob(pattern)):
        target = folder / source.relative_to(state)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    deployment = json.loads(earlier.stack.read("pulumi", "stack", "export", "--show-secrets"))["deployment"]
    [keyring] = (resource for resource in deployment["resources"] if resource["type"].endswith(":Keyring"))
    (folder / "state-keys.json").write_text(json.loads(keyring["outputs"]["keys"]["plaintext"]))
    for name, backup in (("backup-header", earlier.backup), ("scheduled-backup-header", earlier.scheduled)):
        with backup.open("rb") as file:
            (folder / name).write_bytes(b"".join(file.readline() for _ in range(3)))
