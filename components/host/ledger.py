"""The ledger: a note on the host for each file that Slipway wrote there. Pure.

A note is named `GROUP.KEY`, where KEY is a digest of the path. Its lines are the path; a large file's stamp and
digest, or `-`; and `holds` with the digests that our file may have. Earlier releases left out the third line.
A path where the host may have had a file of its own has a second copy of its note, beside that original.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from . import places
from .places import STATE, Tenure

NOTES = f"{STATE}/owned"
ORIGINALS = f"{STATE}/originals"
_SHA256 = re.compile(r"\b[0-9a-f]{64}\b")


@lru_cache(maxsize=4096)
def key(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:16]


def note_path(group: str, path: str) -> str:
    return f"{NOTES}/{group}.{key(path)}"


def home(path: str) -> str:
    """The folder with the second copy of a path's note, and with its `original` if it had one."""
    return f"{ORIGINALS}/{key(path)}"


def second_note_path(group: str, path: str) -> str:
    return f"{home(path)}/{group}.{key(path)}"


@dataclass(frozen=True)
class Note:
    file: str
    group: str
    path: str
    digests: frozenset[str]
    # False if the note's content was damaged, and its path was recovered by matching its name to a path in the survey.
    whole: bool
    # True if the note has the third line, so the release that wrote it also kept the original.
    current: bool


def _read(file: str, content: bytes | None, paths_by_key: Mapping[str, str]) -> Note | None:
    group, _, named = file.rpartition("/")[2].partition(".")
    first, *rest = (content or b"").decode(errors="replace").split("\n")
    whole = key(first) == named
    path, rest = (first, rest[:2]) if whole else (paths_by_key.get(named, ""), [])
    if content is None or places.tenure(group, path) is None:
        return None
    current = len(rest) == 2 and rest[1].startswith("holds")
    return Note(file, group, path, frozenset(_SHA256.findall(" ".join(rest))), whole, current)


class Ledger:
    def __init__(self, contents: Mapping[str, bytes | None], seen: Collection[str]) -> None:
        """`contents` holds each note's content by file name; `seen` is every path that the survey found."""
        by_key = {key(path): path for path in seen}
        self._files = list(contents)
        self._notes: dict[str, list[Note]] = {}
        for file, content in sorted(contents.items()):
            if note := _read(file, content, by_key):
                self._notes.setdefault(note.path, []).append(note)

    def notes(self, path: str) -> list[Note]:
        return self._notes.get(path, [])

    @cached_property
    def groups(self) -> Mapping[str, str]:
        return {path: notes[-1].group for path, notes in self._notes.items()}

    def digests(self, path: str) -> frozenset[str]:
        """The digests that our file at this path may have. Empty if they are unknown."""
        return frozenset(digest for note in self.notes(path) for digest in note.digests)

    def vouches_for(self, group: str, path: str, digest: str | None) -> bool:
        """Whether the path's notes are whole, of this group alone, and not about some earlier content."""
        notes = self.notes(path)
        files = {note.file for note in notes}
        wanted = {note_path(group, path)}
        if places.tenure(group, path) is Tenure.SHARED and any(note.current for note in notes):
            wanted.add(second_note_path(group, path))
        return files == wanted and all(note.whole and (digest in note.digests or not note.digests) for note in notes)

    @cached_property
    def unusable(self) -> list[str]:
        """Notes that name no path that we could have written: damaged past mending, or from a newer release."""
        usable = {note.file for notes in self._notes.values() for note in notes}
        return sorted(file for file in self._files if file not in usable)


def holds_line(digests: Iterable[str]) -> str:
    return " ".join(["holds", *sorted(set(digests))])


def noted_stamps(contents: Iterable[bytes]) -> dict[str, str]:
    """The digests of large files, by the stamp that each had when it was written."""
    rows = (content.decode(errors="replace").split("\n")[1:2] for content in contents)
    pairs = (row[0].partition(" ")[::2] for row in rows if row)
    return {stamp: digest for stamp, digest in pairs if _SHA256.fullmatch(digest)}
