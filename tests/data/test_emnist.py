import gzip
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from np_lightning.data import DigitsDataModule, EMNISTDataModule, emnist
from np_lightning.suites.stand_ins import write_emnist_layout
from tests.helpers import SHARED_DATA, fit_args, record_of


def loaded(data):
    data.prepare_data()
    data.setup()
    return data


def test_a_failed_download_names_the_files_and_the_offline_command(refusal, monkeypatch):
    def offline(*args, **kwargs):
        raise urllib.error.URLError("no route to host")

    monkeypatch.setattr("torchvision.datasets.mnist.download_and_extract_archive", offline)
    message = refusal(*fit_args("isanp_emnist", 2))
    for part in ("no route to host", "EMNIST/raw", "emnist-balanced-test-labels-idx1-ubyte"):
        assert part in message
    assert "np-lightning fit --config configs/isanp_digits.yaml" in message
    assert not Path("run/result.json").exists()


def test_absent_files_are_downloaded(monkeypatch):
    monkeypatch.setattr("torchvision.datasets.EMNIST", lambda root, split, download: write_emnist_layout(root))
    assert loaded(EMNISTDataModule()).batch("train", 0).xc.shape[0] == 100


def test_jobs_that_start_together_download_once(monkeypatch):
    downloads = []

    def download(root, split, download):
        downloads.append(root)
        time.sleep(0.2)
        write_emnist_layout(root)

    monkeypatch.setattr("torchvision.datasets.EMNIST", download)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(EMNISTDataModule.prepare_data, [EMNISTDataModule() for _ in range(3)]))
    assert len(downloads) == 1


def test_gzipped_files_give_the_same_batches():
    write_emnist_layout(Path("data"))
    expected = loaded(EMNISTDataModule()).batch("train", 0)
    for file in list(Path("data/EMNIST/raw").iterdir()):
        packed = Path(f"{file}.gz")
        packed.write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    torch.testing.assert_close(loaded(EMNISTDataModule(download=False)).batch("train", 0), expected)
    packed.write_bytes(packed.read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{packed.name} is truncated"):
        loaded(EMNISTDataModule(download=False))


def test_other_counts_than_the_official_ones_are_labelled(cli, monkeypatch):
    write_emnist_layout(Path("data"))
    assert "unofficial" in cli(*fit_args("isanp_emnist", 2))
    source = record_of("run")["source"]
    assert source["official"] is False
    monkeypatch.setattr(emnist, "OFFICIAL_COUNTS", source["images"])
    assert loaded(EMNISTDataModule()).source() == source | {"name": "EMNIST", "official": True}


@pytest.mark.parametrize("keep", [0, 3, 10, 5000])
def test_a_truncated_file_is_named(refusal, keep):
    write_emnist_layout(Path("data"))
    file = Path("data/EMNIST/raw/emnist-balanced-train-images-idx3-ubyte")
    file.write_bytes(file.read_bytes()[:keep])
    assert f"{file.name} is truncated" in refusal(*fit_args("isanp_emnist", 2))


def test_pixels_are_distinct_upright_and_scaled():
    write_emnist_layout(Path("data"))
    file = Path("data/EMNIST/raw/emnist-balanced-train-images-idx3-ubyte")
    content = np.fromfile(file, np.uint8)
    stored = content[16:].reshape(-1, 28, 28)
    stored[:], stored[:, :, :14] = 0, 255  # the left half in the file is the top half of the picture
    content.tofile(file)
    batch = loaded(EMNISTDataModule()).batch("train", 0).with_context_as_targets()
    assert torch.equal(batch.yt[..., 0], torch.where(batch.xt[..., 0] < 0, 0.5, -0.5))
    assert batch.xt.abs().max() == 1
    assert all(len(task.unique(dim=0)) == len(task) for task in batch.xt)


def test_digit_splits_share_no_image():
    rows = {name: set(images.rows) for name, images in loaded(DigitsDataModule()).sets.items()}
    assert len(set.union(*rows.values())) == sum(map(len, rows.values()))
    assert len(rows["seen"]) + len(rows["unseen"]) == 1797 // 5


def test_an_epoch_shows_each_image_once():
    data = loaded(DigitsDataModule(batch_size=7))
    count = len(data.sets["train"].rows)
    shown = np.concatenate([data._positions("train", index) for index in range(count // 7 + 1)])
    assert sorted(shown[:count]) == list(range(count))


@pytest.mark.skipif(not (SHARED_DATA / "emnist-resplit-gz").is_dir(), reason="the EMNIST re-split is absent")
def test_real_files_split_by_class():
    sets = loaded(EMNISTDataModule(str(SHARED_DATA / "emnist-resplit-gz"))).sets
    sizes = {name: len(images.rows) for name, images in sets.items()}
    assert sizes == {"train": 23_000, "val": 1000, "seen": 4000, "unseen": 14_800}
