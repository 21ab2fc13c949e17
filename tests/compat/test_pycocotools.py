"""detmap.compat beside pycocotools, driven as its callers drive it."""

import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from coco_apis import ANY_SCENE, OURS, SHAPES, THEIRS, assert_same_scores, finished, indexed
from common import WAREHOUSE
from hypothesis import given
from hypothesis import strategies as st

import detmap
from detmap import compat


@given(ANY_SCENE, st.booleans(), st.data())
def test_every_table_is_pycocotools(tmp_path_factory, case, from_files, data):
    kind, (truth, results) = case
    images, labels = ([entry["id"] for entry in truth[key]] for key in ("images", "categories"))
    changes = {
        "imgIds": st.lists(st.sampled_from(images), min_size=1),
        "catIds": st.lists(st.sampled_from([*labels, 50]), min_size=1, unique=True),
        "iouThrs": st.sampled_from([np.array([0.75, 0.1, 0.5]), np.arange(1, 21) / 20]),
        "recThrs": st.just(np.linspace(0, 1, 11)),
    }
    if kind != "keypoints":
        changes |= {
            "useCats": st.just(0),
            "maxDets": st.sampled_from([[100, 2, 3], [2, 100, 300], [1, 2, 100, 200]]),
        }
    params, pair = data.draw(st.fixed_dictionaries({}, optional=changes)), []
    paths = [tmp_path_factory.getbasetemp() / name for name in ("compat-gt.json", "compat-dt.json")]
    for path, document in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(document))
    for coco, cocoeval in OURS, THEIRS:
        gt = coco(str(paths[0])) if from_files else indexed(coco, truth)
        evaluation = cocoeval(
            gt, gt.loadRes(str(paths[1]) if from_files else copy.deepcopy(results)), kind
        )
        vars(evaluation.params).update(copy.deepcopy(params))
        pair.append((evaluation, finished(evaluation)))
    (ours, printed), (theirs, expected) = pair
    assert printed == expected
    assert_same_scores(ours, theirs)
    np.testing.assert_equal(ours.evalImgs, theirs.evalImgs)
    assert ours.ious.keys() == theirs.ious.keys()
    for key, overlaps in theirs.ious.items():
        np.testing.assert_allclose(ours.ious[key], overlaps, rtol=0, atol=1e-12)
    ours.accumulate()  # now from evalImgs
    ours.summarize()
    assert_same_scores(ours, theirs)


def evaluate_as_detr(evaluation):
    """DETR calls the steps itself."""
    params = evaluation.params
    evaluation._prepare()
    overlaps = evaluation.computeOks if params.iouType == "keypoints" else evaluation.computeIoU
    evaluation.ious = {(i, c): overlaps(i, c) for i in params.imgIds for c in params.catIds}
    evaluation._paramsEval = copy.deepcopy(params)
    return [
        evaluation.evaluateImg(image, label, bounds, params.maxDets[-1])
        for label in params.catIds
        for bounds in params.areaRng
        for image in params.imgIds
    ]


def evaluate_as_torchvision(evaluation):
    evaluation.evaluate()
    return evaluation.evalImgs


@pytest.mark.parametrize("evaluate", [evaluate_as_torchvision, evaluate_as_detr])
@pytest.mark.parametrize(
    ("kind", "name"), [("bbox", "masks"), ("segm", "masks"), ("keypoints", "keypoints")]
)
def test_gathering_eval_imgs_from_two_processes(evaluate, kind, name, save):
    truth, results = (json.loads((SHAPES / f"{part}.json").read_text()) for part in ("gt", name))
    ids = sorted(image["id"] for image in truth["images"])
    results = [row for row in results if row["image_id"] not in ids[:4]]
    expected = THEIRS[1](gt := indexed(THEIRS[0], truth), gt.loadRes(copy.deepcopy(results)), kind)
    finished(expected)
    for annotation in truth["annotations"]:
        annotation["id"] -= 1  # pycocotools would take a match to id 0 for a miss

    gathered = []
    for share in ids[0::2], ids[1::2] + ids[:1]:  # a sampler pads with repeats
        gt = copy.deepcopy(compat.COCO(save("gt.json", truth)))
        evaluation = compat.COCOeval(gt, iouType=kind)
        for batch in (sorted(share[at : at + 2]) for at in range(0, len(share), 2)):
            own = [row for row in results if row["image_id"] in batch]
            evaluation.cocoDt = compat.COCO.loadRes(gt, own) if own else compat.COCO()
            evaluation.params.imgIds = list(np.unique(batch))
            table = np.asarray(evaluate(evaluation)).reshape(
                -1, len(evaluation.params.areaRng), len(batch)
            )
            gathered.append(pickle.loads(pickle.dumps((batch, table))))
    images, firsts = np.unique([i for batch, _ in gathered for i in batch], return_index=True)
    evaluation.evalImgs = list(
        np.concatenate([table for _, table in gathered], 2)[..., firsts].flatten()
    )
    evaluation.params.imgIds = list(images)
    evaluation._paramsEval = copy.deepcopy(evaluation.params)
    evaluation.accumulate()
    evaluation.summarize()
    assert_same_scores(evaluation, expected)
    assert evaluation.stats[0] > 0.1


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
@pytest.mark.parametrize("name", ["masks", "keypoints", "boxes"])
def test_the_data_set_interface(name, warehouse):
    ours, theirs = (kind(str(SHAPES / "gt.json")) for kind in (OURS[0], THEIRS[0]))
    images, labels = theirs.getImgIds()[:3], theirs.getCatIds()
    for method, arguments in [
        ("getCatIds", {"catNms": ["person"]}),
        ("getImgIds", {}),
        ("loadCats", {"ids": labels[0]}),
        ("getImgIds", {"catIds": labels}),
        ("getImgIds", {"imgIds": images, "catIds": labels[0]}),
        ("getAnnIds", {"imgIds": images, "catIds": labels[:1], "iscrowd": False}),
        ("getAnnIds", {"areaRng": [500, 3000]}),
        ("loadAnns", {"ids": [3, 1]}),
        ("loadImgs", {"ids": images}),
    ]:
        assert getattr(ours, method)(**arguments) == getattr(theirs, method)(**arguments) != []
    for ann in theirs.anns.values():
        assert ours.annToRLE(ann) == theirs.annToRLE(ann)
    assert np.array_equal(ours.annToMask(ann), theirs.annToMask(ann))
    results = str(SHAPES / f"{name}.json")
    if name == "boxes":
        results = np.array([[images[0], 1, 2, 30, 40, 0.5, labels[0]]])
    for pair in (ours, theirs), (ours.loadRes(results), theirs.loadRes(results)):
        for table in "dataset", "anns", "imgs", "cats", "imgToAnns", "catToImgs":
            np.testing.assert_equal(*(getattr(coco, table) for coco in pair))


def five_lines(gt, dt, **params):
    evaluation = compat.COCOeval(gt, dt, "bbox")
    vars(evaluation.params).update(params)
    finished(evaluation)
    return evaluation


def test_nothing_is_built_until_asked_and_then_changes_count(save, warehouse):
    gt = compat.COCO(path := save("gt.json", warehouse[0]))
    dt = gt.loadRes(results := save("dt.json", warehouse[1]))
    path.unlink(), results.write_text("[]")
    expected = detmap.evaluate(*WAREHOUSE).stats
    evaluation = five_lines(pickle.loads(pickle.dumps(gt)), dt)
    assert evaluation.stats.tolist() == expected
    assert not {"dataset", "evalImgs", "ious", "eval"} & {
        *vars(evaluation.cocoGt),
        *vars(dt),
        *vars(evaluation),
    }

    evaluation.params.catIds = gt.getCatIds()[1:2]
    evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(
        detmap.evaluate(*WAREHOUSE).per_class[1].AP, abs=1e-12
    )
    for ann in dt.dataset["annotations"]:
        ann["score"] = 1 - ann["score"]
    assert five_lines(gt, dt).stats[0] < expected[0] - 0.1


def test_deliberate_differences(warehouse, save):
    gt, results = compat.COCO(WAREHOUSE[0]), warehouse[1]
    assert five_lines(gt, gt.loadRes([])).stats[0] == 0
    assert five_lines(gt, gt.loadRes(results), maxDets=[1, 10, 300]).stats[0] > 0.5
    with pytest.raises(AssertionError, match="Results do not correspond"):
        gt.loadRes([results[0] | {"image_id": 10**9}])
    with pytest.warns(detmap.DetmapWarning, match="category 99"):
        compat.COCOeval(gt, gt.loadRes([results[0] | {"category_id": 99}]), "bbox").evaluate()
    with pytest.raises(FileNotFoundError):
        compat.COCO("no such file.json")
    captions = {
        "images": [{"id": 1}, {"id": 2}],
        "annotations": [{"id": 1, "image_id": 1, "caption": "a"}],
    }
    assert compat.COCO(save("c.json", captions)).loadRes(
        [{"image_id": 2, "caption": "b"}]
    ).getImgIds() == [2]


def test_show_anns(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    from matplotlib import pyplot

    gt = compat.COCO(SHAPES / "gt.json")
    masks = gt.loadRes(SHAPES / "masks.json")
    axes = pyplot.figure().gca()
    gt.showAnns(gt.loadAnns([1, 2]) + masks.loadAnns(1), draw_bbox=True)
    assert (len(axes.patches), len(axes.images)) == (5, 1) and axes.lines
    pyplot.close()


def test_install():
    code = f"""
import importlib.metadata, importlib.util, sys
sys.modules["pycocotools"] = None  # as if it were absent
import detmap.compat
detmap.compat.install(), detmap.compat.install()
import pycocotools.mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params
assert (COCO, COCOeval, masks) == (detmap.compat.COCO, detmap.compat.COCOeval, detmap.compat.mask)
assert importlib.util.find_spec("pycocotools").origin == "detmap.compat"
assert importlib.util.find_spec("pycocotools.cocoeval")
assert importlib.metadata.distribution("pycocotools").files is None
assert importlib.metadata.version("pycocotools") == "2.0.11" != importlib.metadata.version("numpy")
gt = COCO({str(WAREHOUSE[0])!r})
evaluation = COCOeval(gt, gt.loadRes({str(WAREHOUSE[1])!r}), "bbox")
evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
print(*(name for name in sys.modules if name.startswith("detmap.kernels.")))
"""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Average") == 12 and "kernels.boxes" in done.stdout
    assert not any(
        name in done.stdout for name in ("rle", "raster", "keypoints", "quads", "json_shapes")
    )


def test_subclasses_and_replaced_annotations_count_as_in_pycocotools():
    def scores(coco, cocoeval):
        class Filtered(coco):
            def createIndex(self):  # noqa: N802
                self.dataset["annotations"] = self.dataset["annotations"][::2]
                super().createIndex()

        class Choosy(coco):
            def getAnnIds(self, *args, **kwargs):  # noqa: N802
                return [key for key in super().getAnnIds(*args, **kwargs) if key % 3]

        edited = coco(str(WAREHOUSE[0]))
        for key in range(1, 100):
            edited.anns[key] = edited.anns[key] | {"bbox": [0, 0, 1, 1]}
        for gt in Filtered(str(WAREHOUSE[0])), Choosy(str(WAREHOUSE[0])), edited:
            finished(evaluation := cocoeval(gt, gt.loadRes(str(WAREHOUSE[1])), "bbox"))
            yield evaluation.stats.tolist()

    assert list(scores(*OURS)) == list(scores(*THEIRS))


@pytest.mark.parametrize("kind", ["segm", "keypoints"])
def test_the_steps_that_detectron2_calls_itself(kind):
    pair = []
    for coco, cocoeval in OURS, THEIRS:
        gt = coco(str(SHAPES / "gt.json"))
        gt.anns[1]["iscrowd"] = 1
        results = str(SHAPES / ("masks.json" if kind == "segm" else "keypoints.json"))
        pair.append(cocoeval(gt, gt.loadRes(results), kind))
        pair[-1]._prepare()
    theirs = pair[1]
    np.testing.assert_equal(*(dict(e._gts) for e in pair))
    theirs.evaluate()
    for image in theirs.params.imgIds:
        np.testing.assert_equal(*(e.evaluateImg(image, 1, [0, 1e10], 1) for e in pair))
    for evaluation in pair:
        evaluation.ious = {key: np.multiply(own, 0.8) for key, own in evaluation.ious.items()}
    for image in theirs.params.imgIds:
        np.testing.assert_equal(*(e.evaluateImg(image, 1, [0, 1e10], 20) for e in pair))


def test_reading_the_dicts_does_not_change_the_score(warehouse):
    gt = compat.COCO(WAREHOUSE[0])
    dt = gt.loadRes([row | {"image_id": f"{row['image_id']:04}"} for row in warehouse[1]])
    before = five_lines(gt, dt).stats.tolist()
    assert (
        dt.anns
        and gt.anns
        and five_lines(gt, dt).stats.tolist() == before == detmap.evaluate(*WAREHOUSE).stats
    )
