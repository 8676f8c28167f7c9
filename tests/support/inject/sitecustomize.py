"""Runs a test's script inside the provider and the `slipway` command, so that the product needs no hooks."""

import os
import runpy
import sys

if any(argument.endswith(("/pulumi-resource-slipway", "/slipway")) for argument in sys.orig_argv[:2]):
    runpy.run_path(os.environ["TEST_INJECT"])
