"""The last configuration with which a service became ready, as its host keeps it for a rollback."""

import base64
from collections.abc import Iterable
from typing import Self

from ..config import Version
from ..host.files import File
from . import layout
from .facts import Facts
from .stored import Document, Part


class KeptFile(Part):
    path: str
    base64: str
    mode: int
    owner: str | None = None


class Ready(Document):
    version: str
    files: tuple[KeptFile, ...]

    @classmethod
    def of(cls, version: str, files: Iterable[File]) -> Self:
        kept = (
            KeptFile(path=file.path, base64=base64.b64encode(file.content).decode(), mode=file.mode, owner=file.owner)
            for file in files
            if isinstance(file.content, bytes)
        )
        return cls(version=version, files=tuple(kept))

    @classmethod
    def on_host(cls, facts: Facts, name: str) -> Self | None:
        return cls.load(facts.files.content(ready_path(name)))

    def unpacked(self) -> list[File]:
        return [File(file.path, base64.b64decode(file.base64), file.mode, file.owner) for file in self.files]


def ready_path(name: str) -> str:
    return f"{layout.READY}/{name}.json"


def running_version(facts: Facts, name: str) -> Version | None:
    """What runs or, if nothing does, what last was ready."""
    ready = Ready.on_host(facts, name)
    text = facts.service(name).version or (ready and ready.version)
    return Version.parse(text) if text else None
