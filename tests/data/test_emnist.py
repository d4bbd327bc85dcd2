import gzip
import hashlib
import shutil
import time
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from np_lightning.data import DigitsDataModule, EMNISTDataModule, emnist
from np_lightning.suites.generated_images import write_emnist_layout
from tests.helpers import SHARED_DATA, fit_args, record_of


def loaded(data):
    data.prepare_data()
    data.setup()
    return data


@pytest.fixture
def archive(monkeypatch):
    """A file laid out as NIST's, at the address that the download reads."""
    write_emnist_layout(Path("nist"))
    path = Path("nist/gzip.zip").resolve()
    with zipfile.ZipFile(path, "w") as packed:
        for file in Path("nist/EMNIST/raw").iterdir():
            packed.writestr(f"gzip/{file.name}.gz", gzip.compress(file.read_bytes(), 1))
        packed.writestr("gzip/emnist-byclass-train-images-idx3-ubyte.gz", b"not ours")
    monkeypatch.setattr("torchvision.datasets.EMNIST.url", path.as_uri())
    monkeypatch.setattr("torchvision.datasets.utils._urlretrieve", urllib.request.urlretrieve)  # which reads files too
    monkeypatch.setattr("torchvision.datasets.EMNIST.md5", hashlib.md5(path.read_bytes()).hexdigest())
    return path


def fetched():
    return sorted(file.name for file in Path("data/EMNIST/raw").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "cause"), [(Path.unlink, "No such file"), (lambda p: p.write_text("?"), "corrupted")]
)
def test_a_failed_download_names_the_files_and_the_offline_command(refusal, archive, spoil, cause):
    spoil(archive)
    message = refusal(*fit_args("isanp_emnist", 2))
    for part in (cause, "EMNIST/raw", "emnist-balanced-test-labels-idx1-ubyte", "fit --config isanp_digits"):
        assert part in message
    assert not Path("run/result.json").exists() and not fetched()


def test_only_our_four_files_are_unpacked_and_a_missing_one_is_replaced(archive):
    expected = loaded(EMNISTDataModule("nist", download=False)).batch("unseen", 0)
    torch.testing.assert_close(loaded(EMNISTDataModule()).batch("unseen", 0), expected)
    whole = sorted(["gzip.zip", *(f"{name}.gz" for pair in emnist.FILES.values() for name in pair)])
    assert fetched() == whole
    for lost, download in [([whole[1], "gzip.zip"], True), ([whole[0]], False)]:
        for name in lost:
            Path("data/EMNIST/raw", name).unlink()
        torch.testing.assert_close(loaded(EMNISTDataModule(download=download)).batch("unseen", 0), expected)
        assert fetched() == whole


def test_an_interrupted_unpacking_leaves_no_part_of_a_file(archive, monkeypatch):
    def half_then_full_disk(path, content, write=Path.write_bytes):
        write(path, content[:100])
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="No space left"):
        patch.setattr(Path, "write_bytes", half_then_full_disk)
        EMNISTDataModule().prepare_data()
    assert fetched() == ["gzip.zip"]


def test_jobs_that_start_together_download_once(archive, monkeypatch):
    downloads = []

    def download(url, root, name, md5):
        downloads.append(url)
        time.sleep(0.1)
        shutil.copy(archive, root / name)

    monkeypatch.setattr("torchvision.datasets.utils.download_url", download)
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


@pytest.mark.slow
def test_other_counts_than_the_official_ones_are_labelled(cli, monkeypatch):
    write_emnist_layout(Path("data"))
    assert "unofficial" in cli(*fit_args("isanp_emnist", 2, "run", "--data.batch_size=2"))
    source = record_of("run")["source"]
    assert source["official"] is False
    monkeypatch.setattr(emnist, "OFFICIAL_COUNTS", source["images"])
    assert loaded(EMNISTDataModule()).source() == source | {"name": "EMNIST", "official": True}


@pytest.mark.slow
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


def test_a_small_test_set_gets_whole_passes_of_which_the_first_is_the_released_one():
    data = loaded(DigitsDataModule())
    assert [data.num_batches(stream) for stream in ("seen", "unseen", "val")] == [15 * 17, 42 * 6, 7]
    assert [data.batch("seen", index).yt.sum().item() for index in (0, 15)] == pytest.approx([-82.74902, -10.30588])
    origins = np.concatenate([data.origins("seen", index) for index in range(data.num_batches("seen"))])
    assert np.bincount(origins).tolist() == [15] * len(data.sets["seen"].rows)
    later, pictures = data.batch("seen", 17), data.sets["seen"].take(data.origins("seen", 17))
    rows, columns = ((later.xc + 1) * 3.5).round().long().unbind(dim=-1)
    torch.testing.assert_close(
        later.yc, torch.from_numpy(pictures)[torch.arange(16)[:, None], rows, columns] / 255 - 0.5
    )


def test_an_epoch_shows_each_image_once():
    data = loaded(DigitsDataModule(batch_size=7))
    count = len(data.sets["train"].rows)
    shown = np.concatenate([data._positions("train", index) for index in range(count // 7 + 1)])
    assert sorted(shown[:count]) == list(range(count))


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED_DATA / "emnist-resplit-gz").is_dir(), reason="the EMNIST re-split is absent")
def test_real_files_split_by_class():
    data = loaded(EMNISTDataModule(str(SHARED_DATA / "emnist-resplit-gz")))
    assert (data.num_batches("seen"), data.num_batches("unseen")) == (250, 925)  # one pass each
    sets = data.sets
    sizes = {name: len(images.rows) for name, images in sets.items()}
    assert sizes == {"train": 23_000, "val": 1000, "seen": 4000, "unseen": 14_800}
