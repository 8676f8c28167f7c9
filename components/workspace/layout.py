"""Where a project keeps its stack files, and what set-up makes in the ignored folder `.slipway`."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..errors import SlipwayError

LOCAL = "local"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def private(self) -> Path:
        return self.root / ".slipway"

    @property
    def state(self) -> Path:
        return self.private / "state"

    @property
    def passphrase(self) -> Path:
        return self.private / "passphrase"

    @property
    def pulumi(self) -> Path:
        return self.private / "pulumi" / "bin" / "pulumi"

    @property
    def pulumi_home(self) -> Path:
        return self.private / "pulumi-home"

    @property
    def kubectl(self) -> Path:
        return self.private / "kubectl" / "bin" / "kubectl"

    @property
    def local_template(self) -> Path:
        return self.root / "stacks" / "local.yaml"

    def stack_file(self, stack: str) -> Path:
        return self.root / "stacks" / f"Pulumi.{short_name(stack)}.yaml"

    def kubeconfig(self, stack: str) -> Path:
        return self.private / f"{short_name(stack)}.kubeconfig"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One set-up at a time. The lock dies with its holder."""
        self.private.mkdir(exist_ok=True)
        with (self.private / "setup.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def short_name(stack: str) -> str:
    """The last part of `organization/project/stack`."""
    return stack.rpartition("/")[2]


def read_yaml(path: Path) -> dict[str, Any]:
    """A file's top-level keys, with every scalar as text. A missing file has none."""
    if not path.exists():
        return {}
    try:
        document = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise SlipwayError(f"{path} is not valid YAML: {error}") from None
    return document if isinstance(document, dict) else {}


def write_private(path: Path, content: bytes) -> None:
    """Replaces a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def say(message: str) -> None:
    """Standard output is kept for `make env`, whose caller evaluates it."""
    print(message, file=sys.stderr)
