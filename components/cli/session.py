"""A command's work on a stack's hosts, and its talk with the operator."""

import asyncio
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ..core.fleet import Fleet
from ..core.site import Run, Site
from ..core.view import View
from ..errors import Refusal, SlipwayError
from ..lifecycle import ownership
from ..workspace.terminal import say
from .stack import Stack

T = TypeVar("T")


class Terminal:
    """Speaks on standard error, since standard output is for a command's result."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def progress(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            say(text)

    def warn(self, text: str) -> None:
        self.progress(f"warning: {text}")


def work(stack: Stack, command: str, job: Callable[[Site], Awaitable[T]]) -> T:
    """Runs `job` on the stack's cluster. Its connections, and any locks that it took, end with it."""

    async def run() -> T:
        # Requests to etcd and the API servers each wait in a thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
        shared = Run(Fleet(), f"slipway {command} on stack {stack.name}", stack.leads)
        try:
            return await job(Site(stack.settings, stack.identity, shared, Terminal()))
        finally:
            await shared.unlock()
            await shared.fleet.close()

    return asyncio.run(run())


async def installed(stack: Stack, site: Site) -> View:
    """A view of a cluster that exists, or the reason why there is none."""
    view = await site.view()
    if view.stored is None:
        raise Refusal(ownership.findings(view, stack.known) or [not_installed(stack)])
    return view


def not_installed(stack: Stack) -> str:
    return f"The stack {stack.name} has no cluster yet. Install it: {stack.command('pulumi up')}"


async def take_charge(stack: Stack, site: Site, action: str, yes: bool) -> View:
    """How a change to a running cluster begins: it must be this stack's, the operator agrees, and it is locked."""
    await confirm(stack, str(_owned(await installed(stack, site)).endpoint), action, yes)
    await site.lock(await site.view())
    return _owned(await site.view())


def _owned(view: View) -> View:
    if ownership.taken_over(view):
        raise Refusal(
            [f"Cluster {view.cluster} belongs to another stack, so this one may not change it. Use that one."]
        )
    return view


async def confirm(stack: Stack, endpoint: str, action: str, yes: bool) -> None:
    """`action` completes "This will". A selected stack may not be the one in mind, so --yes alone does not count."""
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
    """In a thread that nobody waits for, so that connections stay alive and Ctrl-C works."""
    answer: Future[bytes] = Future()
    answer.set_running_or_notify_cancel()

    def read() -> None:
        try:
            answer.set_result(os.read(0, 1024))
        except OSError:
            answer.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(answer)
