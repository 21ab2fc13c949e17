"""Subclasses of COCOeval, boxes of negative size, and the stand-in for faster_coco_eval."""

import copy
import json
import pickle
import subprocess
import sys

import faster_coco_eval
import numpy as np
import pytest
from coco_apis import ANY_SCENE, OURS, SHAPES, THEIRS, assert_same_scores, finished, indexed
from common import ROOT, WAREHOUSE
from hypothesis import given
from hypothesis import strategies as st
from scenes import scenes

import detmap
from detmap.compat import faster

GOLDEN = json.loads((ROOT / "fixtures/frameworks/golden.json").read_text())


def replacing(base, step):
    """A subclass whose own step changes the outcome."""

    def _prepare(self):
        base._prepare(self)
        for objects in self._gts.values():
            for ann in objects[::3]:
                ann["ignore"] = 1

    def overlaps(self, image, label):
        return np.sqrt(getattr(base, step)(self, image, label))

    def entry(self, image, label, bounds, limit):
        return base.evaluateImg(self, image, label, bounds, min(limit, 2))

    own = {"_prepare": _prepare, "evaluateImg": entry}.get(step, overlaps)
    return type("Own", (base,), {step: own})


@given(ANY_SCENE, st.sampled_from(["_prepare", "computeIoU", "evaluateImg"]), st.booleans())
def test_a_replaced_step_counts_as_in_pycocotools(case, step, by_class):
    (kind, (truth, results)), pair = case, []
    step = "computeOks" if (kind, step) == ("keypoints", "computeIoU") else step
    for coco, cocoeval in OURS, THEIRS:
        gt = indexed(coco, truth)
        pair.append(replacing(cocoeval, step)(gt, gt.loadRes(copy.deepcopy(results)), kind))
        pair[-1].params.useCats = int(by_class or kind == "keypoints")
        pair[-1].params.iouThrs = np.array([0.75, 0.31, 0.5])
        finished(pair[-1])
    np.testing.assert_equal(pair[0].evalImgs, pair[1].evalImgs)
    assert_same_scores(*pair)


def test_a_subclass_may_read_boxes_of_five_numbers(warehouse):
    def overlaps(self, image, label):
        found = sorted(self._dts[image, label], key=lambda ann: -ann["score"])
        return np.array(
            [
                [1 / (1 + abs(a["bbox"][4] - b["bbox"][4]) / 9) for b in self._gts[image, label]]
                for a in found
            ]
        )

    truth, results = warehouse
    for row in truth["annotations"] + results:
        row["bbox"].append(row["bbox"][0])
    pair = []
    for coco, cocoeval in OURS, THEIRS:
        gt = indexed(coco, truth)
        own = type("Rotated", (cocoeval,), {"computeIoU": overlaps})
        pair.append(own(gt, gt.loadRes(copy.deepcopy(results)), "bbox"))
        finished(pair[-1])
    assert_same_scores(*pair)
    assert pair[0].stats[0] > 0.1


def test_more_hits_than_objects_are_refused():
    class Generous(detmap.compat.COCOeval):
        def evaluateImg(self, *args):  # noqa: N802
            entry = super().evaluateImg(*args)
            return entry and entry | {"dtMatches": entry["dtMatches"] + 1}

    gt = detmap.compat.COCO(WAREHOUSE[0])
    with pytest.raises(detmap.InputError, match="more true positives than objects"):
        finished(Generous(gt, gt.loadRes(WAREHOUSE[1]), "bbox"))


@given(scenes(), st.data())
def test_malformed_shapes_score_as_in_pycocotools_with_one_warning(scene, data):
    truth, results = copy.deepcopy(scene)
    spoilt = [results[0], *data.draw(st.lists(st.sampled_from(results + truth["annotations"])))]
    for row in spoilt:
        row["bbox"][2:] = data.draw(st.sampled_from([(-0.01, 5), (5, -3), (-4, -4)]))
    pair = []
    with pytest.warns(detmap.DetmapWarning, match="negative") as caught:
        for coco, cocoeval in OURS, THEIRS:
            gt = indexed(coco, truth)
            pair.append(cocoeval(gt, gt.loadRes(copy.deepcopy(results)), "bbox"))
            pair[-1].evaluate()  # as a loop does, batch by batch
            finished(pair[-1])
    assert len(caught) == 1
    assert_same_scores(*pair)


def both_libraries(truth, results, kind, limits=None, **options):
    for library in faster, faster_coco_eval:
        gt, lines = library.COCO(copy.deepcopy(truth)), []
        dt = gt.loadRes(copy.deepcopy(results), min_score=0.02)
        evaluation = library.COCOeval_faster(gt, dt, kind, print_function=lines.append, **options)
        evaluation.params.maxDets = limits or evaluation.params.maxDets
        evaluation.run()
        yield evaluation, [line[:-5] for line in lines if "Average" in line]


@pytest.mark.parametrize(
    ("truth", "results", "kind", "options"),
    [
        ("gt", "masks", "bbox", {}),
        ("gt", "masks", "segm", {"ranges": {"tiny": [0, 400], "rest": [400, 1e10]}}),
        ("gt", "masks", "bbox", {"limits": [2, 50]}),
        ("lvis", "masks", "segm", {"lvis_style": True}),
        ("lvis", "masks", "bbox", {"lvis_style": True, "limits": [300]}),
        ("gt", "keypoints", "keypoints", {}),
        ("gt", "keypoints", "keypoints", {"use_area": False, "kpt_oks_sigmas": [0.05] * 17}),
    ],
)
def test_faster_coco_eval_gives_its_librarys_figures(truth, results, kind, options):
    files = (json.loads((SHAPES / f"{name}.json").read_text()) for name in (truth, results))
    (ours, lines), (theirs, expected) = both_libraries(*files, kind, **options)
    assert sorted(lines) == sorted(expected)
    assert list(ours.stats_as_dict) == list(theirs.stats_as_dict)
    assert ours.stats_as_dict == pytest.approx(theirs.stats_as_dict, abs=1e-12)
    for name in "stats", "all_stats":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=0, atol=1e-12)
    for name in "precision", "recall":
        np.testing.assert_allclose(ours.eval[name], theirs.eval[name], rtol=0, atol=1e-12)


def test_gathering_its_images_by_hand_as_older_evaluators_do(warehouse):
    truth, results = warehouse
    gt, parts = faster.COCO(truth), []
    evaluation, images = (
        faster.COCOeval_faster(gt, iouType="bbox", separate_eval=True),
        gt.getImgIds(),
    )
    for half in images[:20], images[20:]:
        evaluation.cocoDt = gt.loadRes([row for row in results if row["image_id"] in half])
        evaluation.params.imgIds = half
        evaluation.evaluate()
        parts.append(
            pickle.loads(pickle.dumps(np.array(evaluation._evalImgs_cpp).reshape(-1, 4, len(half))))
        )
    evaluation._evalImgs_cpp, evaluation.params.imgIds = (
        np.concatenate(parts, 2).ravel().tolist(),
        images,
    )
    evaluation._paramsEval = copy.deepcopy(evaluation.params)
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats.tolist() == detmap.evaluate(*WAREHOUSE).stats


@pytest.mark.long
def test_install_serves_what_the_frameworks_import():
    pytest.importorskip("torchvision")
    code = f"""
import importlib.metadata, json, pickle, sys
import detmap.compat
detmap.compat.install("pycocotools", "faster_coco_eval")
import faster_coco_eval.core.mask
from faster_coco_eval import COCO, COCOeval_faster
from faster_coco_eval.core.faster_eval_api import COCOeval
from faster_coco_eval.utils.pytorch import FasterCocoDetection, FasterCocoEvaluator
assert importlib.metadata.version("faster-coco-eval") == "1.8.1" and COCO.__module__.startswith("detmap")
assert isinstance(pickle.loads(pickle.dumps(FasterCocoDetection(".", {str(SHAPES / "gt.json")!r}))).coco, COCO)
sys.path.append({str(ROOT / "validation/frameworks")!r})
from drop_ins import RESULTS, through_evaluator
found = {{f"RT-DETRv2 {{kind}}": through_evaluator(FasterCocoEvaluator, "gt.json", kind) for kind in RESULTS}}
found["RT-DETRv2 LVIS style"] = through_evaluator(FasterCocoEvaluator, "lvis.json", "segm", lvis_style=True)
print(json.dumps(found))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, figures in json.loads(done.stdout.splitlines()[-1]).items():
        assert figures == pytest.approx(GOLDEN[name], abs=1e-12)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_a_subclass_gives_the_figures_that_mmdets_did(kind):
    class Stepwise(detmap.compat.COCOeval):
        def _prepare(self):
            super()._prepare()

    gt = detmap.compat.COCO(SHAPES / "gt.json")
    finished(evaluation := Stepwise(gt, gt.loadRes(SHAPES / "masks.json"), kind))
    assert evaluation.stats.tolist() == GOLDEN[f"COCOevalMP {kind}"]


def test_what_is_not_served_says_so():
    with pytest.raises(detmap.InputError, match="pycocotools, faster_coco_eval"):
        detmap.compat.install("lvis")
    with pytest.raises(detmap.DetmapError, match="extra_calc"):
        faster.COCOeval_faster(extra_calc=True)
