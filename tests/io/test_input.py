"""Other spellings give the same result; what cannot be scored is refused; suspicion is warned of."""

import gzip
import json
import math

import numpy as np
import pytest
from common import WAREHOUSE
from oracle import quietly

import detmap
from detmap import DetmapWarning, InputError


@pytest.fixture(scope="module")
def clean():
    return detmap.evaluate(*WAREHOUSE)


def changed(rows, **changes):
    return [row | {key: change(row[key]) for key, change in changes.items()} for row in rows]


RESULT_SPELLINGS = {
    "bom": lambda rows: "\ufeff" + json.dumps(rows),
    "utf-16": lambda rows: json.dumps(rows).encode("utf-16"),
    "gzip": lambda rows: gzip.compress(json.dumps(rows).encode()),
    "lines": lambda rows: "\r\n\r\n".join(map(json.dumps, rows)),
    "a list per line": lambda rows: "\n".join(
        json.dumps(rows[at : at + 9]) for at in range(0, len(rows), 9)
    ),
    "data set": lambda rows: {"annotations": rows},
    "padded ids": lambda rows: changed(rows, image_id="{:06}".format, category_id=str),
    "float ids": lambda rows: changed(rows, image_id=float, category_id=float),
    "quoted numbers": lambda rows: changed(rows, score=str, bbox=lambda box: list(map(str, box))),
    "file names": lambda rows: changed(rows, image_id="val/dock_{:03}.jpg".format),
    "class names": lambda rows: changed(
        rows, category_id=["", "Person", "forklift", "pallet", "crate", "safety_cone"].__getitem__
    ),
}


@pytest.mark.parametrize("spelling", RESULT_SPELLINGS)
def test_spellings_of_the_results(spelling, warehouse, save, clean):
    assert (
        detmap.evaluate(WAREHOUSE[0], save("dt", RESULT_SPELLINGS[spelling](warehouse[1]))) == clean
    )


@pytest.mark.parametrize(
    "flag", [bool, str, lambda value: str(bool(value)), lambda value: value or None]
)
def test_spellings_of_iscrowd(flag, warehouse, save, clean):
    truth = warehouse[0] | {"annotations": changed(warehouse[0]["annotations"], iscrowd=flag)}
    assert detmap.evaluate(save("gt.json", truth), WAREHOUSE[1]) == clean


@pytest.mark.parametrize("offset", [-1, 2**53, 2**63, 2**70])
def test_ids_from_zero_or_past_any_machine_word(offset, warehouse, save, clean):
    truth, results = warehouse
    shift = offset.__add__
    truth["images"] = changed(truth["images"], id=shift)
    truth["annotations"] = changed(truth["annotations"], id=shift, image_id=shift)
    assert detmap.evaluate(save("gt", truth), save("dt", changed(results, image_id=shift))) == clean


def test_missing_area_comes_from_the_box(warehouse, save):
    truth, results = warehouse
    for annotation in truth["annotations"]:
        annotation["area"] = annotation["bbox"][2] * annotation["bbox"][3]
    expected = detmap.evaluate(truth, results)
    for annotation in truth["annotations"][::2]:
        del annotation["area"], annotation["id"]
    assert (
        detmap.evaluate(save("gt", truth), results) == detmap.evaluate(truth, results) == expected
    )


def test_columns(warehouse, clean):
    truth, results = warehouse
    gt, dt = (
        {key: np.array([row[key] for row in rows]) for key in rows[0]}
        for rows in (truth["annotations"], results)
    )
    gt |= {
        "images": np.arange(1, 41),
        "categories": {row["id"]: row["name"] for row in truth["categories"]},
    }
    assert detmap.evaluate(gt, dt) == clean
    assert (
        detmap.evaluate(gt, np.c_[dt["image_id"], dt["bbox"], dt["score"], dt["category_id"]])
        == clean
    )
    corners = np.c_[dt["bbox"][:, :2], dt["bbox"][:, :2] + dt["bbox"][:, 2:]]
    assert detmap.evaluate(gt, dt | {"bbox": corners}, box_format="xyxy").stats == clean.stats


def test_no_detections_score_zero(save):
    result = detmap.evaluate(WAREHOUSE[0], save("dt.json", "[]"))
    assert result.stats == [0.0] * 12
    assert result.operating_point.pooled == {
        "tp": 0,
        "fp": 0,
        "fn": 195,
        "precision": None,
        "recall": 0,
    }


@pytest.mark.parametrize("scale", [lambda s: 100 * s, lambda s: 20 * s - 10])
def test_the_operating_point_spans_the_scores_own_range(scale, warehouse, clean):
    result = detmap.evaluate(warehouse[0], changed(warehouse[1], score=scale))
    assert result.stats == clean.stats
    assert result.operating_point.confidence == pytest.approx(
        scale(clean.operating_point.confidence), abs=(scale(1) - scale(0)) / 50
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": math.nan}, "score is nan"),
        ({"score": math.inf}, "score is inf"),
        ({"score": None}, "score is missing"),
        ({"score": "high"}, "score is 'high'"),
        ({"score": True}, "score is True"),
        ({"bbox": [1, 2, -3, 4]}, r"\[1, 2, -3, 4\], read as xywh, has a negative width"),
        ({"bbox": [1, math.nan, 3, 4]}, "nan"),
        ({"bbox": [1, 2, 3, 1e300]}, r"1e\+300"),
        ({"bbox": [1, 2, 3]}, r"bbox is \[1, 2, 3\]"),
        ({"bbox": None}, "bbox is missing"),
        ({"image_id": 4077}, "image_id 4077 is not in the ground truth"),
        ({"image_id": 1.5}, "image_id is 1.5"),
        ({"category_id": [1]}, r"category_id is \[1\]"),
    ],
)
def test_a_bad_detection_is_named_or_skipped(change, message, warehouse, save):
    truth, results = warehouse
    path = save("dt.json", [*results[:2], results[2] | change, results[3] | change, *results[4:]])
    with pytest.raises(
        InputError,
        match=rf"dt.json, detection 3: .*{message}.*\(1 more like it\).\n.*skip_invalid=True",
    ):
        detmap.evaluate(truth, path)
    with pytest.warns(DetmapWarning, match="left out 2 invalid detections"):
        result = detmap.evaluate(truth, path, skip_invalid=True)
    assert result.stats == detmap.evaluate(truth, results[:2] + results[4:]).stats
    assert result.deviations == [f"left out 2 of {len(results)} detections as invalid"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"category_id": 99}, "category_id 99 is not among the declared"),
        ({"image_id": 99}, "image_id 99 is not among"),
        ({"area": -1}, "area is -1"),
        ({"area": math.nan}, "area is nan"),
        ({"iscrowd": 2}, "iscrowd is 2"),
        ({"bbox": [0, 0, 5, -5]}, "negative height"),
    ],
)
def test_a_bad_annotation_is_named_or_skipped(change, message, warehouse, save):
    truth, results = warehouse
    truth["annotations"][0] |= change
    path = save("gt.json", truth)
    with pytest.raises(InputError, match=f"gt.json, annotation 1: .*{message}"):
        detmap.evaluate(path, results)
    del truth["annotations"][0]
    assert (
        quietly(detmap.evaluate, path, results, skip_invalid=True).stats
        == detmap.evaluate(truth, results).stats
    )


@pytest.mark.parametrize("length", [1, 40, 41, 300, 5003, -3])
def test_a_cut_off_file(length, save):
    with pytest.raises(InputError, match=r"cut.json, line \d+.*cut off"):
        detmap.evaluate(save("cut.json", WAREHOUSE[0].read_bytes()[:length]), WAREHOUSE[1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("[{'image_id': 1, 'score': 0.5}]", "not valid JSON"),
        ("[" * 100_000, "more than 64 deep"),
        (b'[{"image_id": "caf\xe9"}]', "not UTF-8"),
        (gzip.compress(b"[]", mtime=0)[:-6], "cannot read"),
        ('{"predictions": []}', "no list of annotations"),
        ("[[1, 2, 3]]", r"detection 1: this is \[1, 2, 3\]"),
        ('[{"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1]}]', "no score"),
    ],
)
def test_unusable_files(content, message, save):
    with pytest.raises(InputError, match=message):
        detmap.evaluate(WAREHOUSE[0], save("dt.json", content))


def test_limits_on_size(save, monkeypatch):
    monkeypatch.setattr("detmap.io.sources.MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        detmap.evaluate(WAREHOUSE[0], save("dt.json.gz", gzip.compress(b" " * (3 << 20))))


def test_swapped_files():
    with pytest.raises(InputError, match="swapped"):
        detmap.evaluate(*WAREHOUSE[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"ignore": 1}, "ignore field"), ({"id": 2}, "annotation id 2 is used more")],
)
def test_suspicious_annotations_are_scored_as_written(change, message, warehouse, clean):
    warehouse[0]["annotations"][0] |= change
    with pytest.warns(DetmapWarning, match=message):
        assert detmap.evaluate(*warehouse).stats == clean.stats


def test_detections_of_an_undeclared_class_do_not_vanish_silently(warehouse, clean):
    with pytest.warns(DetmapWarning, match="no class 77, so 1 of"):
        result = detmap.evaluate(
            warehouse[0], [*warehouse[1], warehouse[1][0] | {"category_id": 77}]
        )
    assert result.stats == clean.stats


def test_no_objects_at_all(warehouse):
    with pytest.warns(DetmapWarning, match="no objects"):
        result = detmap.evaluate(warehouse[0] | {"annotations": []}, warehouse[1])
    assert result.stats == [-1] * 12
    assert set(result.metrics.values()) == {None}


def test_a_negative_size_points_to_the_format_that_has_none(warehouse):
    with pytest.raises(InputError, match=r"box_format= \(as xyxy, no size is negative\)"):
        detmap.evaluate(warehouse[0], [warehouse[1][0] | {"bbox": [5, -9, 20, -1]}])
