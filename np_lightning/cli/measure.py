"""``np-lightning bandit``, ``bo``, ``diagnose`` and ``scaling``"""

from np_lightning.cli.options import parse_options
from np_lightning.records.record import read_record
from np_lightning.report import write_report
from np_lightning.suites.worker import MEASUREMENTS


def run(command: str, args: list[str]) -> None:
    options = parse_options(command, MEASUREMENTS[command], args, report="Also make the tables and figures.")
    report = options.pop("report")
    paths = MEASUREMENTS[command](**options)
    if report:
        print(write_report([read_record(path) for path in paths], paths[0].parent).as_text())
        print(f"Tables and figures: {paths[0].parent / 'report.md'}")
    for path in paths:
        print(f"Record: {path}")
