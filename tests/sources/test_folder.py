import hashlib
import os

import pytest
from pulumi_slipway.binaries.sources import folder as folder_module

from tests.sources.asking import elf, get, refusal


@pytest.fixture
def root(operator):
    (operator / "my binaries").mkdir()
    return operator / "my binaries"


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


@pytest.mark.parametrize(
    "place",
    [
        "kubectl",
        "bin/kubectl",
        "usr/bin/kubectl",
        "1.34.3/kubectl",
        "v1.34.3/x86_64/bin/kubectl",
        "linux-amd64/1.34.3/kubectl",
        "kubernetes/1.34.3/amd64/kubectl",
        "kubernetes/server/bin/kubectl",
        "v1.34.3/kubernetes/server/bin/kubectl",
        "release/v1.34.3/bin/linux/amd64/kubectl",
    ],
)
def test_layouts(root, place):
    put(root / place, b"kubectl")
    assert get(root) == b"kubectl"


def test_etcd_as_upstream_packs_it(root, mirror):
    put(root / "etcd-v3.5.16-linux-amd64/etcd", b"unpacked")
    assert get(root, "etcd", "3.5.16") == b"unpacked"
    archive = mirror.add_etcd("3.6.5", {"etcd": b"packed"})
    assert get(mirror.root, "etcd", "3.6.5") == b"packed"
    mirror.add_etcd("3.6.5", {"etcd": b"packed again"})
    assert "SHA256SUMS says" in refusal(mirror.root, "etcd", "3.6.5")
    archive.with_name("SHA256SUMS").unlink()
    assert get(mirror.root, "etcd", "3.6.5") == b"packed again"
    archive.write_bytes(archive.read_bytes()[:40])
    assert "is damaged" in refusal(mirror.root, "etcd", "3.6.5")


def test_the_most_specific_place_wins(root):
    for place in ("", "1.34.3", "1.34.3/arm64", "1.33.0/arm64"):
        put(root / place / "kubectl", f"in {place}".encode())
    assert get(root, arch="arm64") == b"in 1.34.3/arm64"
    assert get(root) == b"in 1.34.3"
    assert get(root, version=None) == b"in "
    assert get(root, "other", path="/1.33.0/arm64/kubectl") == b"in 1.33.0/arm64"


def test_what_is_there_instead_is_named(root):
    assert "no such folder" in refusal(root / "absent")
    put(root / "v1.33.4/amd64/kubectl", b"old")
    assert f"only of 1.33.4. Put it at {root}/1.34.3/amd64/kubectl" in refusal(root)


@pytest.mark.parametrize(
    ("content", "finding"),
    [(elf("arm64"), "is built for arm64, not amd64"), (b"\xcf\xfa\xed\xfe", "is built for macOS"), (b"", "is empty")],
)
def test_a_file_that_cannot_run_on_the_host_is_passed_over(root, content, finding):
    put(root / "kubectl", content)
    assert f"kubectl {finding}" in refusal(root)
    put(root / "bin/kubectl", elf("amd64"))
    assert get(root) == elf("amd64")


def test_a_digest_is_remembered_until_the_file_changes(root, monkeypatch):
    file = put(root / "kubectl", b"one")
    os.utime(file, (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "SETTLED_SECONDS", -1)
        get(root)
        patch.delattr(folder_module, "sha256_of")
        assert get(root) == b"one"
    before = file.stat().st_ctime_ns
    while file.stat().st_ctime_ns == before:  # until the file system's clock has ticked
        file.write_bytes(b"two")
        os.utime(file, (0, 0))
    assert get(root) == b"two"


@pytest.mark.parametrize("form", ["{}", "{}  kubectl\n", "{} *./bin/kubectl\r\n", "\ufeff{}\r\n"])
def test_a_checksum_beside_it_is_honoured(root, form):
    put(root / "kubectl.sha256", form.format(hashlib.sha256(b"one").hexdigest().upper()).encode())
    put(root / "kubectl", b"one")
    assert get(root) == b"one"
    put(root / "kubectl", b"two")
    assert "kubectl.sha256 says" in refusal(root)
