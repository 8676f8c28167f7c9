"""Runs a test's script inside the provider and the `slipway` command, so that the product needs no hooks."""

import os
import sys

if "TEST_INJECT" in os.environ and any(a.endswith(("/pulumi-resource-slipway", "/slipway")) for a in sys.orig_argv[:2]):
    import runpy

    runpy.run_path(os.environ["TEST_INJECT"])

# Each run asks pip which packages bring plugins, which is a quarter of a short run. A stack asks once.
if sys.orig_argv[1:4] == ["-m", "pip", "list"] and (path := os.environ.pop("TEST_PIP_LIST", None)):
    from pathlib import Path

    if not Path(path).exists():
        import subprocess

        scratch = Path(f"{path}.{os.getpid()}")
        scratch.write_bytes(subprocess.check_output([sys.executable, *sys.orig_argv[1:]]))
        scratch.rename(path)
    print(Path(path).read_text(), flush=True)
    os._exit(0)
