import hashlib
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pulumi_slipway.binaries.sources import Wanted, cache_folder, locate, verified
from pulumi_slipway.binaries.sources import cache as cache_module
from pulumi_slipway.binaries.sources.files import stamp_of
from pulumi_slipway.errors import SlipwayError

from tests.sources.asking import elf, get, in_process, output, refusal
from tests.support.registry import image, save

KUBECTL = elf("amd64", b"kubectl" * 10_000)


@pytest.fixture
def wanted(mirror):
    mirror.add_kubernetes("1.34.3", {"kubectl": KUBECTL})
    return Wanted("kubectl", "1.34.3", "amd64", mirror.url)


def test_the_folder_follows_the_environment(operator, monkeypatch):
    assert cache_folder() == operator / "cache"
    monkeypatch.delenv("SLIPWAY_CACHE_DIR")
    assert cache_folder() == operator / ".cache/slipway"
    monkeypatch.setenv("XDG_CACHE_HOME", "/var/cache")
    assert str(cache_folder()) == "/var/cache/slipway"


def test_a_warm_cache_needs_no_network_no_hashing_and_no_heavy_import(mirror, wanted, monkeypatch):
    get(mirror.url)
    mirror.requests.clear()
    heavy = "print({'httpx', 'rattler', 'ssl', 'tarfile', 'zstandard'} & set(sys.modules))"
    assert output(in_process(mirror.url, then=heavy)) == "set()"
    assert get(mirror.url, version="v1.34.3", how=verified) == KUBECTL
    monkeypatch.delattr(cache_module, "sha256_of")
    assert get(mirror.url) == KUBECTL
    assert not mirror.requests


@pytest.mark.parametrize("damage", ["truncated", "deleted", "index"])
def test_a_damaged_entry_is_fetched_again(mirror, wanted, damage):
    file = locate(wanted, print).file
    if damage == "deleted":
        file.unlink()
    else:
        (file if damage == "truncated" else file.parents[1] / "index.json").write_bytes(KUBECTL[:100])
    assert get(mirror.url) == KUBECTL
    assert mirror.requests["kubectl"] == 2


def test_verified_sees_damage_that_left_no_trace_in_the_stat(mirror, wanted):
    file = locate(wanted, print).file
    file.write_bytes(KUBECTL[::-1])
    note = file.parents[1] / "index.json"
    index = json.loads(note.read_text())
    index["files"]["kubectl"]["stamp"] = stamp_of(file)
    note.write_text(json.dumps(index))
    assert locate(wanted, print).file.read_bytes() != KUBECTL
    assert get(mirror.url, how=verified) == KUBECTL


def test_a_cache_copied_elsewhere_is_still_warm(mirror, wanted, cache, monkeypatch):
    get(mirror.url)
    monkeypatch.setenv("SLIPWAY_CACHE_DIR", str(shutil.copytree(cache, cache.with_name("copy"))))
    assert get(mirror.url) == KUBECTL
    assert mirror.requests["kubectl"] == 1


def test_threads_and_processes_share_one_download(mirror, wanted):
    mirror.faults["kubectl"] = ["stall"]
    process = in_process(mirror.url)
    assert mirror.stalled.wait(60)
    waiting = threading.Barrier(9, timeout=60)
    with ThreadPoolExecutor(8) as pool:
        askers = [pool.submit(locate, wanted, lambda _: waiting.wait()) for _ in range(8)]
        waiting.wait()
        mirror.resume.set()
    assert {asker.result().sha256 for asker in askers} == {output(process)} == {hashlib.sha256(KUBECTL).hexdigest()}
    assert mirror.requests["kubectl"] == 1


def test_those_who_waited_share_a_failure_and_a_later_asker_tries_again(mirror, wanted):
    mirror.faults = {"kubectl.sha256": ["stall"], "kubectl": [404]}
    waiting = threading.Barrier(4, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(locate, wanted, print)]
        assert mirror.stalled.wait(60)
        askers += [pool.submit(locate, wanted, lambda _: waiting.wait()) for _ in range(3)]
        waiting.wait()
        mirror.resume.set()
    assert all(isinstance(asker.exception(), SlipwayError) for asker in askers)
    assert mirror.requests["kubectl"] == 1
    assert get(mirror.url) == KUBECTL


def test_a_killed_download_is_never_used_and_is_cleaned_up(mirror, wanted, cache):
    mirror.faults["kubectl"] = ["stall"]
    with in_process(mirror.url) as process:
        assert mirror.stalled.wait(60)
        process.kill()
    assert list(cache.rglob(".partial-*"))
    assert not list(cache.rglob("kubectl"))
    assert get(mirror.url) == KUBECTL
    assert not list(cache.rglob(".partial-*"))


def test_a_cache_that_cannot_be_written_is_named(mirror, wanted, cache):
    cache.write_text("a file")
    assert f"({cache}; SLIPWAY_CACHE_DIR moves it)" in refusal(mirror.url)


@pytest.mark.parametrize("kind", ["mirror", "tarball", "image"])
def test_memory_does_not_grow_with_the_binary(mirror, operator, kind):
    big = operator / "etcd"
    with big.open("wb") as stream:
        stream.truncate(128 << 20)
    source, name = mirror.url, "kubectl" if kind == "mirror" else "etcd"
    if kind == "image":
        source = save(operator / "big.tar", {"etcd": image({"usr/local/bin/etcd": big}, compression="zstd")})
    else:
        (mirror.add_kubernetes if kind == "mirror" else mirror.add_etcd)("1.34.3", {name: big})
    report = (
        "print(artifact.size, open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); artifact.file.unlink()"
    )
    size, peak_kib = map(int, output(in_process(source, name, then=report)).split())
    assert size == 128 << 20
    assert peak_kib < 80 << 10
