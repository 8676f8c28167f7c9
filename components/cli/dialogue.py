"""A command's talk with the operator: progress, warnings, and the question before a change."""

import asyncio
import os
import sys
import threading
from concurrent.futures import Future

from ..errors import SlipwayError
from ..workspace.terminal import say
from .stack import Stack


class Terminal:
    """Prints progress and warnings on standard error, since standard output is for a command's result."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def progress(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            say(text)

    def warn(self, text: str) -> None:
        self.progress(f"warning: {text}")


async def confirm(stack: Stack, endpoint: str, action: str, yes: bool) -> None:
    """Asks the operator to confirm a change. `action` completes "This will".

    --yes counts only with --stack, since the selected stack may not be the one in mind.
    """
    say(f"Stack {stack.name}, endpoint {endpoint}: this will {action}.")
    if yes and stack.named:
        return
    print("Type yes to go on: ", end="", file=sys.stderr, flush=True)
    answer = await _answer()
    if not answer:
        raise SlipwayError(f"\nNo answer; nothing was changed. To go on unasked, give {stack.command('--yes')}")
    if answer.lower().split()[:1] not in ([b"y"], [b"yes"]):
        raise SlipwayError("Nothing was changed.")


async def _answer() -> bytes:
    """Reads the operator's answer in a daemon thread, so that connections stay alive and Ctrl-C works."""
    answer: Future[bytes] = Future()
    answer.set_running_or_notify_cancel()

    def read() -> None:
        try:
            answer.set_result(os.read(0, 1024))
        except OSError:
            answer.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(answer)
