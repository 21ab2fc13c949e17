"""What a training loop has: Hugging Face's targets, evaluators and saved matches, as input."""

import json
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pycocotools.coco
import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly
from writers import per_image

import detmap

RETRAINED = ROOT / "fixtures/warehouse/retrained.json"
SHAPES = ROOT / "fixtures/shapes"
pytestmark = pytest.mark.filterwarnings("ignore:.*treat them as rough")


def fed(dt=WAREHOUSE[1], *, with_gt=True, **options):
    """In an odd order, by two evaluators that share an image, and through a pickle."""
    truth, results = (json.loads(path.read_text()) for path in (WAREHOUSE[0], dt))
    pairs = per_image(truth, results)[::-1]
    names = {"names": {c["id"]: c["name"] for c in truth["categories"]}}
    options |= {"gt": WAREHOUSE[0]} if with_gt else names
    halves = [detmap.Evaluator(box_format="xywh", **options) for _ in range(2)]
    for evaluator, part in zip(halves, (pairs[:25], pairs[24:]), strict=True):
        for pred, target in part:
            named = target | {"file_name": truth["images"][target["image_id"] - 1]["file_name"]}
            evaluator.update([pred], None if with_gt else [named])
    halves[0].merge(halves[1])
    return pickle.loads(pickle.dumps(halves[0]))


def saved(dt, path, **options):
    detmap.evaluate(WAREHOUSE[0], dt, save_matches=path, **options)
    return path


@pytest.mark.parametrize("options", [{}, {"iou": 0.75, "min_precision": 0.8, "per_class": True}])
def test_threshold_takes_matches(options, tmp_path):
    expected = detmap.threshold(*WAREHOUSE, **options)
    for source in (
        saved(WAREHOUSE[1], tmp_path / "a.npz"),
        fed(),
        fed(with_gt=False, keep_shapes=True),
    ):
        assert detmap.threshold(source, **options) == expected


def test_diff_takes_matches_and_files_in_any_mix(tmp_path):
    a, b = saved(WAREHOUSE[1], tmp_path / "a.npz"), saved(RETRAINED, tmp_path / "b.npz")
    expected = detmap.diff(*WAREHOUSE, RETRAINED, bootstrap=50)
    for sources in (
        (a, b),
        (None, fed(), b),
        (fed(keep_shapes=True), fed(RETRAINED)),
        (WAREHOUSE[0], a, RETRAINED),
    ):
        assert detmap.diff(*sources, bootstrap=50) == expected
    outcome = run("diff", a, b, "--bootstrap", 50, "--json")
    assert json.loads(outcome.stdout)["delta"] == expected.delta
    assert "its own ground truth" in run("threshold", WAREHOUSE[0], a).stderr


def test_matches_bring_their_protocol_and_refuse_what_needs_shapes(tmp_path):
    path = saved(WAREHOUSE[1], tmp_path / "a.npz", protocol="voc")
    assert json.loads(run("threshold", path, "--json").stdout)["protocol"] == "voc"
    for words, message in (
        (["threshold", path, "--protocol", "coco"], "cannot be changed"),
        (["threshold", path, "--iou", 0.7], "cannot be matched at IoU 0.7"),
        (["threshold", path, "--classes", 1], "classes cannot be changed"),
        (["errors", WAREHOUSE[0], path], "its own ground truth"),
        (["diff", path, saved(RETRAINED, tmp_path / "b.npz")], "cannot be changed"),
        (["diff", *WAREHOUSE], "two models' detections"),
        (["threshold", WAREHOUSE[0]], "and the detections"),
        (["convert", WAREHOUSE[0], path, "-o", tmp_path], "holds saved matches"),
    ):
        outcome = run(*words)
        assert outcome.exit_code == 2 and message in outcome.stderr, words
    with pytest.raises(detmap.InputError, match="keep_shapes=True"):
        detmap.find_errors(fed())
    with pytest.raises(detmap.InputError, match="kept no shapes"):
        fed(keep_shapes=True).merge(fed())


def test_diff_refuses_matches_of_another_ground_truth(warehouse, tmp_path):
    truth, results = warehouse
    truth["annotations"].append(truth["annotations"][0] | {"id": 9999})
    detmap.evaluate(truth, results, save_matches=tmp_path / "b.npz")
    with pytest.raises(detmap.InputError, match="other objects for one model"):
        detmap.diff(fed(), tmp_path / "b.npz")


@pytest.mark.parametrize("with_gt", [True, False])
def test_an_evaluator_that_keeps_its_shapes_feeds_every_analysis(with_gt, tmp_path):
    evaluator = fed(with_gt=with_gt, keep_shapes=True)
    for options in (
        {},
        {"protocol": "voc"},
        {"classes": ["person"], "image_ids": [1, 2, 3], "iou": 0.6},
    ):
        assert detmap.evaluate(evaluator, **options) == detmap.evaluate(*WAREHOUSE, **options)
    assert detmap.explain(evaluator) == detmap.explain(*WAREHOUSE)
    assert str(detmap.find_errors(evaluator)) == str(detmap.find_errors(*WAREHOUSE))
    findings = [
        detmap.report(*given, out=tmp_path / "r.html", bootstrap=0)
        for given in ([evaluator], WAREHOUSE)
    ]
    assert findings[0] == findings[1]
    evaluator.reset()
    with pytest.raises(detmap.InputError, match="not been fed"):
        detmap.explain(evaluator)


def test_kept_masks_and_images_that_were_never_fed():
    results = [
        row for row in json.loads((SHAPES / "masks.json").read_text()) if row["image_id"] != 2
    ]
    evaluator = detmap.Evaluator(geometry="segm", gt=SHAPES / "gt.json", keep_shapes=True)
    for image in {row["image_id"] for row in results}:
        rows = [row for row in results if row["image_id"] == image]
        keys = {"masks": "segmentation", "scores": "score", "labels": "category_id"}
        evaluator.update(
            {"image_id": image} | {name: [row[key] for row in rows] for name, key in keys.items()}
        )
    with pytest.warns(detmap.DetmapWarning, match="never fed"):
        walk = detmap.explain(pickle.loads(pickle.dumps(evaluator)))
    assert walk.steps == detmap.explain(SHAPES / "gt.json", results, geometry="segm").steps


@pytest.mark.parametrize("kind", [detmap.compat.COCO, pycocotools.coco.COCO])
def test_coco_objects_are_input(kind):
    gt = quietly(kind, str(WAREHOUSE[0]))
    dt = quietly(gt.loadRes, str(WAREHOUSE[1]))
    assert detmap.evaluate(gt, dt) == detmap.evaluate(*WAREHOUSE)
    del gt.dataset["annotations"][::2]
    assert (
        detmap.evaluate(gt, dt)
        == detmap.evaluate(gt.dataset, WAREHOUSE[1])
        != detmap.evaluate(*WAREHOUSE)
    )


def as_hugging_face(target, width=1024, height=512):
    """As an image processor leaves it, after halving the image."""
    corner, size = np.hsplit(np.reshape(target["boxes"], (-1, 4)), 2)
    return {
        "class_labels": np.array(target["labels"], int),
        "boxes": np.hstack([corner + size / 2, size]) / [width, height, width, height],
        "area": np.divide(target["area"], 4),
        "iscrowd": target["iscrowd"],
        "image_id": np.array([target["image_id"]]),
        "orig_size": np.array([height, width]),
        "size": np.array([height, width]) // 2,
    }


def test_targets_have_their_own_format(warehouse):
    preds, targets = zip(*per_image(*warehouse), strict=True)
    theirs, expected = list(map(as_hugging_face, targets)), detmap.evaluate(*WAREHOUSE).stats
    centred = [
        t | {"boxes": h["boxes"], "width": 1024, "height": 512}
        for t, h in zip(targets, theirs, strict=True)
    ]
    in_pixels = [t | {"boxes": t["boxes"] * [1024, 512, 1024, 512]} for t in centred]
    for given, options in (
        (theirs, {}),
        (centred, {"gt_box_format": "cxcywh", "gt_normalized": True}),
        (in_pixels, {"gt_box_format": "cxcywh"}),
    ):
        evaluator = pickle.loads(pickle.dumps(detmap.Evaluator(box_format="xywh", **options)))
        evaluator.update(preds, given)
        result = evaluator.compute()
        assert result.stats == pytest.approx(expected, abs=1e-12)
        units = "pixels" if given is in_pixels else "fractions"
        assert result.reading.gt == {"format": "batches", "box_format": "cxcywh", "units": units}
    with pytest.raises(detmap.InputError, match=r"not fractions(.|\n)*gt_box_format"):
        detmap.Evaluator().update(preds[0], theirs[0] | {"boxes": targets[0]["boxes"]})
    with pytest.raises(detmap.InputError, match="orig_size"):
        detmap.Evaluator(gt_normalized=True).update(preds[0], targets[0])


def test_compute_metrics_for_the_trainer(warehouse):
    pytest.importorskip("torch")
    preds, targets = zip(*per_image(*warehouse), strict=True)

    def post_process(outputs, threshold, target_sizes):
        assert (threshold, set(target_sizes)) == (0, {(512, 1024)})
        return [preds[int(place)] for place in outputs.logits[:, 0, 0]]

    processor = SimpleNamespace(post_process_object_detection=post_process)
    metrics = detmap.huggingface.ComputeMetrics(processor, box_format="xywh")
    parts = np.array_split(np.arange(len(preds)), 3)
    outputs = [({"loss": 1}, part[:, None, None], np.zeros((len(part), 1, 4))) for part in parts]
    labels = [[as_hugging_face(targets[at]) for at in part] for part in parts]
    first = metrics(SimpleNamespace(predictions=outputs[:1], label_ids=labels[:1]))
    whole = metrics(SimpleNamespace(predictions=outputs, label_ids=labels))
    assert (
        first["AP"]
        != whole["AP"]
        == pytest.approx(detmap.evaluate(*WAREHOUSE).metrics["AP"], abs=1e-12)
    )
    batches = [
        SimpleNamespace(predictions=o, label_ids=own)
        for o, own in zip(outputs, labels, strict=True)
    ]
    assert [metrics(batch, compute_result=batch is batches[-1]) for batch in batches] == [
        {},
        {},
        whole,
    ]
    with pytest.raises(detmap.InputError, match="eval_do_concat_batches=False"):
        metrics(SimpleNamespace(predictions=outputs[0], label_ids=labels[0][:2]))


def test_flat_keys_can_each_be_a_file(warehouse, tmp_path):
    truth, results = warehouse
    for category, name in zip(
        truth["categories"], ["a/b", "a", "A", "..", "bow (weapon)"], strict=False
    ):
        category["name"] = name
    result = detmap.evaluate(truth, results, slice_by="width")
    flat = result.to_flat_dict("val/", per_class=True)
    by_class = [value for key, value in flat.items() if key.startswith("val/AP_by_class/")]
    assert by_class == [row.AP for row in result.per_class] and "val/AP" in flat
    for key in flat:
        assert re.fullmatch(r"[\w/-]+", key)
        (tmp_path / key.lower()).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key.lower()).touch(exist_ok=False)
