"""The peak memory of Slipway's own process while it moves a database of 500 MB.

    python -m tests.bench.snapshot_memory

etcd's restore tool, which runs on the hosts and maps the whole database, is not counted.
"""

import base64
import os
import tempfile
from pathlib import Path

from tests.support.stack import KUBERNETES, OLDER_KUBERNETES, Stack

SIZE = 500_000_000
# It is injected. The provider ends without running exit handlers, so the peak is noted all along.
_WATCH = """
import os, re, threading, time

def note():
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    with open(os.environ["PEAKS"], "a") as file:
        print(peak, file=file)

def watch():
    while True:
        note()
        time.sleep(0.1)

threading.Thread(target=watch, daemon=True).start()
"""


def measure(folder: Path) -> dict[str, float]:
    """In MiB, by name. The host is behind sshd, which costs more than a local one."""
    stack = Stack(Path(folder) / "snapshot-memory", kubernetes=OLDER_KUBERNETES, clients=[])
    file, watch = stack.folder / "backup", stack.folder / "watch.py"
    watch.write_text(_WATCH)

    def peak(name, run, *arguments):
        peaks = stack.folder / f"{name}.peaks"
        run(*arguments, inject=watch, PEAKS=str(peaks))
        return max(map(int, peaks.read_text().split())) / 1024

    try:
        stack.add("m1", ssh=True)
        stack.up()
        _fill(stack)
        found = {"backup": peak("backup", stack.slipway, "backup", file)}
        assert file.stat().st_size >= SIZE
        found["restore"] = peak("restore", stack.slipway, "restore", file, "--yes")
        stack.config["kubernetes"] = KUBERNETES
        found["snapshot before an upgrade"] = peak("upgrade", stack.up)
        [snapshot] = stack.path("m1", "/var/lib/slipway/snapshots").iterdir()
        assert snapshot.stat().st_size >= SIZE
        return found
    finally:
        stack.close()
        file.unlink(missing_ok=True)


def _fill(stack):
    value = base64.b64encode(os.urandom(1_000_000)).decode()
    for number in range(SIZE // 1_000_000):
        stack.etcd("m1", "kv/put", {"key": base64.b64encode(b"filler%d" % number).decode(), "value": value})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, mib in measure(Path(scratch)).items():
            print(f"{name}: {mib:.0f} MiB")
