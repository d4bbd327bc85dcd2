"""The ``np-lightning`` command. Nothing heavy is imported until a subcommand needs it."""

import os
import re
import sys
from importlib import import_module
from pathlib import Path

from np_lightning import __version__
from np_lightning.cli.streams import forgiving_streams
from np_lightning.errors import RunStopped, UsageError, explaining_memory, suggestion
from np_lightning.runtime.loading import loading_libraries

#: name -> (module, what it does)
COMMANDS = {
    "fit": ("train", "Train a model or continue a run, then test it"),
    "validate": ("train", "Score a checkpoint on the validation tasks"),
    "test": ("train", "Score a checkpoint on the test tasks"),
    "predict": ("predict", "Predict from the points in a CSV or TSV file"),
    "suggest": ("suggest", "Propose the next experiments or sensors, from those in such a file"),
    "complete": ("complete", "Fill in the unknown pixels of a picture"),
    "bandit": ("measure", "Play the wheel bandit with a trained model"),
    "bo": ("measure", "Run Bayesian optimisation with a trained model"),
    "diagnose": ("measure", "Test a model on shifted, wider and larger tasks, and its calibration"),
    "scaling": ("measure", "Measure time and memory against the context's size"),
    "reproduce": ("reproduce", "Train, evaluate and report a whole suite"),
    "report": ("report", "Make tables and figures from result records"),
    "compare": ("compare", "Say whether two runs' scores really differ"),
    "export": ("export", "Copy a checkpoint's weights without its training state, or write ONNX graphs"),
    "list": ("listing", "List the packaged configs and weights"),
}

USAGE = """usage: np-lightning COMMAND [options]

Neural Processes in PyTorch Lightning.

commands:
{commands}

`np-lightning COMMAND --help` lists a command's options. Every command takes
--import FILE.py, which makes your own model or DataModule known.

example:
  np-lightning fit --config isanp_digits"""


def main(args: list[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    with forgiving_streams():
        if not args or args[0] in ("-h", "--help"):
            print(USAGE.format(commands="\n".join(f"  {name:<11}{text}" for name, (_, text) in COMMANDS.items())))
        elif args[0] == "--version":
            print(f"np-lightning {__version__}")
        else:
            _run_or_exit(args[0], args[1:])


def _run_or_exit(command: str, args: list[str]) -> None:
    try:
        dispatch(command, args)
    except RunStopped as stop:
        from torch import distributed

        # Lightning kills rank 0 if another rank exits with an error, so only rank 0 reports.
        if not (distributed.is_available() and distributed.is_initialized() and distributed.get_rank()):
            print(stop, file=sys.stderr)
            sys.exit(stop.exit_code)
    except (UsageError, OSError) as error:
        if os.environ.get("NP_LIGHTNING_TRACEBACK"):
            raise
        if not isinstance(error, BrokenPipeError):  # whose reader has all that it wants
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def dispatch(command: str, args: list[str]) -> None:
    if command not in COMMANDS:
        raise UsageError(f"There is no command '{command}'.{suggestion(command, COMMANDS)} See np-lightning --help.")
    only_prints = any(arg == "-h" or re.match(r"--(\S+\.)?(help|print_config)\b", arg) for arg in args)
    if command == "fit" and not only_prints and "LOCAL_RANK" not in os.environ:
        print(f"np-lightning {__version__}: loading PyTorch and Lightning...", flush=True)

    with loading_libraries():
        from np_lightning.cli.options import take_option
        from np_lightning.runtime.cpu import tune_cpu
        from np_lightning.settings.imports import import_file

        tune_cpu()
        module = import_module(f"np_lightning.cli.{COMMANDS[command][0]}")
    files, args = take_option(args, "--import")
    for file in files:
        import_file(Path(file))
    with explaining_memory("the batch size, the number of points, or the model's size"):
        module.run(command, args)
