"""Telling the files of an early report from a user's own."""

from pathlib import Path


def files_of_an_unlisted_report(folder: Path) -> list[Path]:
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
