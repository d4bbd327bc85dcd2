import numpy as np
import pytest
import torch
from PIL import Image

from np_lightning.data import DamagedPatchDataModule, EMNISTHolesDataModule, PatchDataModule
from np_lightning.suites.generated_images import write_emnist_layout


def test_targets_are_unknown_pixels_and_contexts_range_from_a_few_to_nearly_all(tmp_path):
    write_emnist_layout(tmp_path)
    data = EMNISTHolesDataModule(str(tmp_path), batch_size=2)
    data.setup()
    sizes = []
    for index in range(40):
        batch = data.batch("train", index)
        for xc, xt, seen, scored in zip(batch.xc, batch.xt, batch.context_mask, batch.target_mask, strict=True):
            assert seen.any() and scored.any()
            assert len(torch.cat([xc[seen], xt[scored]]).unique(dim=0)) == seen.sum() + scored.sum()
            sizes.append(int(seen.sum()))
    assert min(sizes) < 30 and 700 < max(sizes) < 784


def test_patches_come_from_the_pictures_of_their_own_split(tmp_path, monkeypatch):
    monkeypatch.setattr(PatchDataModule, "patch_counts", {"train": 50, "val": 16, "test": 32})
    for level in range(10):
        Image.new("L", (40, 30), 20 * level).save(tmp_path / f"{level}.png")
    data = PatchDataModule(str(tmp_path), size=8, picture_size=32, cache_dir=str(tmp_path / ".cache"))
    data.setup()
    levels = [np.unique(patches.pixels).tolist() for patches in data.sets.values()]
    assert sorted(level for split in levels for level in split) == list(range(0, 200, 20))

    shown = data.batch("test", 0).yc[:, 0, 0].numpy()
    assert len(set(zip(data.origins("test", 0), shown, strict=True))) == len(set(shown)) == 2
    with pytest.raises(ValueError, match="picture_size must be at least 4 times"):
        PatchDataModule(str(tmp_path), size=8, picture_size=16)


def test_a_damaged_patch_hides_its_targets_from_the_context_and_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr(DamagedPatchDataModule, "patch_counts", {"train": 20, "val": 16, "test": 16})
    for seed in range(5):
        noise = np.random.default_rng(seed).integers(256, size=(64, 64, 3), dtype=np.uint8)
        Image.fromarray(noise).save(tmp_path / f"{seed}.png")
    data = DamagedPatchDataModule(str(tmp_path), 16, 64, cache_dir=str(tmp_path / ".cache"), batch_size=100)
    data.setup()
    batch, shares = data.batch("train", 0), data.batch("train", 0).context_mask.float().mean(dim=1)
    assert torch.equal(batch.yt, data.batch("train", 0).yt) and torch.equal(batch.context_mask, ~batch.target_mask)
    assert torch.equal(batch.yc, batch.yt * batch.context_mask[..., None])
    assert 0 < shares.min() < 0.1 and 0.9 < shares.max() < 1
