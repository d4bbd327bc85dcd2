"""Shipped weights: NAME.ckpt in this folder answers to NAME."""

from pathlib import Path

PRETRAINED = Path(__file__).parent


def pretrained_names() -> list[str]:
    return sorted(path.stem for path in PRETRAINED.glob("*.ckpt"))
