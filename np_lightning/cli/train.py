"""``np-lightning fit``, ``validate`` and ``test``"""

import np_lightning
from np_lightning.cli.options import take_option
from np_lightning.cli.streams import remarks_beside
from np_lightning.training.evaluate import evaluate
from np_lightning.training.summary import summary, verdict


def run(command: str, args: list[str]) -> None:
    configs, flags = take_option(args, "--config", "-c")
    if command == "fit":
        np_lightning.fit(configs, flags)
        return
    record, out = evaluate(command, configs, flags)
    if record:
        print(f"{summary(record)}\n{verdict(record)}".rstrip(), file=remarks_beside(out))
