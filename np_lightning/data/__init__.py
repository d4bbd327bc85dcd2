"""LightningDataModules."""

from np_lightning.data.base import TaskDataModule
from np_lightning.data.gp import GPDataModule
