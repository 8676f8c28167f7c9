"""The part `damage` of the matrix. It goes on after a fault, and a later run skips the cases that have passed."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from tests.support.stack import Stack

from .cases import CASES
from .cluster import Cluster
from .judge import judge


def run_damage(file, only, tell):
    """Returns how each case that has passed ended, and the cases that failed. `only` is a regular expression."""
    passed, failed = json.loads(file.read_text()) if file.exists() else {}, []
    cases = [case for case in CASES if str(case) not in passed and re.search(only, str(case))]
    if not cases:
        return passed, failed
    folder = Path(tempfile.mkdtemp(prefix="slipway-soak-damage-"))
    tell(f"damage: {len(cases)} cases, on a new cluster in {folder}")
    stack = Stack(folder)
    try:
        cluster = Cluster(stack)
        for case in cases:
            outcome, faults = judge(cluster, case)
            tell("\n    ".join([f"damage: {case}: {'FAILED' if faults else outcome}", *faults]))
            if faults:
                failed.append(case)
            else:
                passed[str(case)] = outcome
                file.write_text(json.dumps(passed, indent=1))
    finally:
        stack.close()
        shutil.rmtree(folder / "copy", ignore_errors=True)
    if not failed:
        shutil.rmtree(folder)
    return passed, failed
