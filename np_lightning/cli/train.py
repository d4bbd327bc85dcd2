"""``np-lightning fit``"""

import np_lightning
from np_lightning.cli.user_code import take_configs


def run(command: str, args: list[str]) -> None:
    np_lightning.fit(*take_configs(args))
