"""Every way into detmap gives `evaluate`'s answer."""

import gzip
import json
import pickle
import pickletools
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import distributed
import numpy as np
import pytest
from common import WAREHOUSE
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import quietly
from scenes import keypoint_scenes, mask_scenes, scenes
from writers import Writer, per_image

import detmap
from detmap import DetmapWarning, Evaluator, InputError

PROTOCOLS = ["coco", "ultralytics", "ultralytics@8.3.100", "voc", "voc07", "lvis", "openimages"]
ON_A_CLUSTER = PROTOCOLS[:5]
CLASS_LISTS = ["listed", "none", "names", "names on a list", "text labels"]
SHAPE_KEYS = {
    "bbox": {"boxes": "bbox"},
    "segm": {"masks": "segmentation"},
    "keypoints": {"keypoints": "keypoints"},
    "obb": {"boxes": "rbox"},
}


@st.composite
def cases(draw, geometry, class_list):
    """A scene with few detections' classes in the ground truth, and the options that it needs."""
    truth, results = draw(
        {"segm": mask_scenes(), "keypoints": keypoint_scenes()}.get(geometry, scenes())
    )
    for row in truth["annotations"] + results:
        if geometry == "obb":
            x, y, w, h = row["bbox"]
            row["rbox"] = [x + w / 2, y + h / 2, w, h, 0.3]
        elif geometry != "bbox" and "score" in row:
            row.pop("bbox", None)  # a batch's predictions are sized by their shapes
    names = {category["id"]: category["name"] for category in truth["categories"]}
    options = {"class_agnostic": draw(st.booleans()), "geometry": geometry}
    if class_list in ("listed", "none", "names on a list"):
        results.append(results[0] | {"category_id": 77})
    if class_list == "names on a list":  # the model numbers its classes in its own way
        options["names"] = {label + 100: name for label, name in names.items()}
        results = [row | {"category_id": row["category_id"] + 100} for row in results]
    elif class_list != "listed":
        del truth["categories"]
    if class_list == "names":
        options["names"] = names
    if class_list == "text labels":
        for row in truth["annotations"] + results:
            row["category_id"] = names[row["category_id"]]
    return truth, results, options


def entries(truth, rows, geometry, **keys):
    keys |= SHAPE_KEYS[geometry] | {"labels": "category_id"}
    if geometry == "keypoints" and "scores" not in keys:
        keys["boxes"] = "bbox"
    return [
        image
        | {"image_id": image["id"]}
        | {n: [r[key] for r in rows if r["image_id"] == image["id"]] for n, key in keys.items()}
        for image in truth["images"]
    ]


def streamed(batches, **options):
    """An image to a chunk, over two evaluators that overlap, through a pickle."""
    first, second = (Evaluator(box_format="xywh", **options) for _ in range(2))
    with mock.patch("detmap.streaming.stream.PENDING_BOXES", 1):
        for place, batch in enumerate(batches):
            for evaluator in [first, second] if place == 0 else [(first, second)[place % 2]]:
                evaluator.update(*([entry] for entry in batch))
    first.merge(pickle.loads(pickle.dumps(second)))
    return first


def figures(result):
    counts = [(join.joined, join.total) for join in (result.reading.images, result.reading.classes)]
    return result.to_dict() | {"warnings": None, "reading": counts}


@pytest.mark.long
@pytest.mark.parametrize("class_list", CLASS_LISTS)
@pytest.mark.parametrize("geometry", SHAPE_KEYS)
@settings(max_examples=max(settings.default.max_examples // 24, 2))
@given(data=st.data())
def test_every_entry_point_gives_evaluates_answer(geometry, class_list, data):
    truth, results, options = data.draw(cases(geometry, class_list))
    doubted = data.draw(st.sampled_from(PROTOCOLS))
    # The search for a low score's cause is most of the cost and gives only a warning, so it runs once.
    no_search = mock.patch("detmap.diagnostics.rescoring.misreading", return_value=None)
    with tempfile.TemporaryDirectory() as folder:
        for protocol in PROTOCOLS:
            with nullcontext() if protocol == doubted else no_search:
                quietly(check_all, truth, results, options | {"protocol": protocol}, Path(folder))


def check_all(truth, results, options, folder):
    geometry, saved = options["geometry"], folder / "saved.npz"
    whole = detmap.evaluate(truth, results, save_matches=saved, **options)
    assert figures(detmap.merge(saved)) | {"deviations": whole.deviations} == figures(whole)

    preds = entries(truth, results, geometry, scores="score")
    evaluator = streamed(zip(preds), gt=truth, **options)
    assert figures(evaluator.compute()) == figures(whole)
    evaluator.save(saved)
    assert detmap.merge(saved).stats == whole.stats
    if "categories" not in truth:
        targets = entries(truth, truth["annotations"], geometry, area="area", iscrowd="iscrowd")
        fed = streamed(zip(preds, targets, strict=True), **options)
        assert figures(fed.compute()) == figures(whole)

    if whole.metrics["AP"] is not None:
        assert (
            detmap.diff(truth, results, results, bootstrap=10, **options).a == whole.metrics["AP"]
        )
        assert whole.metrics["AP50"] == detmap.find_errors(truth, results, **options).AP
        rules = detmap.get_protocol(options["protocol"])
        rules = rules.replace(class_agnostic=options["class_agnostic"])
        described = {key: options[key] for key in options.keys() & {"geometry", "names"}}
        explained = detmap.explain(
            truth, results, from_protocol=rules, to_protocol=rules, **described
        )
        assert explained.start == whole.metrics["AP"]
        if whole.operating_point.pooled.precision is not None:
            choice = detmap.threshold(truth, results, **options)
            there = detmap.evaluate(truth, results, confidence=choice.confidence, **options)
            assert choice.class_mean.f1 == there.operating_point.f1


@given(scenes(), st.sampled_from(PROTOCOLS))
def test_match_gives_evaluates_true_positives(scene, protocol):
    truth, results = scene
    for row in truth["annotations"]:
        row.update(iscrowd=0, area=row["bbox"][2] * row["bbox"][3])
    found = 0
    for pred, target in per_image(truth, results):
        sides = pred["boxes"], pred["scores"], pred["labels"], target["boxes"], target["labels"]
        found += detmap.match(*sides, protocol=protocol, box_format="xywh")[:, 0].sum()
    result = quietly(detmap.evaluate, truth, results, protocol=protocol, confidence=0)
    assert found == result.operating_point.pooled.tp


def test_match_under_lvis_has_no_limit():
    boxes = np.arange(400)[:, None] * [20, 0, 20, 0] + [0, 0, 10, 10]
    assert detmap.match(boxes, np.ones(400), [1] * 400, boxes, [1] * 400, protocol="lvis").all()


@pytest.fixture(scope="module")
def client():
    """Its worker is in this process. tests/dask has a cluster of processes."""
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as own:
        yield own


@pytest.mark.long
@pytest.mark.parametrize("class_list", CLASS_LISTS)
@settings(max_examples=max(settings.default.max_examples // 24, 2))
@given(data=st.data())
def test_dask_gives_evaluates_answer(class_list, client, data):
    truth, results, options = data.draw(cases("bbox", class_list))
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("detmap.dask.pieces.BYTES_PER_PIECE", 500),
    ):
        (lines := Path(folder, "dt.jsonl")).write_text("\n".join(map(json.dumps, results)))
        for protocol in ON_A_CLUSTER:
            whole = quietly(detmap.evaluate, truth, lines, protocol=protocol, **options)
            spread = quietly(
                detmap.dask.evaluate, truth, lines, scheduler=client, protocol=protocol, **options
            )
            assert (figures(spread), spread.reading) == (figures(whole), whole.reading)


@pytest.mark.long
def test_dask_numbers_the_classes_from_the_whole_file(warehouse, save, client, monkeypatch):
    monkeypatch.setattr("detmap.dask.pieces.BYTES_PER_PIECE", 3000)
    writer = Writer(*warehouse, save)
    rows = [
        row | {"image_id": writer.image(row)["file_name"], "category_id": row["category_id"] - 1}
        for row in sorted(writer.results, key=lambda row: row["category_id"])
    ]
    files = writer.gt_yolo()[0], save("dt.jsonl", "\n".join(map(json.dumps, rows)))
    assert detmap.dask.evaluate(*files, scheduler=client) == detmap.evaluate(*files)


def test_an_evaluator_maps_classes_and_skips_what_is_invalid(warehouse):
    truth, results = warehouse
    results = [row | {"category_id": row["category_id"] - 1} for row in results]
    for row in results[::50]:
        row["bbox"] = [0, 0, -1, 1]
    results += [results[1] | {"category_id": 70 + n % 2, "image_id": n} for n in range(1, 10)]
    results.append(results[1] | {"image_id": 99})
    options = {"class_map": "+1", "skip_invalid": True}
    preds = entries(
        truth | {"images": [*truth["images"], {"id": 99}]}, results, "bbox", scores="score"
    )
    result = quietly(streamed(zip(preds), gt=truth, **options).compute)
    whole = quietly(detmap.evaluate, truth, results, **options)
    assert figures(result) == figures(whole) and len(whole.deviations) == 2
    skipped, strays = result.warnings
    assert f"left out {len(results[:-10:50]) + 1} invalid detections" in skipped
    assert strays.partition(": ")[2] == whole.warnings[-1].partition(": ")[2]


def test_a_label_that_is_one_of_the_names_is_that_class():
    target = {"boxes": [[0, 0, 9, 9]], "labels": ["cat"]}
    evaluator = Evaluator(names=["cat"])
    evaluator.update([target | {"scores": [1], "labels": [0]}], [target])
    assert [(row.name, round(row.AP, 9)) for row in evaluator.compute().per_class] == [("cat", 1)]


def test_spellings_of_a_class_meet_across_chunks():
    hit = {"boxes": [[0, 0, 9, 9]], "labels": ["cat"], "scores": [0.5], "image_id": 1}
    false = hit | {"labels": ["Cat"], "scores": [0.9], "image_id": 2}
    result = streamed([(hit, hit), (false, {"boxes": [], "labels": [], "image_id": 2})]).compute()
    assert [round(row.AP, 9) for row in result.per_class] == [0.5]


def test_detr_through_an_evaluator_joins_by_name(shared):
    folder = shared / "data/voc100"
    options = {"protocol": "voc", "names": folder / "id2label.json"}
    gt = folder / "annotations"
    results = json.loads(gzip.decompress((folder / "detr-512.json.gz").read_bytes()))
    images = {"images": [{"id": key} for key in {row["image_id"] for row in results}]}
    preds = entries(images, results, "bbox", scores="score")
    result = quietly(streamed(zip(preds), gt=gt, **options).compute)
    assert result.stats == quietly(detmap.evaluate, gt, results, **options).stats
    assert result.metrics["AP"] > 0.6


@pytest.mark.parametrize("gt", [None, WAREHOUSE[0]])
def test_a_pickled_evaluator_names_no_class(gt, warehouse):
    evaluator = streamed(per_image(*warehouse), gt=gt, protocol="lvis")
    words = {
        word for _, word, _ in pickletools.genops(pickle.dumps(evaluator)) if type(word) is str
    }
    assert {word for word in words if word.startswith("detmap")} == {"detmap.stored"}
    state = evaluator.__getstate__()
    state["_stream"]["format_version"] += 1
    with pytest.raises(InputError, match="later detmap"):
        Evaluator().__setstate__(state)


def test_a_warning_points_at_the_caller(warehouse):
    with pytest.warns(DetmapWarning) as caught:
        detmap.evaluate(warehouse[0], [*warehouse[1], warehouse[1][0] | {"category_id": 77}])
    assert [warning.filename for warning in caught] == [__file__]
