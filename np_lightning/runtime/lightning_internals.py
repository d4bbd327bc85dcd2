"""What no public hook of Lightning's can do. A test holds each private name to its meaning."""

from lightning.pytorch import Trainer


def skip_sigterm_broadcast(trainer: Trainer) -> None:
    """Lightning would make the ranks compare a SIGTERM flag of its own before every step."""
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]


def trains_in_other_processes(trainer: Trainer) -> bool:
    """With spawn or fork, the run would end in a process that is not the caller's."""
    return getattr(trainer.strategy, "_start_method", "popen") != "popen"
