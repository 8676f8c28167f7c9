"""One look at a host's files."""

import asyncio
import os
import shutil

import pytest
from pulumi_slipway.config import HostSettings
from pulumi_slipway.host.host import CommandFailed, Host
from pulumi_slipway.host.local import LocalTransport
from pulumi_slipway.host.survey import Query, survey

CONTENTS = {"/a": b"no last newline", "/empty": b"", "/b c\n": b"\0next=\0_=\0\n==> /a <==\n", "/z": b"last\n"}


def look(root):
    for path, content in CONTENTS.items():
        (root / path[1:]).write_bytes(content)
    host = HostSettings(name="m1", address="127.0.0.1", roles=("master",), connection="local", root=str(root))
    found = asyncio.run(survey(Host(host, LocalTransport()), Query(read=(*CONTENTS, "/absent", "/a"))))
    return {path: entry.content for path, entry in found.entries.items()}


def before_reading(root, monkeypatch, commands):
    """Runs when the files have been listed, and are about to be read."""
    (root / "env").write_text(f'#!/bin/sh\n{commands}\nexec {shutil.which("env")} "$@"\n')
    (root / "env").chmod(0o755)
    monkeypatch.setenv("PATH", str(root), prepend=os.pathsep)


def test_files_are_read_byte_for_byte(tmp_path):
    assert look(tmp_path) == CONTENTS


def test_a_file_that_vanishes_is_not_taken_for_an_empty_one(tmp_path, monkeypatch):
    before_reading(tmp_path, monkeypatch, f"rm {tmp_path}/a")
    assert look(tmp_path) == CONTENTS | {"/a": None}


def test_a_file_that_cant_be_read_fails_the_look(tmp_path, monkeypatch):
    before_reading(tmp_path, monkeypatch, f"rm {tmp_path}/z; mkdir {tmp_path}/z")
    with pytest.raises(CommandFailed, match="/z"):
        look(tmp_path)
