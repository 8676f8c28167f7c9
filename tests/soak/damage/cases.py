"""The cases: which of our files are damaged, in which way, on which hosts, and before which command."""

import json
from random import Random
from typing import NamedTuple

STATE = "var/lib/slipway"
# Globs below a host's root.
KINDS = {
    "marker": (f"{STATE}/marker.json",),
    "record": (f"{STATE}/record.json",),
    "keyring": (f"{STATE}/keyring.json",),
    "ledger": (f"{STATE}/owned/*", f"{STATE}/originals/*/*.*"),
    "last-good": (f"{STATE}/ready/*",),
    "definitions": (f"{STATE}/services/*",),
    "certificates": ("etc/kubernetes/pki/**/*.*", "etc/kubernetes/*.conf", "etc/kubernetes/encryption.yaml"),
    "backup-job": (f"{STATE}/backup-job/run",),
}
# The kinds of a group share a run. Slipway could rebuild neither from the other, so neither hides the other's damage.
GROUPS = (
    ("marker", "last-good"),
    ("record", "backup-job"),
    ("keyring", "definitions"),
    ("ledger",),
    ("certificates",),
)
NEWER_FORMAT, UNKNOWN_KEYS = "newer-format", "unknown-keys"
WAYS = {
    **dict.fromkeys(("missing", "empty", "cut", "garbage", "stale"), GROUPS),
    # One refusal would hide another.
    NEWER_FORMAT: (("marker",), ("record",), ("keyring",), ("last-good",)),
    UNKNOWN_KEYS: (("marker", "last-good"), ("record",), ("keyring", "ledger")),
}
# In this order, a cluster has to be started again least often.
COMMANDS = ("up", "remove", "destroy")
STAYING, LEAVING = "m1", "m2"


class Case(NamedTuple):
    command: str
    kinds: tuple[str, ...]
    way: str
    scope: str

    def __str__(self):
        return f"{self.command}/{'+'.join(self.kinds)}/{self.way}/{self.scope}"

    @property
    def hosts(self):
        """One host is the one that is removed, or else the one that has etcd's data."""
        if self.scope == "all":
            return STAYING, LEAVING
        return (LEAVING,) if self.command == "remove" else (STAYING,)

    def apart(self):
        return [self._replace(kinds=(kind,)) for kind in self.kinds]


CASES = [
    Case(command, kinds, way, scope)
    for command in COMMANDS
    for way, groups in WAYS.items()
    for kinds in groups
    for scope in ("one", "all")
]


def sample(seed, each):
    """That many cases of each command."""
    random = Random(seed)
    return [case for command in COMMANDS for case in random.sample([c for c in CASES if c.command == command], each)]


def files_of(root, kind):
    """The content of each, by its path below the root."""
    paths = sorted(path for pattern in KINDS[kind] for path in root.glob(pattern) if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def damaged(kind, way, files, earlier):
    """The new content of each file that the damage changes. None stands for a file that is gone."""
    if way == "stale":
        contents = dict.fromkeys(files) | earlier
    else:
        contents = {path: _damaged(kind, way, path, content) for path, content in files.items()}
    return {path: content for path, content in contents.items() if content != files.get(path)}


def _damaged(kind, way, path, content):
    if way == "missing":
        return None
    if way == "empty":
        return b""
    if way == "cut":
        # What is left of a note then names a folder such as /usr.
        return content[: 4 if kind == "ledger" else len(content) // 2]
    if way == "garbage":
        return Random(path).randbytes(len(content))
    if kind == "ledger":
        return content + b"from a later release\n"
    document = json.loads(content)
    if way == NEWER_FORMAT:
        document["format"] += 1
    else:
        for part in _objects(document):
            part["fromALaterRelease"] = {"any": ["thing"]}
    return json.dumps(document).encode() + b"\n"


def _objects(document):
    """The document and those of its parts that have fixed keys."""
    items = [item for value in document.values() if isinstance(value, list) for item in value]
    parts = [document, document.get("founding"), *document.get("stances", {}).values(), *items]
    return [part for part in parts if isinstance(part, dict)]
