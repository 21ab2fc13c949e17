"""A report holds nothing that its sender cannot see in it."""

import base64
import io
import re

import numpy as np
import pytest
from oracle import quietly
from PIL import Image, ImageOps, PngImagePlugin

import detmap
from detmap.data import Images
from detmap.pages.report.private_paths import PrivateFolders
from detmap.pages.shared.photos import Photos

BOX = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}
FOUND = [BOX | {"bbox": [100, 10, 50, 50], "score": 0.9}, BOX | {"category_id": 7, "score": 0.01}]


def truth_of(file_name):
    image = {"id": 1, "file_name": file_name, "width": 200, "height": 100}
    return {"images": [image], "categories": [{"id": 1, "name": "a"}], "annotations": [BOX]}


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_pictures_carry_no_hidden_data(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x010E] = "Elm Street"
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", "Elm Street")
    hidden = {"comment": b"Elm Street", "xmp": b"Elm Street", "icc_profile": b"Elm Street"}
    Image.new("RGB", (200, 100)).save(tmp_path / f"a.{suffix}", exif=exif, pnginfo=text, **hidden)
    page = tmp_path / "report.html"
    quietly(detmap.report, truth_of(f"a.{suffix}"), FOUND, images=tmp_path, out=page, bootstrap=0)
    pictures = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", page.read_text(encoding="utf-8"))
    assert pictures and not any(b"Elm" in base64.b64decode(own) for own in pictures)


@pytest.mark.parametrize("name", ["/home/Elm Street/a.jpg", "C:\\Users\\Elm Street\\a.jpg"])
def test_no_folder_is_named(name, save, tmp_path):
    gt = save("Elm Street é/gt.json", truth_of(name))
    models = [save(f"Elm Street é/{run}/dt.json", FOUND) for run in ("one", "two")]
    rules = tmp_path / "Elm Street é/rules.yaml"
    detmap.get_protocol("coco").replace(iou_thresholds=0.5).save(rules)
    options = {"class_map": save("Elm Street é/map.json", {"1": 1}), "protocol": rules}
    Image.new("RGB", (200, 100)).save(gt.with_name("a.jpg"))
    page = tmp_path / "report.html"
    with pytest.warns(detmap.DetmapWarning) as caught:
        detmap.report(gt, *models, **options, images=gt.parent, out=page, bootstrap=10)
    assert any(str(models[0]) in str(warning.message) for warning in caught)
    text = page.read_text(encoding="utf-8")
    assert "Elm Street" not in text and tmp_path.name not in text
    assert "one/dt.json" in text and "a.jpg" in text


def test_images_keep_the_folders_that_tell_them_apart():
    names = ["/data/me/day/1.jpg", "/data/me/night/1.jpg", "local/1.jpg"]
    assert PrivateFolders([], names).hidden(names) == ["day/1.jpg", "night/1.jpg", "local/1.jpg"]


@pytest.mark.parametrize("suffix", ["jpg", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_as_pillow_turns_them(orientation, suffix, tmp_path):
    pixels = np.zeros((32, 64), np.uint8)
    pixels[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path := tmp_path / f"a.{suffix}", exif=exif)
    photos = Photos.of(Images([1], [{"file_name": path.name}]), tmp_path, sized=True)
    shown = Image.open(io.BytesIO(photos.jpeg(0, 64))).convert("L")
    with Image.open(io.BytesIO(path.read_bytes())) as file:  # by path, Pillow garbles a TIFF
        assert np.array_equal(np.array(shown) > 128, np.array(ImageOps.exif_transpose(file)) > 128)


def test_a_mistyped_exif_tag_does_no_harm(tmp_path):
    turned = b"\x12\x01\x03\0\x01\0\0\0\x06\0\0\0"
    resolution_as_text = b"\x1a\x01\x02\0\x03\0\0\x0072\0\0"
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + resolution_as_text + bytes(4)
    Image.new("RGB", (100, 200)).save(tmp_path / "a.jpg", exif=exif)
    photos = Photos.of(Images([1], [{"file_name": "a.jpg"}]), tmp_path, sized=True)
    assert Image.open(io.BytesIO(photos.jpeg(0, 200))).size == (200, 100)
