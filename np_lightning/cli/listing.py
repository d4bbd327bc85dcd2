"""``np-lightning list``"""

import textwrap
from collections import defaultdict

from np_lightning.cli.options import parse_options
from np_lightning.pretrained import pretrained_names
from np_lightning.settings import config_files


def list_packaged() -> None:
    """List the packaged configs, by task, the recipes, the suites and the shipped weights."""
    by_task = defaultdict(list)
    tasks = config_files.packaged_names("tasks")
    for name in config_files.packaged_names():
        by_task[next((task for task in tasks if name.endswith(f"_{task}")), "other")].append(name)
    print("Configs, for `np-lightning fit --config NAME`. MODEL_TASK joins tasks/TASK.yaml and models/MODEL.yaml:")
    for task, names in by_task.items():
        print(textwrap.fill(" ".join(names), 110, initial_indent=f"  {task:<11}", subsequent_indent=" " * 13))
    print(f"Recipes, for a later `--config recipes/NAME.yaml`:\n  {' '.join(config_files.packaged_names('recipes'))}")
    print(f"Suites, for `np-lightning reproduce --suite NAME`:\n  {' '.join(config_files.packaged_names('suites'))}")
    print(f"Weights, for `np_lightning.load(NAME)` and in place of a checkpoint:\n  {' '.join(pretrained_names())}")


def run(command: str, args: list[str]) -> None:
    list_packaged(**parse_options(command, list_packaged, args))
