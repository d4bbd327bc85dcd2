"""The main names that the user docs show, which later releases must keep."""

import inspect
import pkgutil

import pytest

import np_lightning
from np_lightning.settings import config_files
from tests.command_reference import PAGE

NAMES = {
    "": "fit load results predict check suggest complete",
    ".batch": "masked_mean",
    ".batch:Batch": "split pad xc yc xt yt",
    ".data": "GPDataModule EMNISTDataModule CelebADataModule DigitsDataModule ImageFolderDataModule WheelDataModule "
    "WheelHistoryDataModule TablePriorDataModule TableDataModule SyntheticDataModule PredatorPreyDataModule",
    ".data:TaskDataModule": "num_batches make_batch test_splits training_settings baselines preview make_share "
    "padded_shapes stretched_batch exact_prediction training_limits has_gaps",
    ".distributions": "IndependentNormal JointNormal NormalMixture",
    ".errors": "UsageError RunStopped OutsideTraining FileWarning",
    ".integrations.botorch": "NPModel",
    ".integrations.sklearn:NPRegressor": "fit predict predict_quantiles sample_y",
    ".likelihoods:Likelihood": "support distribution features num_features location_scale",
    ".mixture": "IndependentMixture covariance_of",
    ".models": "CNP CANP IPNP NP ANP BNP BANP TNPD TNPND TNPA EQTNP LBANP ISANP ISANP2 LocalISANP LatticeISANP ConvCNP "
    "StreamISANP GeneralISANP KernelNP PooledNP ConvGNP TETNP TEISANP GridConvCNP",
    ".models:NeuralProcess": "encode decode loss condition sample_functions sample_paths attention display_name joint "
    "independent_targets accepts_missing follows_context static_shapes set_outputs read_outputs",
    ".nn.mlp": "FullPrecisionMLP",
    ".testing": "check_model",
}
FLAGS = {
    "fit": "config run_dir name overwrite init start test compile recompute keep_best metrics eval_batches threads",
    "test": "ckpt_path config out",
    "predict": "context x y task grid targets horizon check interval log out plot model decimal date_format categories "
    "missing encoding fill only period holidays limits angles step absent station sheet",
    "suggest": "context x y maximize minimize count bounds candidates out explore targets task only plot",
    "complete": "image model mask keep out plot",
    "bandit": "model runs seed deltas",
    "bo": "model repeats samples",
    "diagnose": "model out config batches shifts widths context_sizes",
    "reproduce": "suite tables models seeds dry_run rerun workers jobs_per_gpu cluster cluster_options data_root",
}
CONFIGS = (
    "isanp_emnist isanp_digits isanp_gp isanp_wheel isanp_celeba64 isanp_images local_isanp_images local_isanp_gp "
    "local_isanp_emnist local_isanp_wheel lattice_isanp_gp lattice_isanp_emnist convcnp_gp kernel table "
    "tasks/emnist models/tnpd recipes/muon recipes/fast recipes/fast_gp recipes/fast_wheel "
    "recipes/fast_images recipes/authors_wheel suites/paper suites/laptop suites/smoke suites/latents suites/local"
)
WEIGHTS = "kernel gp-1d gp-1d-joint gp-1d-lattice gp-1d-stream isanp-gp wheel photos emnist"


@pytest.mark.parametrize("owner", NAMES)
def test_python_names(owner):
    if "botorch" in owner:
        pytest.importorskip("botorch")
    found = pkgutil.resolve_name(f"np_lightning{owner}")
    assert [name for name in NAMES[owner].split() if not hasattr(found, name)] == []


def test_the_arguments_of_fit():
    assert list(inspect.signature(np_lightning.fit).parameters) == ["config", "overrides", "model", "data", "run_dir"]


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    """test_docs.py holds the reference to ``--help``."""
    section = PAGE.read_text(encoding="utf-8").split(f"## `{command}`\n")[1].split("\n## ")[0]
    assert [flag for flag in FLAGS[command].split() if f"| `--{flag}` |" not in section] == []


@pytest.mark.slow
def test_configs_and_weights():
    for name in CONFIGS.split():
        assert config_files.load(config_files.find(f"configs/{name}.yaml"))
    for name in WEIGHTS.split():
        assert not np_lightning.load(name).training
