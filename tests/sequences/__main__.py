"""Applies random edits, kills and host faults to a small cluster, and checks the guarantees after each round."""

import argparse
import itertools
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from .cluster import Cluster
from .sequence import Sequence


def live(options, number, deadline, counts):
    """One cluster's life. Returns a line about its failure, if it had one."""
    folder = Path(tempfile.mkdtemp(prefix=f"slipway-sequence-{options.seed}-{number}-"))

    def tell(text):
        line = f"{time.strftime('%T')} cluster {number}, round {sequence.rounds}: {text}"
        print(line, flush=True)
        with (folder / "actions.log").open("a") as log:
            print(line, file=log)

    stack = Cluster(folder)
    sequence = Sequence(stack, f"{options.seed} {number}", counts, tell)
    counts["clusters"] += 1
    try:
        while sequence.rounds <= options.rounds and time.monotonic() < deadline:
            sequence.round()
    except Exception as error:
        tell(f"FAILED\n{traceback.format_exc()}")
        replay = f"--seed {options.seed} --cluster {number} --rounds {sequence.rounds}"
        summary = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return f"{summary}\n  logs and hosts: {folder}\n  replay: {replay}"
    finally:
        stack.close()
    shutil.rmtree(folder)
    return None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.sequences", description=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--minutes", type=float, default=60, help="no round begins after this (default: 60)")
    parser.add_argument("--rounds", type=int, default=20, help="of each cluster, after its install (default: 20)")
    parser.add_argument("--cluster", type=int, help="replay only this cluster of the seed")
    parser.add_argument("--keep-going", action="store_true", help="after a failure, go on with a new cluster")
    options = parser.parse_args()
    # The hosts' services are detached, and would outlive a process that is simply terminated.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    deadline, counts, failures = time.monotonic() + 60 * options.minutes, Counter(), []
    try:
        for number in itertools.count(1) if options.cluster is None else [options.cluster]:
            if time.monotonic() >= deadline or (failures and not options.keep_going):
                break
            if failure := live(options, number, deadline, counts):
                failures.append(failure)
    finally:
        for name, count in sorted(counts.items()):
            print(f"{count:6} {name}")
        print(f"{len(failures):6} failures", *failures, sep="\n")
    sys.exit(bool(failures))


main()
