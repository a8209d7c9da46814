"""A key that tells which scans are one patient's, and nothing else.

It is drawn at random and not derived from the ID, so trying IDs cannot reverse it, and there is no secret to keep.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lungtexture.batch.jobs import Job
from lungtexture.export.folders import writing_to

KEYS_FILE = ".lungtexture-patients"
"""Each result folder's key, so that a later run gives the same."""
_KEY_BYTES = 5
_ENTRY = re.compile(r"^(scan-[0-9a-f]+) (patient-[0-9a-f]+)$", re.MULTILINE)


def patient_keys(jobs: Sequence[Job], out: Path) -> dict[Path, str]:
    """By result folder, for the scans that have a patient ID. A patient takes the key that any of their scans had."""
    folders = defaultdict(list)
    for job in jobs:
        if job.source.identity and job.source.identity.patient:
            folders[job.source.identity.patient].append(job.folder)
    recorded: dict[str, str] = {}
    with suppress(OSError):
        recorded = dict(_ENTRY.findall((out / KEYS_FILE).read_text(encoding="ascii", errors="replace")))
    keys: dict[Path, str] = {}
    for own in folders.values():
        names = {folder.name for folder in own}
        key = next((key for name, key in recorded.items() if name in names), None)
        keys |= dict.fromkeys(own, key or f"patient-{secrets.token_hex(_KEY_BYTES)}")
    if new := [f"{folder.name} {key}\n" for folder, key in keys.items() if recorded.get(folder.name) != key]:
        with writing_to(out), (out / KEYS_FILE).open("a", encoding="ascii") as file:
            file.write("".join(new))
    return keys
