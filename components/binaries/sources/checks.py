"""What a file must be before it is offered to a host."""

import re
from pathlib import Path, PurePosixPath

from ...errors import SlipwayError

ELF_MACHINES = {3: "386", 21: "ppc64", 22: "s390x", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv64"}
FOREIGN = {b"\xcf\xfa\xed\xfe": "macOS", b"\xca\xfe\xba\xbe": "macOS", b"MZ\x90\x00": "Windows"}


def misfit(file: Path, arch: str) -> str | None:
    """Why the file can't run on a Linux host of this architecture. Scripts run anywhere."""
    with file.open("rb") as stream:
        header = stream.read(20)
    if not header:
        return "is empty"
    if header[:4] in FOREIGN:
        return f"is built for {FOREIGN[header[:4]]}, not Linux"
    if header[:4] != b"\x7fELF":
        return None
    machine = int.from_bytes(header[18:20], "big" if header[5:6] == b"\x02" else "little")
    built_for = ELF_MACHINES.get(machine, f"ELF machine {machine}")
    return None if built_for == arch else f"is built for {built_for}, not {arch}"


def published_sha256(listing: bytes, name: str, where: str) -> str:
    """The digest of `name` in a checksum file: a bare digest, or lines as sha256sum prints them."""
    text = listing.decode("utf-8-sig", errors="replace")
    for digest, listed in re.findall(r"^\s*([0-9a-fA-F]{64})(?:[ \t]+\*?(.*?))?\s*$", text, re.MULTILINE):
        if listed in ("", "-") or PurePosixPath(listed).name == name:
            return str(digest).lower()
    raise SlipwayError(
        f"{where} has no SHA-256 digest for {name}. Put the checksum file that upstream publishes there."
    )
