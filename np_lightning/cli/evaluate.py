"""``np-lightning validate`` and ``np-lightning test``"""

from np_lightning.cli.streams import remarks_beside
from np_lightning.cli.user_code import take_configs
from np_lightning.training.evaluate import evaluate
from np_lightning.training.summary import summary


def run(command: str, args: list[str]) -> None:
    record, out = evaluate(command, *take_configs(args))
    if record:
        print(summary(record), file=remarks_beside(out))
