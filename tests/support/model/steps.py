"""Ways to read a plan."""

import asyncio

from pulumi_slipway.core.steps import describe as lines

__all__ = ["flat", "kinds", "lines", "scripts", "turns"]


def flat(steps):
    """The steps, with those that run side by side listed host after host."""
    return [one for step in steps for one in (flat(step.parts) if step.parts else [step])]


def kinds(steps):
    return [step.kind for step in flat(steps)]


def turns(steps):
    """The kinds of the steps that wait for a turn. A step after the first such one waits too."""
    first = next((index for index, step in enumerate(steps) if step.turn), len(steps))
    return kinds(steps[first:])


def scripts(steps):
    """What these steps would have their hosts run."""
    sent = []

    class Recorder:
        def host(self, _):
            return self

        async def run(self, script, seconds):
            sent.append(script)
            return b""

    for step in steps:
        asyncio.run(step.action(Recorder()))
    return sent
