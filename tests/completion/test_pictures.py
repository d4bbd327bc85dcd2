"""What a picture's file says beside its pixels."""

import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from np_lightning.completion.pictures import read_picture, write_picture
from np_lightning.errors import UsageError
from np_lightning.storage import pixels
from tests.helpers import REPOSITORY

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
#: A colour space whose first primary is blue, and whose last is red.
SWAPPED = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


def linear_grey_profile():
    curve = b"curv" + bytes(4) + struct.pack(">IHH", 1, 256, 0)  # a gamma of 1
    body = struct.pack(">I4sII", 1, b"kTRC", 144, len(curve)) + curve
    return struct.pack(">I", 128 + len(body)) + SRGB[4:16] + b"GRAY" + SRGB[20:128] + body


def copied(image, name, **options):
    image.save("in.png", **options)
    write_picture(read_picture("in.png"), Path(name))
    with Image.open(name) as written:
        return written.copy()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp"])
def test_the_resolution_is_kept_and_turns_with_the_picture(suffix):
    turned = Image.Exif()
    turned[0x0112] = 6
    assert copied(Image.new("RGB", (4, 6)), f"out.{suffix}", dpi=(300, 600), exif=turned).size == (6, 4)
    assert read_picture(f"out.{suffix}").dpi == pytest.approx((600, 300), abs=0.1)


def test_no_resolution_is_made_up():
    Image.new("RGB", (4, 6)).save("in.tif")
    write_picture(read_picture("in.tif"), Path("out.png"))
    with Image.open("out.png") as written:
        assert "dpi" not in written.info


@pytest.mark.parametrize(
    ("colour", "profile", "name", "expected"),
    [
        ((200, 90, 10), SRGB, "out.bmp", (200, 90, 10)),
        ((200, 90, 10), SWAPPED, "out.bmp", (10, 90, 200)),
        ((200, 90, 10), b"damaged", "out.bmp", (200, 90, 10)),
        (128, linear_grey_profile(), "out.bmp", (188, 188, 188)),  # half of white's light, in sRGB
        (128, linear_grey_profile(), "out.webp", (188, 188, 188)),
    ],
    ids=["sRGB", "another space", "damaged", "grey BMP", "grey WebP"],
)
def test_a_file_that_cannot_hold_the_profile_gets_the_same_colours_in_srgb(colour, profile, name, expected):
    written = copied(Image.new("L" if colour == 128 else "RGB", (4, 4), colour), name, icc_profile=profile)
    assert written.convert("RGB").getpixel((0, 0)) == expected and not written.info.get("icc_profile")


def test_a_colour_webp_keeps_its_profile_and_its_levels():
    written = copied(Image.new("RGB", (4, 4), (200, 90, 10)), "out.webp", icc_profile=SWAPPED)
    assert written.getpixel((0, 0)) == (200, 90, 10) and written.info["icc_profile"] == SWAPPED


def test_a_png_may_have_megabytes_of_compressed_metadata():
    info, usual = PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    info.add_itxt("XML:com.adobe.xmp", "<rdf:li>an earlier version</rdf:li>" * 100_000, zip=True)
    Image.new("L", (4, 4), 51).save("in.png", pnginfo=info)
    np.testing.assert_allclose(read_picture("in.png").values, np.full((4, 4, 1), 0.2))
    assert usual == PngImagePlugin.MAX_TEXT_CHUNK


def test_a_records_picture_has_the_same_limit(monkeypatch):
    stored = pixels.packed(np.eye(4))
    np.testing.assert_allclose(pixels.unpacked(stored), np.eye(4))
    monkeypatch.setattr(pixels, "MAX_PIXELS", 15)
    with pytest.raises(UsageError, match="more than 15 pixels"):
        pixels.unpacked(stored)


def test_the_photos_in_the_docs_have_their_notice():
    notice = (REPOSITORY / "docs/photos-licence.txt").read_text(encoding="utf-8")
    assert "Copyright (c) 2019 Marcus Klasson" in notice and "Permission is hereby granted" in notice
    assert "(photos-licence.txt)" in (REPOSITORY / "docs/images.md").read_text(encoding="utf-8")
