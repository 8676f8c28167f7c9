"""Injected into a run. It stops after the first step of the kind $STOP_AFTER: by SIGKILL, or by hanging.

With $STOP_HOST, other hosts never get as far as moving their data aside.
"""

import asyncio
import os
import signal
from pathlib import Path

from pulumi_slipway.core.steps import Step

perform = Step.perform


async def watched(step, site):
    if step.kind == "move data aside" and os.environ.get("STOP_HOST", step.host.name) != step.host.name:
        await asyncio.Event().wait()
    await perform(step, site)
    if step.kind == os.environ["STOP_AFTER"]:
        if sign := os.environ.get("STOP_SIGN"):
            Path(sign).touch()
            await asyncio.Event().wait()
        os.kill(os.getpid(), signal.SIGKILL)


Step.perform = watched
