"""The operator's terminal, which we share with the Pulumi commands that we start."""

import fcntl
import getpass
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from .environment import has_passphrase


def say(message: str) -> None:
    """Prints on standard error. Standard output is for a result, such as that of `make env`, which is evaluated."""
    print(message, file=sys.stderr)


def with_passphrase(stack: str, variables: Mapping[str, str]) -> Mapping[str, str]:
    """Asks once for an operator's own passphrase, which each of our Pulumi commands would otherwise ask for."""
    if has_passphrase(variables) or not sys.stdin.isatty():
        return variables
    return {**variables, "PULUMI_CONFIG_PASSPHRASE": getpass.getpass(f"Passphrase of the stack {stack}: ")}


def ask(question: str) -> bool:
    """Asks on the terminal that standard input is, since both outputs may go to a log."""
    writable = fcntl.fcntl(0, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
    os.write(0 if writable else 2, f"{question} Type yes to go on: ".encode())
    return os.read(0, 1024).strip().lower() in (b"y", b"yes")


def on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


@contextmanager
def leaving_ctrl_c_to_pulumi() -> Iterator[None]:
    """Ignores Ctrl-C in this process. It reaches Pulumi too, which needs time to stop cleanly."""
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
