"""Files on a host: whether one is as wanted, and the atomic ways to write and remove it.

A file is written beside its place, checked, synced and renamed over the old one. So its path is
never missing or half written, and neither a running binary nor a hard link to the old file changes.
The ledger notes each path before it is written, which tells our files from anyone else's.
"""

import hashlib
import secrets
import shlex
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import starmap
from pathlib import Path, PurePosixPath

from ..config import HostSettings
from .host import Host, lines, quoted, rooted
from .survey import DIGEST, LEDGER, STAMP, STATE, TEMPORARY, Listing

ASIDE = f"{STATE}/aside"
# The first line of the files that we compose. A change to it restarts every service.
NOTICE = "# Written by Slipway; `pulumi up` undoes edits."


@dataclass(frozen=True)
class Stream:
    """Content too large to hold: a file of this machine.

    `check` is a script that vets the copy, given its path as `$1`. `progress` hears of the bytes sent.
    """

    source: Path
    sha256: str
    size: int
    check: str = ""
    progress: Callable[[int], None] = lambda _: None


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class File:
    path: str
    content: bytes | Stream | Link = field(repr=False)
    mode: int = 0o600
    owner: str | None = None

    @property
    def sha256(self) -> str | None:
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        return self.content.sha256 if isinstance(self.content, Stream) else None


def differs(file: File, found: Listing) -> str | None:
    """Why the file has to be written, if it has."""
    entry = found.entries.get(file.path)
    if entry is None:
        return "missing"
    if isinstance(file.content, Link):
        return None if entry.target == file.content.target else f"not a link to {file.content.target}"
    if entry.kind != "file":
        return "not a plain file"
    if entry.sha256 != file.sha256:
        return "other content"
    if entry.mode != file.mode:
        return f"mode {entry.mode:04o}, not {file.mode:04o}"
    if file.owner and entry.owner != file.owner:
        return f"owned by {entry.owner}, not {file.owner}"
    return None


def temporary(folder: str) -> str:
    return f"{folder}/{TEMPORARY}.{secrets.token_hex(6)}"


def new_aside() -> str:
    return f"{ASIDE}/{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


def parent(path: str) -> str:
    return str(PurePosixPath(path).parent)


def make_folders(host: HostSettings, folders: Iterable[str]) -> str:
    """Folders that exist keep their mode. Slipway's own is closed to other users; the rest are open."""
    public = quoted(host, parent(STATE), *sorted(folder for folder in set(folders) if not folder.startswith(STATE)))
    private = quoted(host, STATE, *sorted(folder for folder in set(folders) if folder.startswith(STATE)))
    return f"(umask 022; mkdir -p -- {public}); mkdir -p -- {private}"


def removed_on_exit(host: HostSettings, paths: Iterable[str]) -> str:
    return f"trap {shlex.quote('rm -rf -- ' + quoted(host, *paths))} EXIT; trap 'exit 1' HUP PIPE TERM"


async def write(host: Host, files: Sequence[File], found: Listing, group: str | None, then: str = "") -> None:
    """Stages all the files, and only then renames them. Without a group they stay out of the ledger."""
    at = host.settings
    staged = {file.path: temporary(parent(file.path)) for file in files}
    notes = temporary(LEDGER)
    folders = sorted({parent(path) for path in staged})
    foreign = [file for file in files if group and file.path in found.entries and file.path not in found.owned]
    # A rename can't replace a folder.
    in_the_way = [path for path in staged if path in found.entries and found.entries[path].kind == "folder"]
    # The kernel copies a binary several times faster than a pipe passes it.
    direct = await host.reads_our_files()
    script = lines(
        removed_on_exit(at, [*staged.values(), notes]),
        make_folders(at, [*folders, notes if group else LEDGER]),
        (_stage(at, file, staged[file.path], direct) for file in files),
        _permit(at, files, staged),
        # The disk and the processor work at once.
        f"{_sync(at, (staged[f.path] for f in files if not isinstance(f.content, Link))) or ':'} & syncing=$!",
        _verify(at, files, staged),
        "wait $syncing",
        move_aside(at, in_the_way),
        _copy_aside(at, [file.path for file in foreign if found.entries[file.path].sha256 != file.sha256]),
        _note(at, group, {path: None for path in staged if found.owned.get(path) != group}, notes),
        _sync(at, [*(_note_path(group, path) for path in staged if group), LEDGER]),
        (f"mv -fT -- {quoted(at, source, path)}" for path, source in staged.items()),
        _sync(at, folders),
        relabel(at, [*folders, *staged]),
        _note(at, group, {file.path: file.sha256 for file in files if isinstance(file.content, Stream)}, notes),
        then,
    )
    await host.run(script, _payload(files, direct), seconds=3600)


def relabel(host: HostSettings, paths: Sequence[str], recursive: bool = False) -> str:
    """Gives files the SELinux labels of their places."""
    command = f"restorecon {'-RF' if recursive else '-F'} -- {quoted(host, *paths)}"
    return f"if selinuxenabled 2>/dev/null; then {command}; fi" if host.root is None else ""


def remove(host: HostSettings, paths: Sequence[str], found: Listing, keep: bool) -> str:
    """A script that takes files away, to the aside folder if `keep`, and then forgets them."""
    if not paths:
        return ""
    notes = [_note_path(found.owned[path], path) for path in paths if path in found.owned]
    return lines(
        move_aside(host, paths) if keep else f"rm -rf -- {quoted(host, *paths)}",
        f"rm -f -- {quoted(host, *notes)}",
    )


def move_aside(host: HostSettings, paths: Sequence[str]) -> str:
    return lines(_copy_aside(host, paths), f"rm -rf -- {quoted(host, *paths)}") if paths else ""


def _copy_aside(host: HostSettings, paths: Sequence[str]) -> str:
    """The aside folder may be on another disk, so the copy is synced before the original may go."""
    aside = new_aside()
    return lines(
        f"if [ -e {quoted(host, path)} -o -L {quoted(host, path)} ]; then "
        f"mkdir -p -- {quoted(host, parent(aside + path))}; cp -aT -- {quoted(host, path, aside + path)}; "
        f"[ -L {quoted(host, path)} ] || sync -- {quoted(host, aside + path, parent(aside + path))}; fi"
        for path in paths
    )


def _stage(host: HostSettings, file: File, path: str, direct: bool) -> str:
    word = quoted(host, path)
    if isinstance(file.content, Link):
        return f"ln -s -- {shlex.quote(file.content.target)} {word}"
    if direct and isinstance(file.content, Stream):
        return f"cp -- {shlex.quote(str(file.content.source.absolute()))} {word}"
    size = len(file.content) if isinstance(file.content, bytes) else file.content.size
    return f"dd bs=1M count={size} iflag=fullblock,count_bytes status=none of={word}"


def _permit(host: HostSettings, files: Sequence[File], staged: dict[str, str]) -> str:
    """One process for all the files that are alike."""
    alike: dict[tuple[str | None, int], list[str]] = {}
    for file in files:
        if not isinstance(file.content, Link):
            alike.setdefault((file.owner, file.mode), []).append(staged[file.path])
    return lines(
        (f"chown {shlex.quote(owner)}: {quoted(host, *paths)}" for (owner, _), paths in alike.items() if owner),
        (f"chmod {mode:o} {quoted(host, *paths)}" for (_, mode), paths in alike.items()),
    )


def _verify(host: HostSettings, files: Sequence[File], staged: dict[str, str]) -> str:
    damaged = "{ echo 'a file did not arrive whole' >&2; exit 1; }"
    sums = [f"{file.sha256}  {rooted(host, staged[file.path])}" for file in files if isinstance(file.content, bytes)]
    streams = ((file.content, quoted(host, staged[file.path])) for file in files if isinstance(file.content, Stream))
    return lines(
        f"printf '%s\\n' {shlex.join(sums)} | sha256sum --check --status || {damaged}" if sums else "",
        (
            f'set -- {path}; case $({DIGEST} <"$1") in {stream.sha256}*) ;; *) {damaged};; esac\n{stream.check}'
            for stream, path in streams
        ),
    )


def _sync(host: HostSettings, paths: Iterable[str]) -> str:
    words = quoted(host, *paths)
    return f"sync -- {words}" if words else ""


def _note_path(group: str, path: str) -> str:
    return f"{LEDGER}/{group}.{hashlib.sha256(path.encode()).hexdigest()[:16]}"


def _note(host: HostSettings, group: str | None, digests: Mapping[str, str | None], staging: str) -> str:
    """One process renames all the notes, from a folder in which they have their final names."""
    if not group or not digests:
        return ""

    def note(path: str, sha256: str | None) -> str:
        digest = f""" "$(stat -c {STAMP} -- {quoted(host, path)}) {sha256}" """ if sha256 else " "
        staged = staging + _note_path(group, path).removeprefix(LEDGER)
        return f"printf '%s\\n' {shlex.quote(path)}{digest}>{quoted(host, staged)}"

    return lines(starmap(note, digests.items()), f"mv -ft {quoted(host, LEDGER)} -- {quoted(host, staging)}/*")


async def _payload(files: Sequence[File], direct: bool) -> AsyncIterator[bytes]:
    for file in files:
        if isinstance(file.content, bytes):
            yield file.content
        elif isinstance(file.content, Stream) and not direct:
            with file.content.source.open("rb") as source:
                while chunk := source.read(1 << 19):
                    file.content.progress(source.tell())
                    yield chunk
