"""A mistake is named, with its fix and what that would give. A weak model is left alone."""

import json
import random

import pytest
from common import run
from oracle import quietly
from writers import Writer, corners, fractions

import detmap
from detmap.io.join.class_maps import parse
from detmap.support.advice import with_keywords

FRAME = {"width": 1280, "height": 720}


def reboxed(change):
    return lambda row: row | {"bbox": list(change(row))}


def relabelled(change):
    return lambda row: row | {"category_id": change(row["category_id"])}


MISTAKES = {
    "--class-map +1": (relabelled(lambda label: label - 1), {"class_map": "+1"}),
    "--class-map -1": (relabelled(lambda label: label + 1), {"class_map": -1}),
    "--box-format xyxy": (reboxed(corners), {"box_format": "xyxy"}),
    "--box-format cxcywh": (
        reboxed(lambda row: fractions(row, {"width": 1, "height": 1})[:2] + row["bbox"][2:]),
        {"box_format": "cxcywh"},
    ),
    "--box-format cxcywh --normalized": (
        reboxed(lambda row: fractions(row, FRAME)),
        {"box_format": "cxcywh", "normalized": True},
    ),
    "--normalized": (
        reboxed(lambda row: (v / s for v, s in zip(row["bbox"], [1280, 720] * 2, strict=True))),
        {"normalized": True},
    ),
    "--box-format xyxy and --class-map +1": (
        lambda row: row | {"bbox": corners(row), "category_id": row["category_id"] - 1},
        {"box_format": "xyxy", "class_map": 1},
    ),
    "a --class-map file that pairs them": (
        relabelled(lambda label: label * 2 % 5 + 1),
        {"class_map": {n * 2 % 5 + 1: n for n in range(1, 6)}},
    ),
    "x and y swapped in the detections": (
        reboxed(lambda row: (row["bbox"][at] for at in (1, 0, 3, 2))),
        None,
    ),
}


@pytest.mark.parametrize("remedy", MISTAKES)
def test_the_fix_is_named_and_gives_what_was_promised(remedy, warehouse, save):
    (spoil, options), (truth, results) = MISTAKES[remedy], warehouse
    sound, spoiled = detmap.evaluate(truth, results), list(map(spoil, results))
    result = quietly(detmap.evaluate, truth, spoiled)
    assert result.metrics["AP50"] < 0.3
    promise = f"with {remedy}, AP50 would be {sound.metrics['AP50']:.2f}."
    assert with_keywords(promise) in result.warnings[-1]
    files = save("gt.json", truth), save("dt.json", spoiled)
    assert promise in json.loads(run("eval", *files, "--json").stdout)["warnings"][-1]
    if options:
        assert detmap.evaluate(truth, spoiled, **options).stats == pytest.approx(
            sound.stats, abs=1e-12
        )


@pytest.mark.parametrize(("class_map", "first"), [("coco80", 60), ("-1,coco80", 61)])
def test_eighty_classes_for_ninety_one(class_map, first, warehouse):
    truth, results = warehouse
    ids = dict(zip(range(1, 6), [67, 70, 72, 73, 74], strict=True))
    truth["annotations"] = list(map(relabelled(ids.get), truth["annotations"]))
    truth["categories"] = [
        category | {"id": ids[category["id"]]} for category in truth["categories"]
    ]
    result = quietly(
        detmap.evaluate, truth, list(map(relabelled(lambda label: label - 1 + first), results))
    )
    assert f"with class_map='{class_map}', AP50 would be 0.84" in result.warnings[-1]
    assert [parse("coco80")(label) for label in (0, 11, 79)] == [1, 13, 90]


@pytest.mark.parametrize(
    ("how", "scale", "margin"),
    [("letterboxed", 0.5, 140), ("stretched", 640 / 720, 0), ("padded at one end", 0.5, 0)],
)
def test_boxes_left_at_the_networks_size(how, scale, margin, warehouse):
    shrink = reboxed(
        lambda row: [(b := row["bbox"])[0] / 2, b[1] * scale + margin, b[2] / 2, b[3] * scale]
    )
    [warning] = quietly(detmap.evaluate, warehouse[0], list(map(shrink, warehouse[1]))).warnings
    assert f"input size (640 pixels, {how})" in warning
    assert warning.endswith("would be 0.84.")


def test_ground_truth_in_corners_is_noticed_even_when_the_score_is_high(warehouse):
    truth, results = warehouse
    truth["annotations"] = list(map(reboxed(corners), truth["annotations"]))
    assert (
        "gt_box_format='xyxy'"
        in quietly(detmap.evaluate, truth, list(map(reboxed(corners), results))).warnings[0]
    )


def test_one_class_under_another_name(warehouse):
    names = {category["id"]: category["name"] for category in warehouse[0]["categories"]}
    truth = list(map(relabelled(names.get), warehouse[0]["annotations"]))
    images = {row["image_id"] for row in truth}
    results = [
        relabelled((names | {2: "lift truck"}).get)(row)
        for row in warehouse[1]
        if row["image_id"] in images
    ]
    [warning] = quietly(detmap.evaluate, truth, results).warnings
    assert "'lift truck' on 'forklift'" in warning


@pytest.mark.parametrize("covered", [lambda image: image <= 30, lambda image: image % 2])
def test_detections_for_part_of_the_images(covered, warehouse):
    truth, results = warehouse[0], [row for row in warehouse[1] if covered(row["image_id"])]
    subset = quietly(detmap.evaluate, truth, results, only_detected_images=True)
    assert (
        subset.stats
        == detmap.evaluate(truth, results, image_ids={row["image_id"] for row in results}).stats
    )
    assert "left out" in subset.warnings[0]
    [warning] = quietly(detmap.evaluate, truth, results).warnings
    assert f"only_detected_images=True, AP50 would be {subset.metrics['AP50']:.2f}" in warning


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("weakness", ["loose", "random classes", "one class", "timid"])
def test_a_weak_model_gets_no_warning(weakness, seed, warehouse):
    rng, (truth, results) = random.Random(seed), warehouse
    weaken = {
        "loose": reboxed(
            lambda row: (abs(v + rng.gauss(0, 0.3) * row["bbox"][2]) for v in row["bbox"])
        ),
        "random classes": relabelled(lambda label: rng.randint(1, 5)),
        "one class": lambda row: row["category_id"] == seed + 1 and row,
        "timid": lambda row: row["score"] > 0.75 + seed / 25 and row,
    }[weakness]
    result = detmap.evaluate(truth, list(filter(None, map(weaken, results))))
    assert (result.metrics["AP50"] < 0.45, result.warnings) == (True, [])


@pytest.mark.parametrize("seed", range(5))
def test_a_score_near_zero_comes_with_its_evidence(seed, warehouse):
    rng, (truth, results) = random.Random(seed), warehouse
    scatter = reboxed(lambda row: [rng.uniform(0, 1100), rng.uniform(0, 600), *row["bbox"][2:]])
    results = list(map(scatter, results))
    result = quietly(detmap.evaluate, truth, results, confidence=0)
    [warning], right = result.warnings, max(row["bbox"][0] + row["bbox"][2] for row in results)
    assert warning.startswith(f"almost nothing matched: {result.operating_point.pooled.tp} of ")
    assert f" to {right:.5g} and y" in warning and "best IoU" in warning and "--" not in warning


def test_real_output_gets_no_warning(shared):
    coco, voc = shared / "data/coco100", shared / "data/voc07"
    assert detmap.evaluate(coco / "gt.json", coco / "bbox.json").warnings == []
    result = detmap.evaluate(voc / "gt.json.gz", voc / "yolov2.json.gz", protocol="voc07")
    assert (result.warnings, round(result.metrics["AP"], 8)) == ([], 0.7213806)


def test_a_score_in_the_wrong_place(warehouse, save):
    folder, options = Writer(*warehouse, save).dt_text_fractions()
    [warning] = quietly(
        detmap.evaluate, warehouse[0], folder, dt_format="yolo", names=options["names"]
    ).warnings
    assert warning.endswith(
        "dt_format='text', box_format='cxcywh', normalized=True, AP50 would be 0.84."
    )
