import platform
import subprocess

import pytest
from pulumi_slipway.binaries.sources import Wanted, verified
from pulumi_slipway.binaries.sources.conda import install

from tests.sources.asking import refusal

pytestmark = pytest.mark.servers


def test_a_real_binary_runs():
    """Uses the machine's cache, which the end-to-end tests need warm anyway."""
    arch = "amd64" if platform.machine() == "x86_64" else "arm64"
    kubectl = verified(Wanted("kubectl", "1.34.3", arch, "conda-forge"), print).file
    assert "v1.34.3" in subprocess.check_output([kubectl, "version", "--client"], text=True)


def test_a_missing_version_names_its_neighbours():
    message = refusal("conda-forge", "etcd", "3.4.99")
    assert "Can't get etcd 3.4.99 for amd64 from conda-forge" in message
    assert "3.4.15, 3.4.16" in message


def test_install_is_idempotent_and_mends(tmp_path):
    program = tmp_path / "bin/patchelf"
    install(["patchelf"], tmp_path)
    first = program.stat()
    install(["patchelf"], tmp_path)
    assert program.stat().st_ino == first.st_ino
    program.unlink()
    install(["patchelf"], tmp_path)
    assert (program.stat().st_size, program.stat().st_mode & 0o100) == (first.st_size, 0o100)
