"""LightningDataModules."""

from np_lightning.data.base import TaskDataModule
from np_lightning.data.celeba import CelebADataModule
from np_lightning.data.damaged_patches import DamagedPatchDataModule
from np_lightning.data.digits import DigitsDataModule
from np_lightning.data.emnist import EMNISTDataModule
from np_lightning.data.gp import GPDataModule
from np_lightning.data.holes import EMNISTHolesDataModule, PatchDataModule
from np_lightning.data.image_folder import ImageFolderDataModule
from np_lightning.data.predator_prey import PredatorPreyDataModule
from np_lightning.data.synthetic import SyntheticDataModule
from np_lightning.data.table import TableDataModule
from np_lightning.data.table_prior import TablePriorDataModule
from np_lightning.data.wheel import WheelDataModule
from np_lightning.data.wheel_history import WheelHistoryDataModule

__all__ = [
    "CelebADataModule",
    "DamagedPatchDataModule",
    "DigitsDataModule",
    "EMNISTDataModule",
    "EMNISTHolesDataModule",
    "GPDataModule",
    "ImageFolderDataModule",
    "PatchDataModule",
    "PredatorPreyDataModule",
    "SyntheticDataModule",
    "TableDataModule",
    "TablePriorDataModule",
    "TaskDataModule",
    "WheelDataModule",
    "WheelHistoryDataModule",
]
