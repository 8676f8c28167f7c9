"""Errors whose text is written for the operator. They are shown as they are, with no traceback."""

from collections.abc import Iterable


class SlipwayError(Exception):
    """Says which setting or host, what was found, and what to do."""


class Refusal(SlipwayError):
    """Findings that stop a run before it changes anything."""

    def __init__(self, findings: Iterable[str]) -> None:
        self.findings = tuple(findings)
        super().__init__("\n".join([*self.findings, "Nothing was changed."]))


class Unreachable(SlipwayError):
    """A host did not answer, or its link broke. Whether the last command ran is unknown."""


class LoginRefused(SlipwayError):
    """A host answered, but we may not or must not log in. Trying again would not help."""
