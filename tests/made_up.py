"""Records with chosen settings and scores, and the tables that they give."""

import copy
import json
from pathlib import Path

from np_lightning import models
from np_lightning.report import write_report
from np_lightning.storage.checkpoint_format import class_path_of, init_parameters
from tests.helpers import REPOSITORY

TEMPLATE = json.loads((REPOSITORY / "results/long/cnp_gp.json").read_bytes())
CLASSES = {cls.display_name or cls.__name__: cls for cls in models.MODELS}


def record(name, score, seed=0, steps=100_000, official=True, cls=None, model=None, settings=None):
    """In format 1, of a full run on GP draws."""
    made, cls = copy.deepcopy(TEMPLATE), cls or CLASSES[name]
    arguments = {key: each.default for key, each in init_parameters(cls).items()} | (model or {})
    label = name + (f" ({arguments['num_latents']})" if "num_latents" in arguments else "")
    made["model"] |= {"label": label, "class_path": class_path_of(cls), "init_args": arguments, "joint": cls.joint}
    made["settings"] |= settings or {}
    made["run"] |= {"name": name, "seed": seed, "steps": steps, "full_steps": made["settings"]["full_steps"]}
    made["source"]["official"] = official
    made["scores"]["rbf"]["log_likelihood"] = score
    return json.loads(json.dumps(made))


def all_rows(records, pattern="table4*.md"):
    """Of the paper's table and those of other budgets, without baselines."""
    write_report(records, Path("out"), draw=False)
    rows = [row for file in sorted(Path("out").glob(pattern)) for row in rows_in(file)]
    return [row for row in rows if row[0] != "Exact GP"]


def rows_of(records, name="table4"):
    write_report(records, Path("out"), draw=False, coverage=True)
    return rows_in(Path(f"out/{name}.md"))


def rows_in(file):
    lines = [line[2:-2].replace("\\", "") for line in file.read_text(encoding="utf-8").splitlines() if line[:2] == "| "]
    return [[cell.strip() for cell in line.split(" | ")] for line in lines][2:]
