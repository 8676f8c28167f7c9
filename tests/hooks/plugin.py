"""The command plugin for a test's stack: the real one if COMMAND_PLUGIN is its path, else a stand-in."""

import os
import shlex
import sys
from pathlib import Path

from pulumi_slipway.hooks import PLUGIN_VERSION


def install(stack):
    path = Path(stack.variables["PULUMI_HOME"], f"plugins/resource-command-v{PLUGIN_VERSION}/pulumi-resource-command")
    path.parent.mkdir(parents=True)
    real = os.environ.get("COMMAND_PLUGIN")
    command = [real] if real else [sys.executable, str(Path(__file__).with_name("stand_in.py"))]
    path.write_text(f'#!/bin/sh\nGRPC_ENABLE_FORK_SUPPORT=0 exec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
