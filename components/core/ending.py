"""The last line of a run that fails, which says truly whether anything was changed."""

from collections.abc import Sequence

from ..errors import NOTHING_CHANGED, SlipwayError

_NAMED = 6


def truthful(error: SlipwayError, begun: Sequence[str | None], hooks: str | None = None) -> SlipwayError:
    """Rewords a refusal that came in the middle of a run. `begun` has the host of each step that the run began.

    `hooks` names the operator's scripts that may have run before it.
    """
    lines = str(error).splitlines()
    findings = [line for line in lines if line != NOTHING_CHANGED]
    if findings == lines or not (begun or hooks):
        return error
    if not begun:
        return SlipwayError("\n".join([*findings, f"Nothing was changed, except by {hooks} that ran."]))
    names = sorted({name for name in begun if name})
    more = f" and {len(names) - _NAMED} more hosts" if len(names) > _NAMED else ""
    where = f", on {', '.join(names[:_NAMED])}{more}" if names else ""
    count = f"{len(begun)} step{'s' * (len(begun) > 1)}"
    return SlipwayError("\n".join([*findings, f"This run stopped after {count}{where}. It is safe to run again."]))
