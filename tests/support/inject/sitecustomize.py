"""Runs a test's script inside the provider and the `slipway` command, so that the product needs no hooks."""

import os
import runpy
import sys

# Pulumi asks pip which packages bring plugins. None that these runs use does, and it is a quarter of a short run.
if sys.orig_argv[1:4] == ["-m", "pip", "list"] and "SOAK_PORT" in os.environ:
    print("[]", flush=True)
    os._exit(0)
if any(argument.endswith(("/pulumi-resource-slipway", "/slipway")) for argument in sys.orig_argv[:2]):
    runpy.run_path(os.environ["TEST_INJECT"])
