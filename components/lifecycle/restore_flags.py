"""Keeps a restore from applying a flag that `pulumi up` would refuse, and from stopping for one."""

import re
from collections.abc import Iterable
from dataclasses import replace

from pydantic.alias_generators import to_snake

from ..backup.format import Backup
from ..config import Flags, Settings
from ..core.site import Site
from . import flag_changes, named_files, pinned_flags

_FLAG = re.compile(r"slipway:flags\.(\w+)\.([\w.-]+)")
# A restore may take an upgrade back, and the emulated version with it.
_FREE = ("emulated-version",)


async def fitted(site: Site, backup: Backup, applied: Settings | None) -> Site:
    """Returns the site with flags that a restore can run with.

    A harmful edit of a flag is taken back, and a flag whose file a host lacks is left out.
    """
    if applied and applied.flags != site.settings.flags:
        view = await site.view()
        named = await named_files.look(site, view)
        objections = [
            *named.findings,
            *flag_changes.findings(view, named.contents),
            *pinned_flags.tokens(view),
            *await pinned_flags.restore_findings(view, backup),
        ]
        site = _with_flags_of(applied.flags, site, objections, "it goes back to what was last applied")
    absent = (await named_files.look(site, await site.view())).findings
    return _with_flags_of(Flags(), site, absent, "it is left out, until pulumi up")


def _with_flags_of(other: Flags, site: Site, findings: Iterable[str], outcome: str) -> Site:
    """Returns the site with each flag that a finding names set to its value in `other`."""
    programs = {program: dict(flags) for program, flags in site.settings.flags}
    for finding in findings:
        if (found := _FLAG.search(finding)) is None or found[2] in _FREE:
            continue
        program, flag = to_snake(found[1]), found[2]
        changed = {name: values for name, values in programs[program].items() if name != flag}
        changed |= {name: values for name, values in getattr(other, program).items() if name == flag}
        if changed != programs[program]:
            programs[program] = changed
            site.voice.warn(f"{finding}\n  This command can do without: {outcome}.")
    return replace(site, settings=site.settings.model_copy(update={"flags": Flags.model_validate(programs)}))
