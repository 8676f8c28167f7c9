"""Steps that put files on a host and take them away."""

from collections.abc import Collection, Iterable, Mapping

from ..config import HostSettings, Role, Settings
from ..host import files
from ..host.files import File
from .facts import Facts
from .site import Site
from .steps import Step, script

OPERATOR = "files"
# The operator's file is written by the first of its roles that a host has, so that one step owns each path.
_WRITERS: tuple[Role, ...] = ("etcd", "master", "worker", "balancer", "client")


def write(
    host: HostSettings, facts: Facts, wanted: Iterable[File], group: str, causes: Mapping[str, str] | None = None
) -> list[Step]:
    """One step for all the files that are not as wanted, so that a certificate and its key change together."""
    why = {file: cause for file in wanted if (cause := files.differs(file, facts.files) or _unrecorded(file, facts))}
    if not why:
        return []
    text = "\n".join(f"write {file.path} ({(causes or {}).get(file.path, cause)})" for file, cause in why.items())

    async def action(site: Site) -> None:
        await files.write(site.host(host), list(why), facts.files, group)

    return [Step(f"write {group}", host, text, action)]


def _unrecorded(file: File, facts: Facts) -> str | None:
    """Someone else's copy of a client is left as theirs; anything else must be in the ledger to be removed one day."""
    small = isinstance(file.content, bytes)
    return "not in the ledger" if small and file.path not in facts.files.owned else None


def prune(host: HostSettings, facts: Facts, group: str, wanted: Collection[str], keep: bool) -> list[Step]:
    paths = sorted(path for path, owner in facts.files.owned.items() if owner == group and path not in wanted)
    text = "\n".join(f"{'move aside' if keep else 'remove'} {path} (no longer needed)" for path in paths)
    return [script(f"remove {group}", host, text, files.remove(host, paths, facts.files, keep))] if paths else []


def operator_files(settings: Settings, host: HostSettings, writer: Role | None = None) -> list[File]:
    """The `files` that go on this host: all of them, or those that the resource of one role writes."""
    placed = []
    for file in settings.files:
        role = next((role for role in _WRITERS if role in file.roles and role in host.roles), None)
        if role and writer in (None, role):
            owner = "etcd" if role == "etcd" and host.root is None else None
            placed.append(File(file.path, file.data, file.mode, owner))
    return placed
