"""From what an operator wrote to Settings, or to all the reasons why not."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import Refusal
from .complete import complete
from .draft import PREFIX, Draft, Findings, Gap, draft
from .models import Settings
from .rules import judge

MAX_ERRORS = 100


def from_pulumi(config: Mapping[str, str]) -> dict[str, object]:
    """Our keys out of the flat config that a Pulumi program gets, where lists and mappings are JSON text."""
    return {key.removeprefix(PREFIX): decoded(text) for key, text in config.items() if key.startswith(PREFIX)}


def decoded(text: str) -> object:
    """A scalar stays text, and so does `[2001:db8::1]:6443`."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def resolve(raw: Mapping[str, object], base: Path) -> Settings:
    """Raises a Refusal with every error. Relative paths start at `base`, the project's folder."""
    return finish(examine(raw, base, Findings()))


def examine(raw: Mapping[str, object], base: Path, findings: Findings) -> Draft:
    """A draft with no errors, whose only gaps come from encrypted values."""
    settings = draft(Settings, raw, "", findings)
    complete(settings, base.absolute())
    judge(settings)
    if errors := list(dict.fromkeys(findings.errors)):
        more = [f"... and {len(errors) - MAX_ERRORS:,} more errors."] if len(errors) > MAX_ERRORS else []
        raise Refusal(errors[:MAX_ERRORS] + more)
    return settings


def finish(settings: Draft) -> Settings:
    if encrypted := settings.findings.encrypted:
        raise Refusal(f"{where}: is encrypted, so only Pulumi can read it" for where in encrypted)
    return Settings.model_validate(settings.plain())


def warnings(settings: Settings | Draft) -> list[str]:
    """What is allowed, but less available than it looks."""
    found = []

    def count(role: str) -> int:
        return sum(role in host.roles for host in settings.hosts)

    with suppress(Gap):
        if (members := count("etcd")) % 2 == 0:
            found.append(
                f"slipway:hosts: an even number of etcd members ({members}) survives no more failures than "
                f"{members - 1} would; use an odd number"
            )
    with suppress(Gap):
        for_real = not all(host.root for host in settings.hosts)
        if for_real and count("master") > 1 and not count("balancer") and not settings.endpoint:
            found.append(
                "slipway:endpoint: with no endpoint and no balancer, clients use one master and lose the API "
                "when it is down; set endpoint, or give a host the role balancer"
            )
    with suppress(Gap):
        if count("balancer") > 1 and not settings.balancer.virtual_ip and not settings.endpoint:
            found.append(
                "slipway:balancer: with no virtualIp and no endpoint, clients use only one of the balancers; set either"
            )
    with suppress(Gap):
        if settings.balancer.virtual_ip and not count("balancer"):
            found.append("slipway:balancer.virtualIp: has no effect, since no host has the role balancer")
    return found
