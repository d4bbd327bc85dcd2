"""``np-lightning report``"""

from pathlib import Path

from np_lightning.cli.options import parse_options
from np_lightning.records.record import records_in
from np_lightning.report import write_report


def report(folder: str, out: str | None = None, coverage: bool = False) -> None:
    """Make Markdown, LaTeX and CSV tables, and figures, from the result records under a folder.

    Args:
        folder: Searched at any depth. It can be given first, without --folder.
        out: Where the report goes, by default FOLDER/report.
        coverage: Also write the paper's own tables and figures into OUT/paper, and which of its cells these check.
    """
    records = records_in(Path(folder).expanduser())
    target = Path(out or Path(folder, "report")).expanduser()
    title = f"Results in {Path(folder).expanduser().resolve().name}"
    print(write_report(records, target, coverage=coverage, title=title).as_text())
    print(f"Tables and figures: {target / 'report.md'}")


def run(command: str, args: list[str]) -> None:
    report(**parse_options(command, report, ["--folder", *args] if args and not args[0].startswith("-") else args))
