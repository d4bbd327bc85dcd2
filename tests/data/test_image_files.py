import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from np_lightning.data import CelebADataModule, ImageFolderDataModule, image_cache
from np_lightning.suites.generated_images import smooth_image, write_celeba_layout
from tests.helpers import fit_args, record_of

IMAGES, TABLE = Path("clean/celeba/img_align_celeba"), Path("clean/celeba/list_eval_partition.txt")


def pixels(data):
    data.prepare_data()
    data.setup()
    return {name: images.take(np.arange(len(images.rows))) for name, images in data.sets.items()}


def official(root, zipped):
    shutil.copytree(IMAGES, root / "Img/img_align_celeba")
    (root / "Eval").mkdir()
    shutil.copy(TABLE, root / "Eval")
    if zipped:
        shutil.make_archive(root / "Img/img_align_celeba", "zip", root / "Img", "img_align_celeba")
        shutil.rmtree(root / "Img/img_align_celeba")


def kaggle(root, zipped):
    shutil.copytree(IMAGES, root / "archive/img_align_celeba/img_align_celeba")
    rows = "image_id,partition\n" + TABLE.read_text().replace(" ", ",")
    (root / "archive/list_eval_partition.csv").write_text(rows, encoding="utf-8-sig")
    if zipped:
        shutil.make_archive(root / "archive", "zip", root / "archive")
        shutil.rmtree(root / "archive")


def torchvision(root, zipped):
    shutil.copytree("clean", root)
    if zipped:
        shutil.make_archive(root / "celeba/img_align_celeba", "zip", root / "celeba", "img_align_celeba")
        shutil.rmtree(root / "celeba/img_align_celeba")


@pytest.mark.slow
@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", [official, kaggle, torchvision])
def test_every_celeba_layout_gives_the_same_images_and_leaves_the_root_alone(layout, zipped):
    write_celeba_layout(Path("clean"))
    layout(Path("root"), zipped)
    before = sorted(Path("root").rglob("*"))
    found = pixels(CelebADataModule("root", download=False))
    np.testing.assert_equal(found, pixels(CelebADataModule("clean", download=False)))
    expected = Image.open(IMAGES / "000017.jpg").resize((32, 32), Image.Resampling.BICUBIC)
    np.testing.assert_equal(found["test"][0], np.asarray(expected))
    assert len(found["test"]) == 8
    assert sorted(Path("root").rglob("*")) == before


def test_a_failed_celeba_download_says_how_to_fetch_it(refusal, monkeypatch):
    def over_quota(*args, **kwargs):
        raise RuntimeError("quota exceeded")

    monkeypatch.setattr("torchvision.datasets.CelebA", over_quota)
    message = refusal(*fit_args("cnp_celeba32", 2))
    assert "quota exceeded" in message and "img_align_celeba.zip" in message


@pytest.mark.parametrize(("count", "kind"), [(24, "layout"), (100, "sample")])
def test_a_part_of_celeba_is_named_as_such(count, kind):
    write_celeba_layout(Path("clean"), count)
    pixels(data := CelebADataModule("clean", size=16))
    assert data.source()["name"] == f"CelebA {kind} at 16 pixels (unofficial)"


@pytest.mark.slow
def test_by_default_a_run_keeps_no_face_and_is_of_the_same_task(cli):
    write_celeba_layout(Path("data"))
    for folder, flags in {"true": ["--data.show_faces=true"], "default": []}.items():
        cli(*fit_args("cnp_celeba32", 1, folder, "--data.batch_size=2", *flags))
    shown, hidden = record_of("true"), record_of("default")
    assert shown["preview"] and hidden["preview"] is None
    assert hidden["identity"] == shown["identity"]
    pictured = {path.parts[0] for path in Path().glob("*/**/*") if path.is_file() and b"\x89PNG" in path.read_bytes()}
    assert pictured == {"true"}


def test_a_missing_celeba_image_is_named():
    write_celeba_layout(Path("clean"))
    (IMAGES / "000007.jpg").unlink()
    with pytest.raises(ValueError, match="000007.jpg is missing"):
        pixels(CelebADataModule("clean"))


@pytest.fixture
def folder():
    Path("photos/a/b").mkdir(parents=True)
    for index in range(6):
        smooth_image(index, (20 + index, 30)).save(f"photos/a/{index}.jpg")
    return Path("photos")


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.PNG", Image.new("L", (5, 9), 100), (100, 100, 100)),
        ("deep.png", Image.new("I;16", (5, 9), 100 * 256), (100, 100, 100)),
        ("clear.png", Image.new("RGBA", (5, 9), (9, 9, 9, 0)), (255, 255, 255)),
        ("palette.GIF", Image.new("RGB", (5, 9), (255, 0, 0)).convert("P"), (255, 0, 0)),
    ],
)
def test_any_kind_of_image_becomes_rgb(folder, name, image, colour):
    (folder / "Test/nested").mkdir(parents=True)
    image.save(folder / "Test/nested" / name)
    (folder / "._companion.jpg").write_text("not an image")
    (only,) = pixels(ImageFolderDataModule("photos"))["test"]
    assert (only == colour).all()


def test_an_unreadable_image_is_named(folder, refusal):
    (folder / "a/b/broken.jpg").write_bytes((folder / "a/0.jpg").read_bytes()[:300])
    assert "broken.jpg" in refusal(*fit_args("isanp_images", 2), "--data.root=photos")


def test_the_cache_is_reused_until_the_source_or_size_changes(folder, monkeypatch):
    resized = []
    resize = image_cache._resized
    monkeypatch.setattr(image_cache, "_resized", lambda *args: resized.append(args) or resize(*args))
    for size, total in [(32, 6), (32, 6), (16, 12)]:
        pixels(ImageFolderDataModule("photos", size))
        assert len(resized) == total
    smooth_image(99, (9, 9)).save(folder / "a/0.jpg")
    pixels(ImageFolderDataModule("photos", 16))
    assert len(resized) == 18


def test_an_interrupted_or_truncated_cache_is_built_again(folder, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(image_cache, "_resized", interrupt)
        pixels(ImageFolderDataModule("photos"))
    assert not list(Path("cache").rglob("*.npy"))
    whole = pixels(ImageFolderDataModule("photos"))
    (cache,) = Path("cache").rglob("*.npy")
    cache.write_bytes(cache.read_bytes()[:1000])
    np.testing.assert_equal(pixels(ImageFolderDataModule("photos")), whole)


@pytest.mark.slow
def test_a_folder_trains(folder, cli):
    cli(*fit_args("isanp_images", 2), "--data.root=photos")
    assert record_of("run")["source"]["images"] == {"train": 4, "val": 1, "test": 1}


def test_a_folders_digest_follows_its_training_images_and_not_its_place():
    def digest(root):
        data = ImageFolderDataModule(root, size=8, max_points=10)
        data.prepare_data()
        data.setup()
        return data.content_digest()

    for shade, name in enumerate(["train/a", "train/b", "val/c", "test/d"]):
        Path("pictures", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), shade).save(f"pictures/{name}.png")
    before = digest("pictures")
    Path("pictures").rename("moved")
    assert digest("moved") == before
    Path("moved/train/b.png").rename("moved/val/b.png")
    assert digest("moved") != before
    Path("moved/val/b.png").unlink()
    Image.new("L", (8, 8), 200).save("moved/train/b.png")
    assert digest("moved") != before
