"""Masks against pycocotools: its bytes, its numbers, and what it should have refused."""

import json

import numpy as np
import pytest
from common import INTERPRETED, run
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracle import pycocotools, quietly
from pycocotools import mask as theirs
from scenes import POLYGONS, mask_scenes

import detmap
from detmap.compat import mask
from detmap.io.formats import coco
from detmap.io.parsing import json_scan
from detmap.scoring import accumulate

pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
SIDES = st.integers(1, 24)
STACKS = arrays(np.uint8, st.tuples(SIDES, SIDES, st.integers(1, 4)), elements=st.integers(0, 1))
SQUARE = {"image_id": 1, "category_id": 1, "segmentation": [[2, 2, 8, 2, 8, 8, 2, 8]]}


def dataset(*annotations, **image):
    images = [{"id": 1, "height": 10, "width": 12} | image]
    return {"images": images, "annotations": list(annotations), "categories": [{"id": 1}]}


@given(st.lists(POLYGONS, min_size=1, max_size=4), SIDES, SIDES)
def test_polygons_give_the_same_bytes(polygons, height, width):
    polygons += [polygons[0][:2] * 3, polygons[0][:4], polygons[0][:2], polygons[0] * 2]
    rles = mask.frPyObjects(polygons, height, width)
    assert rles == theirs.frPyObjects(polygons, height, width)
    for intersect in 0, 1:
        assert mask.merge(rles[:3], intersect) == theirs.merge(rles[:3], intersect)
    assert mask._of_segmentation(polygons, height, width) == theirs.merge(rles)


@pytest.mark.skipif(INTERPRETED, reason="too slow")
def test_many_polygons_on_and_off_the_fine_grid():
    rng = np.random.default_rng(0)
    for places, reach in (0, 60), (1, 60), (2, 300), (9, 4000):
        polygons = rng.uniform(-reach / 2, reach, (1500, 10)).round(places).tolist()
        assert mask.frPyObjects(polygons, 97, 131) == theirs.frPyObjects(polygons, 97, 131)


@given(STACKS, st.data())
def test_dense_masks_give_the_same_bytes_and_measures(stack, data):
    rles = theirs.encode(np.asfortranarray(stack))
    by_row = np.ascontiguousarray(stack.transpose(2, 0, 1)).transpose(1, 2, 0)
    for spelling in np.asfortranarray(stack), stack, by_row, by_row * np.uint8(255), stack > 0:
        assert mask.encode(spelling) == rles
    for name in "decode", "area", "toBbox":
        for argument in rles, rles[0]:
            ours, expected = getattr(mask, name)(argument), getattr(theirs, name)(argument)
            assert np.array_equal(ours, expected) and ours.dtype == expected.dtype
    crowd = data.draw(st.lists(st.integers(0, 1), min_size=len(rles), max_size=len(rles)))
    assert np.array_equal(mask.iou(rles[::-1], rles, crowd), theirs.iou(rles[::-1], rles, crowd))
    boxes = theirs.toBbox(rles) + 0.3
    assert np.array_equal(mask.iou(boxes, boxes, crowd), theirs.iou(boxes, boxes, crowd))
    assert mask.frPyObjects(boxes, 9, 7) == theirs.frPyObjects(boxes, 9, 7)


@given(st.lists(st.integers(0, 40) | st.integers(0, 10**8), min_size=1, max_size=12))
def test_lists_of_lengths_give_the_same_bytes(lengths):
    rle = {"size": [sum(lengths), 1], "counts": lengths}
    packed = mask.frPyObjects(rle, *rle["size"])
    assert packed == theirs.frPyObjects(rle, *rle["size"])
    assert mask.area(packed) == sum(lengths[1::2])


def lengths_of(text):
    """A plain reader of packed text. None if it is malformed."""
    lengths, digits = [], []
    for code in (byte - 48 for byte in text):
        digits.append(code & 31)
        if not 0 <= code < 64 or len(digits) > 7:
            return None
        if code < 32:
            value = sum(digit << 5 * place for place, digit in enumerate(digits))
            value -= (code >= 16) << 5 * len(digits)
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            digits = []
    return None if digits or min(lengths, default=0) < 0 else lengths


@pytest.mark.parametrize("seed", range(1 if INTERPRETED else 5))
def test_a_malformed_rle_is_refused_and_a_sound_one_is_not(seed):
    rng, outcomes = np.random.default_rng(seed), set()
    for _ in range(60 if INTERPRETED else 400):
        pixels = np.asfortranarray(rng.random(rng.integers(1, 30, 2)) < rng.random() ** 3)
        sound = theirs.encode(pixels.astype(np.uint8))
        text = bytearray(sound["counts"])
        for _ in range(rng.integers(3)):
            at, alphabet = (
                rng.integers(len(text) + 1),
                [(48, 112), (0, 256), (96, 112)][rng.integers(3)],
            )
            text[at : at + rng.integers(3)] = bytes(
                rng.integers(*alphabet, rng.integers(9)).tolist()
            )
        rle, lengths = sound | {"counts": bytes(text)}, lengths_of(text)
        outcomes.add(valid := lengths is not None and sum(lengths) == pixels.size)
        if valid:
            assert np.array_equal(mask.decode(rle), theirs.decode(rle))
            continue
        for use in mask.decode, mask.area, lambda r, s=sound: mask.iou([r], [s], [0]):
            with pytest.raises(detmap.InputError, match="does not describe a mask"):
                use(rle)
    assert outcomes == {True, False}


@given(mask_scenes())
def test_scenes_score_as_in_pycocotools(tmp_path_factory, scene):
    expected = pycocotools(*scene, "segm")
    paths = [tmp_path_factory.getbasetemp() / name for name in ("mask-gt.json", "mask-dt.json")]
    for path, document, role in zip(paths, scene, ("annotation", "detection"), strict=True):
        path.write_text(json.dumps(document))
        json_scan.scan(path, "x", role, "segm")  # raises if the fast path gives up
    for sources in scene, paths:
        result = quietly(detmap.evaluate, *sources, geometry="segm")
        assert result.stats == expected.stats.tolist()
        assert np.array_equal(accumulate.coco_arrays(result.matches)[0], expected.eval["precision"])


@given(st.data())
def test_the_scanner_reads_a_damaged_shape_as_the_library_does(tmp_path_factory, data):
    text = data.draw(
        st.sampled_from(
            [
                "[[1,2.5,3,4], [ 5 ,6e1]]",
                '{"size":[2,3],"counts":"1\\\\23"}',
                "[1,2]",
                "null",
                '{ "counts" : [1, 5], "size": [2, 3.0] }',
                "[[]]",
                "[[],[]]",
            ]
        )
    )
    for _ in range(data.draw(st.integers(0, 2))):
        at = data.draw(st.integers(0, len(text)))
        new = data.draw(st.sampled_from(["", "[", "]", "[]", ",", '"', "-", "1", " ", "{}", "\\"]))
        text = text[:at] + new + text[at + data.draw(st.integers(0, 3)) :]
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(f'[{{"image_id":1,"category_id":1,"segmentation":{text}}}]')
    try:
        scanned = json_scan.scan(path, "x", "detection", "segm").outlines
    except json_scan.Unrecognised:
        return
    parsed = coco.from_parsed(json.loads(path.read_text()), "x", "detection", "segm").outlines
    for name in "table", "text", "numbers":
        np.testing.assert_array_equal(getattr(scanned, name), getattr(parsed, name))


@pytest.mark.skipif(INTERPRETED, reason="too slow")
def test_coco100(shared, monkeypatch):
    monkeypatch.setattr(json_scan, "BLOCK_BYTES", 1 << 14)
    files = shared / "data/coco100/gt.json", shared / "data/coco100/segm.json"
    outcome = run("compare", *files, "--geometry", "segm", "--json")
    document = json.loads(outcome.stdout)
    assert (document["max_difference"], document["max_curve_difference"]) == (0, 0)
    assert document["metrics"][0]["detmap"] == pytest.approx(0.319545, abs=1e-6)
    assert outcome.stderr == ""
    assert "Pass --geometry segm" in run("eval", *files).stderr


@given(mask_scenes(), st.sampled_from(["bool", "soft", "rle"]))
def test_the_evaluator_takes_dense_masks(scene, spelling):
    truth, results = scene
    size = truth["images"][0]["height"], truth["images"][0]["width"]
    for record in truth["annotations"] + results:
        record["segmentation"] = quietly(mask._of_segmentation, record["segmentation"], *size)
    results = [{key: value for key, value in row.items() if key != "bbox"} for row in results]

    def entry(records, image, **fields):
        own = [record for record in records if record["image_id"] == image["id"]]
        rles = [record["segmentation"] for record in own]
        dense = np.array([mask.decode(rle) for rle in rles]).reshape(-1, *size)
        masks = {"bool": dense > 0, "soft": 0.2 + 0.5 * dense[:, None], "rle": rles}[spelling]
        columns = {key: [record[field] for record in own] for key, field in fields.items()}
        return {"image_id": image["id"], "masks": masks} | columns

    fed, known = detmap.Evaluator(geometry="segm"), detmap.Evaluator(geometry="segm", gt=truth)
    for image in truth["images"] * 2:
        found = entry(results, image, labels="category_id", scores="score")
        marks = {"labels": "category_id", "area": "area", "iscrowd": "iscrowd"}
        fed.update([found], [entry(truth["annotations"], image, **marks)])
        known.update([found])
    expected = pycocotools(truth, results, "segm").stats.tolist()
    assert quietly(fed.compute).stats == quietly(known.compute).stats == expected


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ({"size": [12, 10], "counts": [120]}, "mask is 12 by 10 pixels, but its image is 10 by 12"),
        ({"size": [10, 12], "counts": [100, 21]}, "does not describe a mask of 10 by 12"),
        ({"size": [10, 12], "counts": [121, -1]}, "does not describe"),
        ({"size": [10, 12], "counts": [100.5, 19.5]}, "does not describe"),
        ({"size": [10, 12], "counts": "b'h3'"}, "does not describe"),
        ({"counts": "h3"}, "segmentation is no mask"),
        ([[1, 1, 5, 5, 1, 5], [1, 1, 5, 5, 1]], "odd count"),
        ([[1, 1, 5, 5, 1, 1e9]], "pass the limit"),
        ([[1, 1, 5, 5, 1, float("nan")]], "segmentation is no mask"),
        ([[[1, 1], [5, 5], [1, 5]]], "segmentation is no mask"),
        ([], "segmentation is missing"),
    ],
)
def test_a_bad_mask_is_named_or_skipped(segmentation, message, save):
    results = [SQUARE | {"score": 0.5}, SQUARE | {"segmentation": segmentation, "score": 0.9}]
    for dt in results, save("dt.json", results):
        with pytest.raises(detmap.InputError, match=f"detection 2: .*{message}"):
            detmap.evaluate(dataset(SQUARE), dt, geometry="segm")
        with pytest.warns(detmap.DetmapWarning, match="left out 1 invalid"):
            result = detmap.evaluate(dataset(SQUARE), dt, geometry="segm", skip_invalid=True)
        assert result.metrics["AP"] == pytest.approx(1)


def test_suspicious_masks_are_scored_with_a_warning():
    box = {"image_id": 1, "category_id": 1, "bbox": [2, 2, 6, 6], "score": 1}
    with pytest.warns(detmap.DetmapWarning, match="whole box is taken"):
        assert detmap.evaluate(dataset(SQUARE), [box], geometry="segm").stats[0] > 0.99
    with pytest.warns(detmap.DetmapWarning, match="four numbers are two points"):
        flat = box | {"segmentation": [[2, 2, 6, 6]]}
        assert detmap.evaluate(dataset(SQUARE), [flat], geometry="segm").stats[0] == 0
    with pytest.raises(detmap.InputError, match="size is not known"):
        detmap.evaluate(dataset(SQUARE, height=None), [], geometry="segm")
    with pytest.raises(detmap.InputError, match="gives no shapes for the geometry segm"):
        detmap.evaluate(dataset({**box, "score": None}), [], geometry="segm")
    with pytest.raises(detmap.InputError, match="Threshold the masks"):
        entry = {"masks": np.full((1, 4, 4), -3.0), "labels": [1], "scores": [1]}
        detmap.Evaluator(geometry="segm").update([entry], [entry])


def test_yolo_polygons_and_dense_columns(save):
    pixels = np.zeros((1, 10, 12), bool)
    pixels[0, 2:8, 2:8] = True
    columns = {"image_id": [1], "category_id": [1], "score": [0.9], "segmentation": pixels}
    fractions = np.reshape(SQUARE["segmentation"], (4, 2)) / (12, 10)
    folder = save("run/1.txt", f"1 {' '.join(map(str, fractions.ravel()))} 0.9").parent
    for dt in columns, folder:
        assert detmap.evaluate(dataset(SQUARE), dt, geometry="segm", iou=1).stats[0] > 0.99
