"""An image's size is that of the photo as OpenCV loads it, unless its boxes say otherwise."""

import io
import struct

import numpy as np
import pytest
from oracle import quietly
from PIL import Image
from writers import line

import detmap
from detmap import InputError
from detmap.io.image_headers import size_of


def exif(tag, value):
    block = Image.Exif()
    block[tag] = value
    return block.tobytes()


def packed(kind, size=(200, 100), **extras):
    Image.new("RGB", size).save(file := io.BytesIO(), kind, **extras)
    return file.getvalue()


def jpeg_with(*blocks):
    plain = packed("JPEG")
    segments = (b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block for block in blocks)
    return plain[:2] + b"".join(segments) + plain[2:]


def with_exif_last(png):
    start = png.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(png[start : start + 4], "big")
    return png[:start] + png[end:-12] + png[start:end] + png[-12:]


SIDEWAYS = exif(274, 6)
TITLED = exif(270, "a title")
XMP = b'<a tiff:Orientation="6"/>'
TURNED = [packed(kind, exif=SIDEWAYS) for kind in ("JPEG", "PNG", "WEBP", "TIFF")]
TURNED += [with_exif_last(packed("PNG", exif=SIDEWAYS)), jpeg_with(TITLED, SIDEWAYS)]
UNTURNED = [packed(kind, exif=TITLED, xmp=XMP) for kind in ("JPEG", "WEBP")]
UNTURNED += [packed("PNG"), jpeg_with(exif(274, 1), SIDEWAYS), jpeg_with(b"Exif\0\0damaged!")]
PHOTOS = [(content, 100) for content in TURNED] + [(content, 200) for content in UNTURNED]


@pytest.mark.parametrize(("content", "width"), PHOTOS, ids=range(len(PHOTOS)))
def test_orientation(content, width, save):
    assert size_of(str(save("photo", content))) == {"width": width, "height": 300 - width}


def test_opencv_agrees():
    cv2 = pytest.importorskip("cv2")
    loaded = (cv2.imdecode(np.frombuffer(content, np.uint8), 1) for content, _ in PHOTOS)
    assert [pixels.shape[1] for pixels in loaded] == [width for _, width in PHOTOS]


@pytest.fixture
def scene(save):
    """Two images of one stated size, and detections that are exact as fractions of `real`."""

    def score(stated, photo, real, boxes):
        images = [
            {"id": n, "file_name": f"{n}.jpg", "width": stated[0], "height": stated[1]}
            for n in (0, 1)
        ]
        objects = [{"image_id": n, "category_id": 0, "bbox": box} for n, box in enumerate(boxes)]
        for n, (x, y, w, h) in enumerate(boxes):
            photos = save(f"photos/{n}.jpg", photo).parent
            fractions = np.array([x + w / 2, y + h / 2, w, h]) / [*real, *real]
            run = save(f"run/{n}.txt", line(0, *fractions, 0.9)).parent
        truth = {"images": images, "annotations": objects}
        return round(quietly(detmap.evaluate, truth, run, images=photos).metrics["AP"], 6)

    return score


SMALL = [10, 10, 30, 30]


@pytest.mark.parametrize(
    ("stated", "photo", "real", "box"),
    [
        ((200, 100), TURNED[0], (100, 200), [10, 150, 30, 30]),
        ((200, 100), TURNED[0], (200, 100), [150, 10, 30, 30]),
        ((64, 48), packed("JPEG"), (200, 100), [150, 10, 30, 30]),
        ((400, 200), packed("JPEG"), (400, 200), [350, 10, 30, 30]),
        ((100, 50), packed("JPEG"), (100, 50), SMALL),
        ((200, 100), b"no photo", (200, 100), SMALL),
    ],
    ids=["turned", "drawn unturned", "placeholder", "thumbnails", "reduced", "damaged"],
)
def test_the_size_that_holds_the_boxes_decides(stated, photo, real, box, scene):
    assert scene(stated, photo, real, [SMALL, box]) == 1


def test_a_size_that_nothing_settles_is_asked_about(scene):
    with pytest.raises(InputError, match=r"200 by 100 in the ground truth.*photo is 100 by 200"):
        scene((200, 100), TURNED[0], (100, 200), [SMALL, SMALL])
