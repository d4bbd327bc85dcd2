"""The running scores of one validation or test."""

from collections.abc import Mapping

from lightning.pytorch import LightningModule
from torch import Tensor
from torch.distributions import Distribution
from torchmetrics import Metric

from np_lightning.batch import Batch
from np_lightning.loops.step_log import send_to_loggers
from np_lightning.metrics import COVERAGES, TaskScores, UserMetrics
from np_lightning.storage.units import Units

#: What the loggers get of a validation, and callbacks can monitor, beside a user's metrics.
WATCHED = ("log_likelihood", "rmse", *COVERAGES)


class Scoreboard:
    """Our metrics and the user's, for each of the Trainer's loaders."""

    def __init__(self, model: LightningModule, extra_metrics: Mapping[str, Metric], dim_y: int) -> None:
        loaders = model.trainer.test_dataloaders if model.trainer.testing else model.trainer.val_dataloaders
        count = len(loaders) if isinstance(loaders, list | tuple) else 1
        self.splits = list(loaders) if isinstance(loaders, dict) else [str(index) for index in range(count)]
        of_task: dict[str, Metric] = getattr(getattr(model.trainer, "datamodule", None), "task_metrics", dict)()
        self.ours = [TaskScores().to(model.device) for _ in self.splits]
        self.theirs = [UserMetrics({**of_task, **extra_metrics}, model.device, dim_y) for _ in self.splits]

    def add(self, loader: int, prediction: Distribution, batch: Batch, units: Units | None) -> Tensor:
        """Returns each task's log-likelihood per target."""
        self.ours[loader].update(prediction, batch, units)
        self.theirs[loader].update(prediction, batch, units)
        return self.ours[loader].latest

    def publish(self, model: LightningModule) -> dict[str, dict[str, float]]:
        """Returns the scores by split, and tells the Trainer's callbacks and loggers."""
        trainer, scores = model.trainer, {}
        monitored: dict[str, float] = {}
        extras: dict[str, float] = {}
        for split, ours, theirs in zip(self.splits, self.ours, self.theirs, strict=True):
            own, users = {name: value.item() for name, value in ours.compute().items()}, theirs.compute()
            scores[split] = own | users
            if trainer.testing:
                monitored[f"test/{split}"] = own["log_likelihood"]
                extras |= {f"test/{split}_{name}": value for name, value in users.items()}
            elif not monitored:  # of several validation loaders, the first counts
                watched = {name: own[name] for name in WATCHED if name in own} | users
                monitored = {f"val/{name}": value for name, value in watched.items()}
        model.log_dict(monitored, logger=False, sync_dist=True)  # the metrics have gathered every rank already
        if not trainer.sanity_checking:
            send_to_loggers(trainer, monitored | extras)
        return scores
