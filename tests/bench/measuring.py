"""Clocks, stacks that clean up after themselves, and the table."""

import mmap
import os
import re
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from tests.support.stack import Stack

# More than three masters and their binaries take.
_MEMORY = 3 << 30


class Samples(defaultdict):
    def __init__(self):
        super().__init__(list)

    @contextmanager
    def timing(self, name):
        began = time.monotonic()
        yield
        self[name].append(time.monotonic() - began)

    def ratio(self, title, ours, baseline, must, aim):
        a, b = median(self[ours]), median(self[baseline])
        spread = f"{min(self[ours]):.1f} to {max(self[ours]):.1f}"
        return row(title, f"{a:.2f} s ({spread}) against {b:.2f} s", a / b, must, aim)


def row(title, detail, figure, must=None, aim=None):
    verdict = "" if must is None else "aim met" if figure <= aim else "met" if figure <= must else "MISSED"
    return f"| {title} | {detail} | {figure:.2f} | {must or ''} | {aim or ''} | {verdict} |"


@contextmanager
def stack_of(*masters, **config):
    stack = Stack(tempfile.mkdtemp(prefix="slipway-bench-"), *masters, controllers=None, **config)
    # An operator's run has no such shortcut.
    del stack.variables["PYTHONPATH"]
    try:
        yield stack
    finally:
        stack.close()
        shutil.rmtree(stack.folder)


@contextmanager
def empty_program():
    with stack_of() as stack:
        (stack.folder / "__main__.py").write_text("import pulumi\n")
        stack.up()
        yield stack


def processor_ticks():
    """Those in which this machine worked, and those in which it would have, had its hypervisor let it."""
    user, nice, system, _, _, hard, soft, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return user + nice + system + hard + soft, stolen


def settle():
    """Both sides begin alike: on a machine at rest, whose free memory is really there.

    A virtual machine may hand back to its hypervisor what has been free for a while, and is then several times slower
    to take it. That would favour whichever side runs just after the other's processes were ended.
    """
    os.sync()
    time.sleep(5)
    if not os.environ.get("BENCH_COLD_MEMORY"):
        size = min(_MEMORY, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE // 2)
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def timed(samples, name, stack, verb="up", *arguments):
    """Only the command is timed, not the writing of its stack file."""
    process = stack.start(*stack.command(verb, *arguments))
    with samples.timing(name):
        process.wait()
    assert process.returncode == 0, stack.finish(process)


@contextmanager
def provider_peaks(stack):
    """A list that is given the provider's peak resident memory, in MiB, as it grows."""
    peaks, ended = [], threading.Event()

    def sample():
        while not ended.wait(0.2):
            for pid in stack.strays():
                with suppress(OSError, TypeError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    peaks.extend([int(re.search(r"pulumi-resource.*VmHWM:\s*(\d+)", status, re.S)[1]) / 1024])

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield peaks
    finally:
        ended.set()
        thread.join()
