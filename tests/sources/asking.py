"""Short ways to ask a source for a binary."""

import hashlib
import subprocess
import sys

import pytest
from pulumi_slipway.binaries.sources import Wanted, locate
from pulumi_slipway.errors import SlipwayError


def elf(arch: str, body: bytes = b"") -> bytes:
    return b"\x7fELF\x02\x01".ljust(18, b"\0") + {"amd64": b"\x3e\0", "arm64": b"\xb7\0"}[arch] + body


def get(source, name="kubectl", version="1.34.3", arch="amd64", path=None, how=locate) -> bytes:
    artifact = how(Wanted(name, version, arch, str(source), path), lambda _: None)
    content = artifact.file.read_bytes()
    assert (artifact.sha256, artifact.size) == (hashlib.sha256(content).hexdigest(), len(content))
    return content


def refusal(*arguments, **keywords) -> str:
    with pytest.raises(SlipwayError) as caught:
        get(*arguments, **keywords)
    return str(caught.value)


def in_process(source, name="kubectl", version="1.34.3", then="print(artifact.sha256)") -> subprocess.Popen:
    code = (
        "import sys; from pulumi_slipway.binaries.sources import Wanted, locate\n"
        f"artifact = locate(Wanted({name!r}, {version!r}, 'amd64', {str(source)!r}), lambda _: None)\n{then}"
    )
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


def output(process: subprocess.Popen) -> str:
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return printed.strip()
