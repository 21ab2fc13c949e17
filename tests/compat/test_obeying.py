"""Whatever a caller replaces or sets, the stand-ins give what their libraries give, or refuse."""

import copy
import json
import pickle

import faster_coco_eval
import numpy as np
import pycocotools.cocoeval
import pytest
from coco_apis import OURS, SHAPES, THEIRS, finished

import detmap
from detmap.compat import faster

LIBRARIES = faster, faster_coco_eval


def shapes(name):
    return json.loads((SHAPES / f"{name}.json").read_text())


def kinder_iou(library_mask):
    own = library_mask.iou
    return lambda *args: np.sqrt(own(*args))


def with_own_masks(coco, cocoeval, patch):
    class Turned(coco):
        def annToRLE(self, ann):  # noqa: N802
            rle = super().annToRLE(ann)
            return detmap.compat.mask.encode(np.roll(detmap.compat.mask.decode(rle), 3, 1))

    return Turned, cocoeval


def with_own_choice_and_step(coco, cocoeval, patch):
    class Choosy(coco):
        def getAnnIds(self, imgIds, catIds):  # noqa: N802, N803
            return [key for key in super().getAnnIds(imgIds, catIds) if key % 3]

    class Stepwise(cocoeval):
        def _prepare(self):
            super()._prepare()

    return Choosy, Stepwise


def with_a_patched_class(coco, cocoeval, patch):
    own = coco.loadAnns
    patch.setattr(coco, "loadAnns", lambda self, ids: own(self, [key for key in ids if key % 3]))
    return coco, cocoeval


def with_a_patched_overlap(coco, cocoeval, patch):
    module = detmap.compat.mask if coco is OURS[0] else pycocotools.mask
    patch.setattr(module, "iou", kinder_iou(module))
    return coco, cocoeval


def with_edited_objects(coco, cocoeval, patch):
    class Editing(cocoeval):
        def evaluate(self):
            params = self.params
            self._prepare()
            for objects in self._gts.values():
                objects[0]["ignore"] = 1
            pairs = [(image, label) for image in params.imgIds for label in params.catIds]
            self.ious = {pair: self.computeIoU(*pair) for pair in pairs}
            self.evalImgs = [
                self.evaluateImg(image, label, bounds, 100)
                for label in params.catIds
                for bounds in params.areaRng
                for image in params.imgIds
            ]
            self._paramsEval = copy.deepcopy(params)

    return coco, Editing


def stats_of(coco, cocoeval):
    gt = coco(str(SHAPES / "gt.json"))
    finished(evaluation := cocoeval(gt, gt.loadRes(str(SHAPES / "masks.json")), "segm"))
    return evaluation.stats.tolist()


@pytest.mark.parametrize(
    "change",
    [
        with_own_masks,
        with_own_choice_and_step,
        with_a_patched_class,
        with_a_patched_overlap,
        with_edited_objects,
    ],
)
def test_a_change_counts_as_in_pycocotools(change, monkeypatch):
    unchanged = stats_of(*OURS)
    ours, theirs = (stats_of(*change(*classes, monkeypatch)) for classes in (OURS, THEIRS))
    assert ours == theirs != unchanged


def test_a_subclass_reads_its_own_arrays():
    class Shifted(detmap.compat.COCO):
        def loadNumpyAnnotations(self, data):  # noqa: N802
            return super().loadNumpyAnnotations(data + np.eye(7)[-1])

    gt = Shifted(SHAPES / "gt.json")
    results = gt.loadRes(np.array([[gt.getImgIds()[0], 0, 0, 5, 5, 0.5, 0]]))
    assert results.anns[1]["category_id"] == 1


def evaluation_of(library, truth, results, kind="bbox", coco=None, cocoeval=None, **options):
    gt = (coco or library.COCO)(copy.deepcopy(truth))
    dt = gt.loadRes(copy.deepcopy(results))
    return (cocoeval or library.COCOeval_faster)(gt, dt, kind, **options)


def public(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


def test_every_public_name_of_the_libraries_is_accounted_for(warehouse):
    ours, theirs = (evaluation_of(library, *warehouse) for library in LIBRARIES)
    # Those two serve keypoints_crowd, which is refused.
    assert public(theirs) - public(ours) == {"get_type_result", "split"}
    assert public(theirs.params) <= public(ours.params)
    assert public(theirs.cocoGt) - public(ours.cocoGt) == {"download"}
    (our_coco, our_eval), (their_coco, their_eval) = OURS, THEIRS
    assert public(their_coco()) - public(our_coco()) == {"download"}
    assert public(their_eval()) <= public(our_eval())
    assert public(pycocotools.cocoeval.Params("keypoints")) <= public(
        our_eval(iouType="keypoints").params
    )


@pytest.mark.parametrize(
    ("truth", "results", "kind", "options", "params"),
    [
        ("../warehouse/gt", "../warehouse/dt", "bbox", {}, {}),
        ("../warehouse/gt", "../warehouse/dt", "bbox", {}, {"useCats": 0}),
        ("../warehouse/gt", "../warehouse/dt", "bbox", {}, {"catIds": [2, 4], "maxDets": [1, 3]}),
        ("gt", "masks", "segm", {}, {"iouThrs": np.array([0.3, 0.5, 0.75])}),
        ("lvis", "masks", "bbox", {"lvis_style": True}, {}),
        ("gt", "keypoints", "keypoints", {}, {}),
    ],
)
def test_extended_metrics_are_the_librarys(truth, results, kind, options, params):
    pair = [
        evaluation_of(own, shapes(truth), shapes(results), kind, **options) for own in LIBRARIES
    ]
    for evaluation in pair:
        vars(evaluation.params).update(copy.deepcopy(params))
        evaluation.run()
    assert_same_extras(*pair)


def assert_same_extras(ours, theirs):
    assert ours.eval.get("matched") == pytest.approx(theirs.eval["matched"], abs=1e-12)
    assert ours.compute_mIoU() == pytest.approx(theirs.compute_mIoU(), abs=1e-12)
    found, expected = ours.extended_metrics, theirs.extended_metrics
    rows = zip(found.pop("class_map"), expected.pop("class_map"), strict=True)
    for row, expected_row in (*rows, (found, expected)):
        assert row == pytest.approx(expected_row, abs=1e-12)


def test_faster_coco_evals_own_methods_can_be_replaced(warehouse):
    pair = []
    for library in LIBRARIES:

        class Choosy(library.COCO):
            def getAnns(self, imgIds=None, catIds=None):  # noqa: N802, N803
                return [ann for ann in super().getAnns(imgIds, catIds) if ann["id"] % 3]

        class Own(library.COCOeval_faster):
            def computeIoU(self, image, label):  # noqa: N802
                return np.sqrt(super().computeIoU(image, label))

            def _summarize(self, *args, **kwargs):
                return 100 * super()._summarize(*args, **kwargs)

        pair.append(evaluation_of(library, *warehouse, coco=Choosy, cocoeval=Own))
        pair[-1].run()
    np.testing.assert_allclose(pair[0].all_stats, pair[1].all_stats, rtol=0, atol=1e-10)
    assert_same_extras(*pair)


def test_evaluate_alone_accumulates_and_may_be_repeated(warehouse):
    pair = [evaluation_of(library, *warehouse) for library in LIBRARIES]
    for evaluation in pair:
        evaluation.params.useCats = 0
        evaluation.run()
        evaluation.params.maxDets = [2, 5]
        evaluation.evaluate()
        evaluation.summarize()
    assert pair[0].stats_as_dict == pytest.approx(pair[1].stats_as_dict, abs=1e-12)
    assert pickle.loads(pickle.dumps(pair[0].eval))["counts"] == list(pair[1].eval["counts"])


def test_what_is_set_later_and_not_served_is_refused(warehouse):
    evaluation = evaluation_of(faster, *warehouse)
    with pytest.raises(detmap.DetmapError, match="gt_dataset"):
        evaluation.gt_dataset.get(1, 1)
    evaluation.extra_calc = True
    with pytest.raises(detmap.DetmapError, match="extra_calc"):
        evaluation.run()
    evaluation.extra_calc = False
    evaluation.params.iouType = "boundary"
    with pytest.raises(detmap.InputError, match="boundary"):
        evaluation.run()


def test_a_data_set_is_written_as_by_the_library(warehouse, tmp_path):
    warehouse[0]["annotations"][0]["fn"] = True
    ours, theirs = (library.COCO(copy.deepcopy(warehouse[0])) for library in LIBRARIES)
    assert ours.to_dict(separate_fn=True) == theirs.to_dict(separate_fn=True)
    ours.dump(tmp_path / "gt.json")
    assert faster.COCO.load_json(tmp_path / "gt.json") == dict(theirs) == dict(ours)
    assert detmap.evaluate(ours, warehouse[1]).stats == detmap.evaluate(*warehouse).stats


def renumbering(base):
    class Own(base):
        def prepare_for_coco_detection(self, predictions):
            results = super().prepare_for_coco_detection(predictions)
            return [row | {"category_id": min(row["category_id"], 3)} for row in results]

    return Own


def filtering(base):
    class Own(base):
        def prepare(self, predictions, iou_type):
            assert all(own["boxes"].is_floating_point() for own in predictions.values())
            return [row for row in super().prepare(predictions, iou_type) if row["score"] > 0.5]

    return Own


def cleaning_up_by_hand(base):
    class Own(base):
        def cleanup(self):
            self.img_ids = []
            self.eval_imgs = {"bbox": []}

    return Own


def dropping_a_batch(base):
    class Own(base):
        def synchronize_between_processes(self):
            del self.img_ids[: self.eval_imgs["bbox"].pop(0).shape[2]]
            super().synchronize_between_processes()

    return Own


@pytest.mark.parametrize(
    "change", [lambda base: base, renumbering, filtering, cleaning_up_by_hand, dropping_a_batch]
)
def test_a_subclass_of_the_evaluator_counts_as_in_the_library(change, warehouse):
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchvision")
    from faster_coco_eval.utils import pytorch as theirs

    from detmap.compat.faster import pytorch as ours

    truth, results = warehouse

    def prediction(image, shift):
        rows = [row for row in results if row["image_id"] == image]
        boxes = torch.tensor([row["bbox"] for row in rows]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        return {
            "boxes": boxes + shift,
            "scores": torch.tensor([row["score"] for row in rows]),
            "labels": torch.tensor([row["category_id"] for row in rows]),
            "sizes": torch.zeros(len(rows), 2),  # a key of the caller's own
        }

    stats = []
    for module, library in (ours, faster), (theirs, faster_coco_eval):
        evaluator = change(module.FasterCocoEvaluator)(library.COCO(copy.deepcopy(truth)), ["bbox"])
        assert public(theirs.FasterCocoEvaluator(None, [])) <= public(evaluator)
        for shift in 9, 0:  # two epochs
            evaluator.cleanup()
            for images in range(1, 9), range(16, 7, -1):
                evaluator.update({image: prediction(image, shift) for image in images})
            evaluator.synchronize_between_processes()
            evaluator.accumulate()
            evaluator.summarize()
        stats.append(evaluator.stats_as_dict["bbox"])
    assert stats[0] == pytest.approx(stats[1], abs=1e-12)
    assert stats[0]["AP_all"] > 0.1
