"""Mistakes in making a run are named, from files and in a loop, and their look-alikes are not."""

import gzip
import json

import pytest
from oracle import quietly
from writers import per_image

import detmap


def warning_of(truth, results):
    """The last. A loop gives it too."""
    evaluator = detmap.Evaluator(box_format="xywh")
    evaluator.update(*zip(*per_image(truth, results), strict=True))
    warning = quietly(detmap.evaluate, truth, results).warnings[-1]
    assert quietly(evaluator.compute).warnings[-1][-16:] == warning[-16:]
    return warning


@pytest.mark.parametrize(
    "again",
    [lambda row: True, lambda row: row["image_id"] < 3, lambda row: row["category_id"] == 1],
    ids=["the run", "a sampler's padding", "one class's file"],
)
def test_repeated_detections(again, warehouse):
    truth, results = warehouse
    repeats = list(filter(again, results))
    warning = warning_of(truth, results + repeats)
    assert f"{len(repeats)} detections of" in warning and "repeat an earlier one" in warning
    assert warning.endswith("AP50 would be 0.84.")


def test_one_score_for_all_is_named_and_one_chance_repeat_is_not(warehouse):
    truth, results = warehouse
    tied = [row | {"score": 0.5} for row in results]
    warning = warning_of(truth, [*tied, tied[0]])
    assert "every score is 0.5" in warning and warning.endswith("pass no_scores=True.")
    assert detmap.evaluate(truth, [*tied, tied[0] | {"score": 0.6}]).warnings == []


def test_labels_copied_into_the_predictions(warehouse):
    truth, results = warehouse
    copies = [row | {"score": 1} for row in truth["annotations"] if not row["iscrowd"]]
    warning = warning_of(truth, copies + results)
    assert "195 detections have a score of 1" in warning and warning.endswith("would be 0.84.")
    assert detmap.evaluate(truth, copies).warnings == []  # a test of the tool


def test_saturated_scores_are_no_copies(warehouse):
    truth, results = warehouse
    found = [row | {"score": min(1, 2 * row["score"])} for row in results]
    assert detmap.evaluate(truth, found).warnings == []


@pytest.mark.parametrize("every", [1, 4])
def test_single_objects_marked_as_crowds(every, warehouse):
    truth, results = warehouse
    objects = [row for row in truth["annotations"] if not row["iscrowd"]]
    marked = [row | {"iscrowd": int(at and at % every == 0)} for at, row in enumerate(objects)]
    warning = warning_of(truth | {"annotations": marked}, results)
    fixed = detmap.evaluate(truth | {"annotations": marked}, results, rule="crowds=counted")
    assert "seem to be single objects" in warning
    assert warning.endswith(f"rule='crowds=counted': AP50 would be {fixed.metrics['AP50']:.2f}.")


def test_many_real_crowds_are_no_mistake(warehouse):
    truth, results = warehouse
    region = {"bbox": [0, 0, 1280, 700], "area": 896_000, "iscrowd": 1}
    truth["annotations"] += [row | region | {"id": -row["id"]} for row in truth["annotations"]]
    assert detmap.evaluate(truth, results).warnings == []


def test_difficult_objects_marked_as_crowds_are_no_mistake(shared):
    folder = shared / "data/voc07"
    truth = json.loads(gzip.decompress((folder / "gt.json.gz").read_bytes()))
    for row in truth["annotations"]:
        row["iscrowd"] = row.pop("difficult", 0)
    assert detmap.evaluate(truth, folder / "yolov2.json.gz").warnings == []


@pytest.mark.parametrize(("label", "options"), [(1, {}), (0, {"class_map": "+1"})])
def test_a_single_class_run(label, options, warehouse):
    truth, results = warehouse
    found = [row | {"category_id": label} for row in results]
    fixed = detmap.evaluate(truth, found, class_agnostic=True, **options)
    remedy = "class_agnostic=True" + (", class_map='+1'" if options else "")
    assert f"With {remedy}, AP50 would be {fixed.metrics['AP50']:.2f}." in warning_of(truth, found)


def test_the_map_offered_holds_only_pairs_that_help():
    def rows(*classes, **more):
        return [
            {"image_id": image, "category_id": name, "bbox": box, **more}
            for image in range(6)
            for name, box in classes
        ]

    person = [10, 10, 90, 80]
    sofa = [10, 10, 100, 100]
    tv = [300, 0, 50, 50]
    truth = rows(("person", person), ("sofa", sofa), ("tvmonitor", tv))
    sound = rows(("person", person), ("tvmonitor", tv), score=0.8)
    others = rows(("people", person), score=0.9) + rows(("tv", tv), score=0.1)
    found = sound + rows(("couch", sofa), score=0.7)
    for results in found + others, others + found:
        warning = quietly(detmap.evaluate, truth, results).warnings[-1]
        [offered] = json.loads(warning[warning.index("{") :]).items()
        assert offered == ("couch", "sofa") and "coco-voc" not in warning
    assert detmap.evaluate(truth, sound + rows(("people", person), score=0.9)).warnings == []
