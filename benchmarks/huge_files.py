"""Small files that are huge once opened: the time and memory that it takes to read or refuse each.

    python -m benchmarks.huge_files

Each is opened in a process of its own, whose address space may grow by at most 2 GiB. It needs Linux and pyarrow.
"""

import bz2
import gzip
import io
import lzma
import multiprocessing
import resource
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import torch
from PIL import Image, PngImagePlugin
from pyarrow import parquet

from np_lightning import load
from np_lightning.completion.pictures import read_picture
from np_lightning.errors import UsageError
from np_lightning.tables.reading import Dialect, read_table

CAP_BYTES, MB = 2 * 2**30, 10**6
HEAD = b"x,y\n1,2\n"


def workbook(path, cells=(), rows="", after="", prolog=""):
    """Has x and y with one row, then ``cells`` by their place, and then the XML of more ``rows``."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    for place, value in {"A1": "x", "B1": "y", "A2": 1, "B2": 2, **dict(cells)}.items():
        book.active[place] = value
    book.save(content)
    with zipfile.ZipFile(content) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            part = old.read(name).decode()
            if "</sheetData>" in part:
                part = prolog + part.replace("</sheetData>", f"{rows}</sheetData>{after}")
            new.writestr(name, part)


def merged(place):
    return f'<mergeCells><mergeCell ref="{place}"/></mergeCells>'


def entities():
    """Each of nine is ten of the one before."""
    nested = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
    return f'<!DOCTYPE worksheet [<!ENTITY e0 "0000000000">{nested}]>'


def repeated_text(path, rows, wrap=lambda column: column):
    """A megabyte that is stored once, in every row."""
    text = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), ["a" * MB])
    table = pa.table({"x": np.ones(rows), "y": np.ones(rows), "note": wrap(text)})
    parquet.write_table(table, path, store_schema=False, write_statistics=False, dictionary_pagesize_limit=2 * MB)


def constant_rows(path, millions):
    block = pa.table({"x": np.ones(MB, np.int32), "y": np.ones(MB, np.int32)})
    with parquet.ParquetWriter(path, block.schema) as writer:
        for _ in range(millions):
            writer.write_table(block)


def png_with_metadata(path, megabytes):
    info = PngImagePlugin.PngInfo()
    info.add(b"zTXt", b"history\0\0" + zlib.compress(b" " * (megabytes * MB)))
    Image.new("L", (8, 8)).save(path, pnginfo=info)


def gif_of_frames(path, count):
    Image.new("L", (1, 1)).save(path)
    content = path.read_bytes()
    start = content.rindex(b",\0\0\0\0")
    path.write_bytes(content[:start] + content[start:-1] * count + b";")


def checkpoint(path, model, **arguments):
    """Of a model's settings, with none of its weights."""
    spec = {"class_path": f"np_lightning.models.{model}", "init_args": arguments}
    torch.save({"np_lightning": {"format_version": 1, "model": spec}, "state_dict": {}}, path)


#: By a file's name, what writes it. Those that are "just under" a limit are the slowest that it lets through.
FILES = {
    "a space in the last cell.xlsx": lambda path: workbook(path, {"XFD1048576": " "}),
    "a word in the last cell.xlsx": lambda path: workbook(path, {"XFD1048576": "end"}),
    "a merged cell over the whole sheet.xlsx": lambda path: workbook(path, after=merged("A3:XFD1048576")),
    "a diagonal of 16,000 cells.xlsx": lambda path: workbook(
        path, {f"{openpyxl.utils.get_column_letter(row)}{row}": 1 for row in range(3, 16_003)}
    ),
    "one long text in 10,000 rows.xlsx": lambda path: workbook(
        path, {"C2": "a" * 30_000}, "<row><c><v>1</v></c></row>" * 10_000, merged("C2:C10002")
    ),
    "150 MB of empty rows.xlsx": lambda path: workbook(path, rows="<row/>" * 25 * MB),
    "empty rows just under the limit.xlsx": lambda path: workbook(path, rows="<row/>" * 660_000),
    "values just under the limit.xlsx": lambda path: workbook(path, rows="<row><c><v>1</v></c></row>" * 150_000),
    "nested XML entities.xlsx": lambda path: workbook(path, rows="<row><c><v>&e9;</v></c></row>", prolog=entities()),
    "300 million rows.parquet": lambda path: constant_rows(path, 300),
    "rows just under the limit.parquet": lambda path: constant_rows(path, 5),
    "one long text in 10,000 rows.parquet": lambda path: repeated_text(path, 10_000),
    "one long text in 10,000 lists.parquet": lambda path: repeated_text(
        path, 10_000, lambda text: pa.ListArray.from_arrays(np.arange(10_001), text)
    ),
    "190 MB of blank lines.csv.gz": lambda path: path.write_bytes(gzip.compress(HEAD + b"\n" * 190 * MB)),
    "190 MB of blank lines.csv.bz2": lambda path: path.write_bytes(bz2.compress(HEAD) + bz2.compress(b"\n" * MB) * 190),
    "190 MB of rows.csv.xz": lambda path: path.write_bytes(lzma.compress(HEAD) + lzma.compress(b"1,2\n" * MB) * 47),
    "blank lines just under the limit.csv.gz": lambda path: path.write_bytes(gzip.compress(HEAD + b"\n" * 499_000)),
    "a header of 3 million commas.csv.gz": lambda path: path.write_bytes(gzip.compress(b"x,y" + b"," * 3 * MB)),
    "a wide header over blank lines.csv": lambda path: path.write_bytes(b"x,y" + b"," * 15_990 + b"\n" * 100_000),
    "columns just under the limit.csv": lambda path: path.write_bytes(b"x,y%b\n1,2%b\n" % (2 * (b"," * 15_990,))),
    "400 million pixels.png": lambda path: Image.new("1", (20_000, 20_000)).save(path),
    "pixels just under the limit.png": lambda path: Image.new("RGBA", (5000, 5000)).save(path),
    "100 MB of metadata.png": lambda path: png_with_metadata(path, 100),
    "metadata just under the limit.png": lambda path: png_with_metadata(path, 31),
    "10,000 frames.gif": lambda path: gif_of_frames(path, 10_000),
    "a width of 8,192.ckpt": lambda path: checkpoint(path, "ISANP", width=8192),
    "a billion layers.ckpt": lambda path: checkpoint(path, "TNPD", num_layers=10**9, width=4, feedforward=1),
}


def opened(path):
    """What came of it, in words."""
    try:
        if path.suffix in (".png", ".gif"):
            return f"read {read_picture(path).known.size:,} pixels"
        if path.suffix == ".ckpt":
            return f"read {type(load(path)).__name__}"
        return f"read {len(read_table(path, ['x', 'y'], Dialect(), 'context').cells):,} rows"
    except UsageError as error:
        return f"refused: {str(error).removeprefix(str(path)).strip(', ')}"


def measured(path):
    """In a new process. The cap is on top of what the libraries have reserved, most of which they never use."""
    pd.read_parquet(io.BytesIO(pd.DataFrame({"x": ["a"]}).to_parquet()))  # pyarrow reserves its memory pool
    reserved = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (reserved + CAP_BYTES, reserved + CAP_BYTES))
    start = time.process_time()
    outcome = opened(path)
    seconds = time.process_time() - start
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return seconds, int(peak.split()[1]) / 1024, outcome


def main():
    print("| File | Its size, kB | CPU seconds | Peak memory, MiB | Outcome |\n|---|---|---|---|---|")
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["np_lightning.models", "np_lightning.tables.reading"])  # imported just once
    with tempfile.TemporaryDirectory() as folder, processes.Pool(1, maxtasksperchild=1) as pool:
        for name, write in FILES.items():
            write(path := Path(folder, name))
            seconds, memory, outcome = pool.apply(measured, [path])
            size = path.stat().st_size / 1000
            print(f"| {name} | {size:,.1f} | {seconds:.2f} | {memory:,.0f} | {outcome[:70]} |", flush=True)


if __name__ == "__main__":
    main()
