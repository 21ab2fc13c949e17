"""No scores, labels as the second side, unknown classes and merged classes."""

import json

import numpy as np
import pytest
from common import WAREHOUSE, run
from hypothesis import given
from oracle import quietly
from scenes import scenes
from writers import Writer

import detmap
from detmap import InputError

LABELS = [name.removeprefix("gt_") for name in vars(Writer) if name.startswith("gt_")]
RESULTS = [name.removeprefix("dt_") for name in vars(Writer) if name.startswith("dt_")]


def without(key, rows):
    return [{name: value for name, value in row.items() if name != key} for row in rows]


def batches(truth, results):
    def entry(rows, image):
        own = [row for row in rows if row["image_id"] == image["id"]]
        keys = {"boxes": "bbox", "labels": "category_id", "scores": "score", "iscrowd": "iscrowd"}
        columns = {key: [row[name] for row in own] for key, name in keys.items() if name in rows[0]}
        return columns | {"image_id": image["id"]}

    return [([entry(results, own)], [entry(truth["annotations"], own)]) for own in truth["images"]]


@pytest.mark.parametrize("kind", LABELS)
def test_any_format_of_labels_can_be_the_second_side(kind, warehouse, save):
    truth, results = warehouse
    truth["annotations"] = [row for row in truth["annotations"] if not row["iscrowd"]]
    other = [
        row | {"iscrowd": 0, "id": at, "area": 50}
        for at, row in enumerate(without("score", results))
    ]
    first, options = getattr(
        Writer(truth, [], lambda name, own: save(f"one/{name}", own)), f"gt_{kind}"
    )()
    writer = Writer(truth | {"annotations": other}, [], lambda name, own: save(f"two/{name}", own))
    second, _ = getattr(writer, f"gt_{kind}")()
    expected = quietly(detmap.evaluate, truth, results, no_scores=True)
    for gt in [first] if kind in ("mot", "visdrone") else [first, truth]:
        own = options if gt is first else {k: v for k, v in options.items() if k == "names"}
        box_format = options.get("gt_box_format")
        result = quietly(detmap.evaluate, gt, second, no_scores=True, **own, box_format=box_format)
        assert result.metrics["F1_50"] == pytest.approx(expected.metrics["F1_50"], abs=1e-9)


@pytest.mark.parametrize("kind", [own for own in RESULTS if own not in ("mot", "columns")])
def test_a_file_with_scores_is_read_as_detections_and_they_play_no_part(kind, warehouse, save):
    found, options = getattr(Writer(*warehouse, save), f"dt_{kind}")()
    scored = quietly(detmap.evaluate, warehouse[0], found, **options, confidence=-1)
    result = quietly(detmap.evaluate, warehouse[0], found, **options, no_scores=True)
    assert result.operating_point.pooled.tp >= scored.operating_point.pooled.tp
    assert result.accumulated.detections == scored.accumulated.detections


def test_labels_against_themselves_leave_out_the_crowds():
    result = json.loads(run("eval", WAREHOUSE[0], WAREHOUSE[0], "--no-scores", "--json").stdout)
    assert result["metrics"] == dict.fromkeys(["F1", "precision_50", "recall_50", "F1_50"], 1)
    assert "crowd" in result["deviations"][-1] and result["warnings"] == []


def test_missing_scores_name_the_flag(warehouse, save):
    truth, results = warehouse
    some = [*results[:5], *without("score", results[5:])]
    labels = Writer(*warehouse, save)
    seconds = save("none.json", without("score", results)), save("some.json", some), WAREHOUSE[0]
    for second in *seconds, labels.gt_voc()[0], labels.gt_cvat()[0], labels.gt_yolo_labels()[0]:
        outcome = run("eval", WAREHOUSE[0], second)
        assert outcome.exit_code == 2 and "--no-scores" in outcome.stderr, second
    with pytest.raises(InputError, match="no_scores=True"):
        detmap.Evaluator(box_format="xywh").update(*batches(truth, without("score", results))[0])


@pytest.mark.parametrize(
    "words",
    [
        ["eval", "--confidence", 0.5],
        ["eval", "--max-detections", 5],
        ["eval", "--metrics", "AUROC"],
        ["threshold"],
        ["tune"],
    ],
)
def test_what_needs_scores_is_refused(words):
    outcome = run(words[0], *WAREHOUSE, *words[1:], "--no-scores")
    assert outcome.exit_code == 2 and "needs scores" in outcome.stderr


@pytest.mark.parametrize(
    "protocol", ["coco", "voc", "ultralytics", "lvis", "openimages", "crowdhuman"]
)
def test_every_entry_point_gives_one_answer_without_scores(protocol, warehouse, tmp_path):
    truth, results = warehouse[0], without("score", warehouse[1])
    options = {"protocol": protocol, "no_scores": True, "metrics": "MAE"}
    saved = tmp_path / "a.npz"
    result = quietly(detmap.evaluate, truth, results, **options, save_matches=saved)
    evaluator = detmap.Evaluator(**options, gt=truth, box_format="xywh")
    for found, _ in batches(truth, results):
        evaluator.update(found)
    assert (
        quietly(evaluator.compute).metrics
        == quietly(detmap.merge, [saved]).metrics
        == result.metrics
    )
    assert result.headline == "F1" and not any(name.startswith("AP") for name in result.metrics)
    assert result.metrics["F1_50"] == quietly(result.errors).AP
    worse = quietly(
        detmap.diff, truth, results, results[::2], bootstrap=50, protocol=protocol, no_scores=True
    )
    assert (worse.metric, worse.verdict) == ("F1", "worse") and worse.per_class


def test_a_free_text_class_is_false_on_request():
    truth = {"a.jpg": {"boxes": [[0, 0, 9, 9]], "labels": ["cat"]}}
    found = {"a.jpg": {"boxes": [[0, 0, 9, 9], [20, 0, 29, 9]], "labels": ["Cat", "a red mug"]}}
    listed = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    for gt in truth, listed:
        for asked, precision in (False, 1), (True, 0.5):
            options = {"no_scores": True, "count_unknown_classes": asked}
            assert (
                quietly(detmap.evaluate, gt, found, **options).metrics["precision_50"] == precision
            )
            evaluator = detmap.Evaluator(gt=gt, **options)
            evaluator.update(found)
            assert quietly(evaluator.compute).metrics["precision_50"] == precision


def rewritten(truth, results, members, name):
    def moved(rows):
        return [
            row | {"category_id": min(members)} if row["category_id"] in members else row
            for row in rows
        ]

    others = [own for own in truth["categories"] if own["id"] not in members]
    categories = [*others, {"id": min(members), "name": name}]
    return truth | {"annotations": moved(truth["annotations"]), "categories": categories}, moved(
        results
    )


@given(scenes())
def test_merged_classes_are_both_files_rewritten(scene):
    members = scene[0]["categories"][:2]
    by_hand = quietly(detmap.evaluate, *rewritten(*scene, [own["id"] for own in members], "both"))
    for key in "name", "id":
        merged = quietly(
            detmap.evaluate, *scene, merge_classes={"both": [own[key] for own in members]}
        )
        assert (merged.metrics, merged.per_class) == (by_hand.metrics, by_hand.per_class)
        assert np.array_equal(merged.outcomes().confusion(), by_hand.outcomes().confusion())


def test_merging_in_every_entry_point(warehouse, save):
    truth, results = warehouse
    ids = {own["name"]: own["id"] for own in truth["categories"]}
    members = [ids["pallet"], ids["crate"]]
    by_hand = rewritten(truth, results, members, "load")
    expected = detmap.evaluate(*by_hand).per_class
    outcome = run("eval", *WAREHOUSE, "--merge-classes", "load=Pallet, crate", "--json")
    assert json.loads(outcome.stdout)["per_class"] == expected
    named = [
        row | {"category_id": "load"} if row["category_id"] in members else row for row in results
    ]
    assert detmap.evaluate(truth, named, merge_classes="load=pallet,crate").per_class == expected
    only = detmap.evaluate(truth, results, merge_classes="load=pallet,crate", classes="load")
    assert [row.AP for row in only.per_class] == [row.AP for row in expected if row.name == "load"]
    names = {key: name for name, key in ids.items()}
    for given_options, merge in (
        ({"gt": truth}, "pallet,crate"),
        ({"names": names}, "pallet,crate"),
        ({}, members),
    ):
        evaluator = detmap.Evaluator(
            box_format="xywh", merge_classes={"load": merge}, **given_options
        )
        for found, targets in batches(truth, results):
            evaluator.update(found, None if "gt" in given_options else targets)
            so_far = quietly(evaluator.compute)
        assert [row.AP for row in so_far.per_class] == [row.AP for row in expected]
    voc = Writer(truth, results, save).gt_voc()[0]
    rows = quietly(
        detmap.evaluate, voc, truth | {"annotations": results}, merge_classes="load=pallet,crate"
    )
    assert sorted(row.name for row in rows.per_class) == sorted(row.name for row in expected)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["load=pallet,crat"], "neither side has the class 'crat'"),
        (["a=pallet,crate", "b=crate,person"], "merged into both"),
        (["pallet,crate"], "vehicle=car,bus"),
        (["a=pallet,crate", "--protocol", "lvis"], "cannot be merged"),
    ],
)
def test_merges_that_cannot_be_made(words, message):
    outcome = run("eval", *WAREHOUSE, "--merge-classes", *words)
    assert outcome.exit_code == 2 and message in outcome.stderr
