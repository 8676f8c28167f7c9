"""A host on which a note of the ledger is empty passes for one that has no files of ours."""

from pathlib import Path

from pulumi_slipway.lifecycle import sweep

files = sweep.files
skipped = set()


def trusting(view, host, *arguments, **more):
    return [] if host.name in skipped else files(view, host, *arguments, **more)


# Looked at once, before the run can mend the notes.
for note in Path("hosts").glob("*/var/lib/slipway/owned/*"):
    if not note.stat().st_size:
        skipped.add(note.parts[1])
sweep.files = trusting
