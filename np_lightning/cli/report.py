"""``np-lightning report``"""

from pathlib import Path

from np_lightning.cli.options import parse_options
from np_lightning.records.record import records_in
from np_lightning.report import write_report


def report(folder: str, out: str | None = None, coverage: bool = True) -> None:
    """Make Markdown, LaTeX and CSV tables, and figures, from the result records under a folder.

    Args:
        folder: Searched at any depth. It can be given first, without --folder.
        out: Where the report goes, by default FOLDER/report.
        coverage: Add the table of published cells that these records do and do not check.
    """
    records = records_in(Path(folder).expanduser())
    target = Path(out or Path(folder, "report")).expanduser()
    print(write_report(records, target, coverage=coverage).as_text())
    print(f"Tables and figures: {target / 'report.md'}")


def run(command: str, args: list[str]) -> None:
    report(**parse_options(command, report, ["--folder", *args] if args and not args[0].startswith("-") else args))
