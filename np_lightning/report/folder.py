"""A report's folder, in which only the files that an earlier report wrote are replaced."""

import hashlib
import json
from pathlib import Path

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
    return {file.name: [_hash(file.read_bytes())] for file in _files_of_an_unlisted_report(folder)}


def _files_of_an_unlisted_report(folder: Path) -> list[Path]:
    """Format 1 kept no manifest. Its report.md is a heading, the tables that lie beside it, and figures."""
    page = folder / "report.md"
    heading, *sections = (page.read_bytes() if page.is_file() else b"").replace(b"\r\n", b"\n").split(b"\n## ")
    tables = {file.read_bytes().replace(b"\r\n", b"\n"): file for file in folder.glob("*.md") if file != page}
    if heading != b"# Results\n" or not all(text in tables or text.startswith(b"Figure") for text in sections):
        return []
    shown = [tables[text] for text in sections if text in tables]
    formats = [file.with_suffix(suffix) for file in shown for suffix in (".md", ".tex", ".csv")]
    figures = [file for file in folder.glob("figure*.png") if any(f"({file.name})".encode() in s for s in sections)]
    return [page, *filter(Path.exists, formats), *figures]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
