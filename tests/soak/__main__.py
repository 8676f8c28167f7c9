"""The whole interruption matrix. It goes on where it was left, unless given --restart."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from tests.support.stack import CHECKOUT

from .chain import chain
from .choosers import AtRandom, Everywhere
from .damage.cases import CASES
from .damage.part import run_damage
from .scenarios import PARTS

RANDOM_STOPS = 5
DAMAGE, WORKERS = "damage", "workers"


def tell(text):
    print(time.strftime("%T"), text, flush=True)


def go_through(stack, part, progress, random):
    """One round. A point counts only once the chain that it was in has passed its checks."""
    at_random = all(progress.get(scenario.name, {}).get("done") for scenario in part.cycle)
    for scenario in part.cycle:
        state = progress.setdefault(scenario.name, {"covered": {}, "seen": [], "random": 0})
        if at_random:
            chooser = AtRandom(stack, random, RANDOM_STOPS, scenario.ways)
            stops = chain(stack, scenario, chooser, tell, second_thoughts=random)
            state["random"] = len(stops)
            continue
        seen = set(state["seen"])
        stops = chain(stack, scenario, Everywhere(stack, random, state["covered"], seen, scenario.ways), tell)
        # What an undisturbed run does not come by was planned only to recover from some stop.
        state |= {"seen": sorted(seen), "done": not stops or seen <= state["covered"].keys()}
    progress["passed"] = at_random


def run_part(name, file, seed):
    part, progress = PARTS[name], json.loads(file.read_text()) if file.exists() else {"rounds": 0}
    while not progress.get("passed"):
        folder = Path(tempfile.mkdtemp(prefix=f"slipway-soak-{name}-"))
        tell(f"{name}: a new cluster in {folder}")
        stack = part.stack(folder)
        try:
            while not progress.get("passed"):
                go_through(stack, part, progress, Random(f"{seed} {name} {progress['rounds']}"))
                progress["rounds"] += 1
                file.write_text(json.dumps(progress, indent=1))
                if part.one_way:
                    break
        finally:
            stack.close()
        shutil.rmtree(folder)
    return {scenario.name: progress[scenario.name] for scenario in part.cycle}


def run_workers(file):
    """Kubelets need guests, and guests a network namespace, so this part is a process of its own."""
    if not file.exists():
        tests = [sys.executable, "-m", "pytest", "-rP", "tests/vm/test_workers_interrupted.py"]
        if subprocess.run([sys.executable, "-m", "tests.vm.bed", *tests], cwd=CHECKOUT).returncode:
            sys.exit(f"{WORKERS}: failed")
        file.write_text(json.dumps({"passed": True}))
    print(f"{WORKERS:24} passed")


def report_damage(passed, failed):
    refused = sum("refused" in outcome for outcome in passed.values())
    print(f"{DAMAGE:24} passed: {len(passed)} of {len(CASES)} cases, {refused} of them by a refusal")
    if failed:
        sys.exit(f"{DAMAGE}: failed: {' '.join(map(str, failed))}")


def main():
    parts = [*PARTS, DAMAGE, WORKERS]
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {' '.join(parts)}")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases of damage to run, as in up/record.*/all")
    parser.add_argument("--restart", action="store_true", help="forget what has passed")
    parser.add_argument("--progress", type=Path, default=CHECKOUT / ".slipway" / "soak", help="where it is kept")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {' '.join(unknown)}")
    options.progress.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in options.parts or parts:
        file = options.progress / f"{name}.json"
        if options.restart:
            file.unlink(missing_ok=True)
        if name == WORKERS:
            run_workers(file)
        elif name == DAMAGE:
            report_damage(*run_damage(file, options.only, tell))
        else:
            results |= run_part(name, file, options.seed)
    for name, state in results.items():
        print(f"{name:24} passed: {len(state['covered']):3} points, {state['random']} more stops")
    if results:
        print(dict(Counter(way for state in results.values() for way in state["covered"].values())))


main()
