"""The benchmark: ratios of medians, ours against a baseline, interleaved in one run."""

import argparse
import sys

from .measuring import processor_ticks
from .rows import ROWS

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("rows", nargs="*", help=f"some of: {' '.join(ROWS)}")
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
if unknown := set(options.rows) - ROWS.keys():
    parser.error(f"no such row: {' '.join(unknown)}")
print("| work | medians | figure | must | aim | |\n|---|---|---|---|---|---|", flush=True)
missed, before = False, processor_ticks()
for name in options.rows or ROWS:
    for line in ROWS[name](options.repeats):
        print(line, flush=True)
        missed |= "MISSED" in line
worked, stolen = (now - then for now, then in zip(processor_ticks(), before, strict=True))
print(f"\nA hypervisor withheld {stolen / (worked + stolen):.0%} of the processor time that was asked for.")
sys.exit(missed)
