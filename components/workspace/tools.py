"""The Pulumi CLI and kubectl, for the machine that drives the hosts."""

import re
import time
from pathlib import Path

from ..binaries.sources import conda
from ..errors import SlipwayError
from .files import link, read_yaml
from .layout import Workspace
from .terminal import say

PULUMI = "3.125.0"
RETRY_SECONDS = 24 * 3600


def install_pulumi(workspace: Workspace) -> None:
    packages = [f"pulumi-core=={PULUMI}", f"pulumi-sdk-python=={PULUMI}"]
    _install(workspace, "pulumi", PULUMI, packages)


def install_kubectl(workspace: Workspace, stack: str) -> None:
    """Installs kubectl at the stack's version if that can be had, or else at the local stack's."""
    fallback = _kubernetes_version(workspace.local_template)
    wanted = _kubernetes_version(workspace.stack_file(stack))
    if wanted and wanted != fallback and _try_kubectl(workspace, wanted):
        return
    if fallback:
        _kubectl(workspace, fallback)


def _try_kubectl(workspace: Workspace, version: str) -> bool:
    failed = workspace.private / "tools" / f"kubectl-{version}.failed"
    if failed.exists() and time.time() - failed.stat().st_mtime < RETRY_SECONDS:
        return False
    try:
        _kubectl(workspace, version)
    except SlipwayError as error:
        say(f"{error}\nkubectl {version} could not be had, so the local stack's version stands in for it.")
        failed.touch()
        return False
    return True


def _kubectl(workspace: Workspace, version: str) -> None:
    _install(workspace, "kubectl", version, [f"kubernetes-client=={version}"])


def _kubernetes_version(stack_file: Path) -> str | None:
    """The Kubernetes version in a stack file.

    None if it is missing or bad: the program explains that, with all the other mistakes.
    """
    try:
        config = read_yaml(stack_file).get("config")
    except SlipwayError:
        return None
    written = config.get("slipway:kubernetes") if isinstance(config, dict) else None
    match = re.fullmatch(r"[vV]?([0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4})", str(written).strip())
    return match[1] if match else None


def _install(workspace: Workspace, name: str, version: str, packages: list[str]) -> None:
    """Installs into a folder of that version's own, and points `.slipway/NAME` at it."""
    prefix = workspace.private / "tools" / f"{name}-{version}"
    if not (prefix / "bin" / name).exists():
        say(f"Installing {name} {version}")
    conda.install(packages, prefix)
    link(workspace.private / name, prefix.relative_to(workspace.private))
