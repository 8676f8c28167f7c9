"""Copies a binary out of a container image, in a registry or an archive, with no container runtime."""

from pathlib import Path

from ..model import Progress, Wanted
from . import archive, registry


def fetch(wanted: Wanted, scratch: Path, progress: Progress) -> dict[str, Path]:
    store = registry if wanted.source.startswith("oci://") else archive
    return {wanted.name: store.fetch(wanted, scratch, progress)}
