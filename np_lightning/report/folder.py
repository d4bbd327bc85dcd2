"""A report's folder, in which only the files that an earlier report wrote are replaced."""

import hashlib
import json
from pathlib import Path

from np_lightning.migrations.reports import files_of_an_unlisted_report
from np_lightning.storage.files import write_bytes, write_text
from np_lightning.storage.ownership import refuse_foreign

#: For each file that a report wrote, the hashes of its content before and after. A kill leaves one of the two.
MANIFEST = ".report-files"


def write_files(folder: Path, contents: dict[str, bytes]) -> None:
    """All of them or, if one would replace a user's file or edits, none."""
    known = _written_hashes(folder)
    before = {name: _hash((folder / name).read_bytes()) for name in contents if (folder / name).exists()}
    after = {name: _hash(content) for name, content in contents.items()}
    refuse_foreign(
        (folder / name for name in before if before[name] not in [*known.get(name, []), after[name]]), "--out"
    )
    known |= {name: [before.get(name, new), new] for name, new in after.items()}
    write_text(folder / MANIFEST, json.dumps(known))
    for name, content in contents.items():
        write_bytes(folder / name, content)
    for file in folder.glob("ta*_*"):  # task_NAME and table4_BUDGET, whose names change as further records come
        if file.name in set(known) - set(contents) and _hash(file.read_bytes()) in known[file.name]:
            file.unlink()


def _written_hashes(folder: Path) -> dict[str, list[str]]:
    if (folder / MANIFEST).exists():
        return json.loads((folder / MANIFEST).read_bytes())
    return {file.name: [_hash(file.read_bytes())] for file in files_of_an_unlisted_report(folder)}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
