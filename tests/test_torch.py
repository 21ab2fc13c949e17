import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from common import ROOT
from oracle import pycocotools
from writers import per_image

import detmap

torch = pytest.importorskip("torch")
pytest.importorskip("torchmetrics")
pytestmark = pytest.mark.long


def as_tensors(pairs):
    def convert(side):
        return {key: torch.from_numpy(np.array(value)) for key, value in side.items()}

    return [convert(pair[0]) for pair in pairs], [convert(pair[1]) for pair in pairs]


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16, torch.float32])
def test_tensors_of_any_precision_that_need_grad(kind):
    boxes = torch.tensor([[0, 0, 16, 12]], dtype=kind, requires_grad=True)
    evaluator, empty = (
        detmap.Evaluator(),
        dict.fromkeys(["boxes", "scores", "labels"], torch.tensor([])),
    )
    target = {
        "boxes": torch.tensor([[0, 0, 16, 16]]),
        "labels": torch.tensor([2]),
        "image_id": torch.tensor([9]),
    }
    evaluator.update(
        [{"boxes": boxes * 1, "scores": boxes[:, 3] / 16, "labels": torch.tensor([2])}, empty],
        [target, empty | {"image_id": 1}],
    )
    assert evaluator.compute().metrics["AP"] == pytest.approx(0.6)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_torchmetrics_keys_hold_pycocotools_numbers(average, warehouse):
    recalls = [0.0, 0.3, 0.65, 1.0]
    metric = detmap.torch.MeanAveragePrecision(
        "xywh", rec_thresholds=recalls, class_metrics=True, extended_summary=True, average=average
    )
    preds, targets = as_tensors(per_image(*warehouse))
    first = metric(preds[:7], targets[:7])
    assert first["map"] == metric.compute()["map"]
    metric.update(preds[7:], targets[7:])
    figures = metric.clone().compute()
    reference = pycocotools(*warehouse, recThrs=np.array(recalls), useCats=int(average == "macro"))
    keys = "map map_50 map_75 map_small map_medium map_large"
    keys += " mar_1 mar_10 mar_100 mar_small mar_medium mar_large"
    assert [figures[key] for key in keys.split()] == reference.stats.astype(np.float32).tolist()
    for key in "precision", "recall", "scores":
        np.testing.assert_array_equal(figures[key], reference.eval[key])
    by_class = pycocotools(*warehouse, recThrs=np.array(recalls)).eval
    np.testing.assert_allclose(
        figures["map_per_class"], by_class["precision"][..., 0, -1].mean(axis=(0, 1)), rtol=1e-6
    )
    np.testing.assert_allclose(
        figures["mar_100_per_class"], by_class["recall"][..., 0, -1].mean(axis=0), rtol=1e-6
    )
    assert figures["classes"].tolist() == [1, 2, 3, 4, 5]
    metric.reset()
    metric.update(preds[:7], targets[:7])
    assert metric.compute()["map"] == first["map"]


def with_masks(count, seed):
    random, (rows, columns) = np.random.default_rng(seed), np.ogrid[:90, :120]
    boxes = random.uniform([20, 20, 10, 10], [100, 70, 70, 70], (count, 4))
    found = np.abs(boxes.repeat(2, 0) + random.normal(0, 3, (2 * count, 4)))

    def entry(boxes, **more):
        masks = [((columns - x) / w) ** 2 + ((rows - y) / h) ** 2 < 0.25 for x, y, w, h in boxes]
        arrays = {"boxes": boxes, "masks": np.reshape(masks, (-1, 90, 120)) > 0} | more
        return {key: torch.tensor(array) for key, array in arrays.items()}

    labels = random.integers(3, size=count)
    return entry(found, labels=labels.repeat(2), scores=random.random(2 * count)), entry(
        boxes, labels=labels
    )


def test_both_kinds_at_once_and_thresholds_as_given_equal_torchmetrics():
    pytest.importorskip("torchvision")
    from torchmetrics.detection import MeanAveragePrecision

    preds, targets = map(
        list, zip(*(with_masks(1 + seed % 4, seed) for seed in range(12)), strict=True)
    )
    options = (
        "cxcywh",
        ("bbox", "segm"),
        [0.75, 0.5, 0.625],
        [0.0, 0.25, 0.5, 1.0],
        None,
        True,
        True,
    )
    ours, theirs = (
        kind(*options) for kind in (detmap.torch.MeanAveragePrecision, MeanAveragePrecision)
    )
    for metric in ours, theirs:
        metric.update(preds, targets)
    assert_same_figures(ours.compute(), theirs.compute())


def assert_same_figures(figures, expected):
    assert list(figures) == list(expected)
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_same_figures(figures[key], value)
        else:
            assert np.shape(figures[key]) == np.shape(value), key
            np.testing.assert_allclose(figures[key], value, atol=1e-6, err_msg=str(key))


def scenes(count=12):
    pairs = (with_masks(1 + seed % 4, seed) for seed in range(count))
    return tuple(map(list, zip(*pairs, strict=True)))


# torchmetrics' own recall points are float32, which moves AP.
EXACT = {"box_format": "cxcywh", "rec_thresholds": [0.0, 0.25, 0.5, 0.75, 1.0]}


@pytest.fixture
def both_classes():
    pytest.importorskip("torchmetrics", minversion="1.9")  # older ones have other names and ious
    pytest.importorskip("torchvision")
    from torchmetrics.detection import MeanAveragePrecision

    return detmap.torch.MeanAveragePrecision, MeanAveragePrecision


@pytest.mark.parametrize(
    "changes",
    [
        {"box_format": "xywh"},
        {"iou_thresholds": [0.75, 0.5]},
        {"rec_thresholds": [0.5]},
        {"max_detection_thresholds": [2, 3, 100]},
        {"class_metrics": True},
        {"extended_summary": True, "average": "micro"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_attributes_set_later_count_as_in_torchmetrics(changes, both_classes):
    pair = [kind(**EXACT, iou_type=("bbox", "segm")) for kind in both_classes]
    for metric in pair:
        metric.update(*scenes(4))
        metric.compute()
        for name, value in changes.items():
            setattr(metric, name, value)
        metric.update(*scenes())
    assert_same_figures(*(metric.compute() for metric in pair))


def test_a_change_drops_the_cached_figures_or_is_refused():
    metric = detmap.torch.MeanAveragePrecision(**EXACT)
    metric.update(*scenes())
    figures = metric.compute()
    metric.iou_thresholds = [0.75]
    assert metric.compute()["map"] == figures["map_75"] != figures["map"]
    metric.iou_type = "segm"
    with pytest.raises(detmap.InputError, match=r"detection_mask holds 0 of the 12(.|\n)*reset"):
        metric.compute()


@pytest.mark.filterwarnings("ignore:The ``compute`` method")
def test_it_has_torchmetrics_names_and_its_figures_of_nothing(both_classes):
    ours, theirs = (kind() for kind in both_classes)
    assert {name for name in dir(theirs) if name[0] != "_"} <= {*dir(ours)}
    expected = theirs.compute()
    assert_same_figures({key: ours.compute()[key] for key in expected}, expected)
    assert not ours.state_dict()
    for metric in ours, theirs:
        metric.iou_type = ("segm",)
        metric.rec_thresholds = EXACT["rec_thresholds"]
        metric.update(*scenes())
    assert_same_figures(ours.compute(), theirs.compute())


@pytest.mark.parametrize("saver", [0, 1], ids=["ours", "torchmetrics"])
def test_a_checkpoint_holds_what_was_fed(saver, both_classes, tmp_path):
    preds, targets = scenes()
    options = EXACT | {"iou_type": ("bbox", "segm")}
    first = both_classes[saver](**options)
    second, whole = (both_classes[0](**options) for _ in range(2))
    first.persistent(True)
    first.update(preds[:5], targets[:5])
    torch.save(first.state_dict(), tmp_path / "metric.pt")
    second.load_state_dict(torch.load(tmp_path / "metric.pt", weights_only=saver == 0))
    second.update(preds[5:], targets[5:])
    whole.update(preds, targets)
    assert_same_figures(second.compute(), whole.compute())


def test_other_keys_mean_nothing(both_classes):
    preds, targets = scenes()
    others = {"orig_size": torch.tensor([9, 9]), "image_id": torch.tensor(0), "height": 1}
    for side in preds, targets:
        for entry in side:
            entry.update(
                others, class_labels=entry["labels"] + 1, difficult=entry["labels"] * 0 + 1
            )
            entry["class_name"] = ["crate"] * len(entry["labels"])
    pair = [kind(**EXACT, iou_type=("bbox", "segm")) for kind in both_classes]
    for metric in pair:
        metric.update(preds, targets)
    assert_same_figures(*(metric.compute() for metric in pair))


def test_a_subclass_sees_the_states_and_has_its_say_in_forward(both_classes):
    preds, targets = scenes()
    figures = []
    for kind in both_classes:

        class Counting(kind):
            def __init__(self):
                super().__init__(**EXACT)
                self.add_state("batches", torch.tensor(0), dist_reduce_fx="sum")

            def update(self, preds, target):
                super().update(preds, target)
                self.batches += 1

            def compute(self):
                boxes = torch.cat(self.detection_box).mean(0)
                return super().compute() | {"batches": self.batches, "boxes": boxes}

        metric = Counting()
        steps = [metric(preds[part], targets[part]) for part in (slice(5), slice(5, None))]
        figures.append(dict(enumerate([*steps, metric.compute()])))
    assert_same_figures(*figures)


def test_collections_merging_and_gathering_lose_nothing():
    from torchmetrics import MetricCollection

    def metric(**options):
        return detmap.torch.MeanAveragePrecision(**EXACT, **options)

    preds, targets = scenes()
    whole = metric(iou_type=("bbox", "segm"), compute_on_cpu=True)
    whole.update(preds, targets)
    expected = whole.half().compute()

    collection = MetricCollection({"bbox": metric(), "segm": metric(iou_type="segm")})
    for part in slice(5), slice(5, None):
        collection.update(preds[part], targets[part])
    assert all(collection.compute()[key] == expected[key] for key in ("bbox_map", "segm_map"))

    parts = metric(), metric(), metric()
    for first, part in enumerate(parts):
        part.update(preds[first::3], targets[first::3])
    parts[0].merge_state(parts[1])
    parts[0].merge_state(parts[2].metric_state)
    assert parts[0].compute()["map"] == expected["bbox_map"]

    twice = metric(
        dist_sync_fn=lambda own, group: [own, own], distributed_available_fn=lambda: True
    )
    twice.update(preds, targets)
    with twice.sync_context(twice.dist_sync_fn):
        assert len(twice.groundtruth_box) == 2 * len(targets)
    assert len(twice.groundtruth_box) == len(targets)


def test_what_was_fed_is_written_as_coco_json(both_classes, tmp_path):
    metric = both_classes[0]("cxcywh")
    metric.update(*scenes())
    metric.tm_to_coco(tmp_path / "fed")
    files = str(tmp_path / "fed_preds.json"), str(tmp_path / "fed_target.json")
    again = both_classes[0]("xywh")
    again.update(*metric.coco_to_tm(*files))
    assert metric.compute()["map"] == again.compute()["map"] > 0


def test_plot(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    metric = detmap.torch.MeanAveragePrecision("cxcywh", class_metrics=True, extended_summary=True)
    steps = [metric(*([side] for side in with_masks(3, seed))) for seed in range(3)]
    for given, points in (None, 1), (steps, 3):
        _, axes = metric.plot(given)
        lines = {line.get_label(): line.get_ydata() for line in axes.lines}
        assert len(lines["map_50"]) == points and "classes" not in lines


def test_a_negative_width_is_scored_as_in_pycocotools_with_one_warning(warehouse):
    for row in warehouse[1][::9]:
        row["bbox"][2] = -0.01
    metric = detmap.torch.MeanAveragePrecision("xywh")
    for pair in per_image(*warehouse):
        metric.update(*as_tensors([pair]))
    with pytest.warns(detmap.DetmapWarning, match="negative width") as caught:
        assert metric.compute()["map"] == np.float32(pycocotools(*warehouse).stats[0])
    assert len(caught) == 1


@pytest.mark.parametrize("geometry", ["bbox", "segm"])
@pytest.mark.parametrize("soft", [False, True])
def test_a_batch_leaves_its_device_in_one_small_copy(geometry, soft):
    copies = []

    class Remote(torch.Tensor):
        """Claims to be on a GPU, and notes what is copied from there."""

        device = torch.device("cuda")

        def cpu(self):
            copies.append(self.numel() * self.element_size())
            return self.as_subclass(torch.Tensor)

        def numpy(self):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

    preds, targets = map(list, zip(*(with_masks(seed % 4, seed) for seed in range(8)), strict=True))
    targets[1]["masks"][0] = True
    for pred in preds if soft else []:
        pred.update(masks=pred["masks"][:, None] * 0.75, scores=pred["scores"].bfloat16())
    plain, remote = (detmap.Evaluator(box_format="cxcywh", geometry=geometry) for _ in range(2))
    plain.update(preds, targets)
    moved = [
        [{k: t.as_subclass(Remote) for k, t in own.items()} for own in side]
        for side in (preds, targets)
    ]
    remote.update(*moved)
    assert remote.compute() == plain.compute()
    assert len(copies) == 1 and copies[0] < sum(pred["masks"].numel() for pred in preds) / 5
    if soft and geometry == "segm":
        with pytest.raises(detmap.InputError, match="not probabilities"):
            remote.update([moved[0][1] | {"masks": moved[0][1]["masks"] - 1}], moved[1][1:2])


def test_two_gloo_processes_with_an_odd_number_of_images(warehouse, save, tmp_path):
    truth, results = warehouse
    truth["images"] = truth["images"][:39]
    truth["annotations"] = [row for row in truth["annotations"] if row["image_id"] < 40]
    results = [row | {"score": round(row["score"], 1)} for row in results if row["image_id"] < 40]
    data, loopback = (
        save("data.json", [truth, results]),
        "lo0" if sys.platform == "darwin" else "lo",
    )
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), data],
            stdout=subprocess.PIPE,
            env=os.environ
            | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": str(ROOT / "tests/helpers")},
        )
        for rank in range(2)
    ]
    expected = detmap.evaluate(truth, results).stats
    try:
        for rank in ranks:
            assert json.loads(rank.communicate(timeout=120)[0]) == [
                expected,
                float(np.float32(expected[0])),
            ]
    finally:
        for rank in ranks:
            rank.kill()


def test_the_example_loop_runs():
    done = subprocess.run(
        [sys.executable, ROOT / "docs/examples/validation_loop.py"],
        capture_output=True,
        text=True,
        check=True,
    )
    scores = [float(line.split()[3]) for line in done.stdout.splitlines()]
    assert scores[-1] > scores[0] + 0.2


def one_rank(rank, data):
    torch.distributed.init_process_group(
        init_method=f"file://{data}.store", rank=rank, world_size=2
    )
    pairs = per_image(*json.loads(Path(data).read_text()))
    evaluator, metric = (
        detmap.Evaluator(box_format="xywh"),
        detmap.torch.MeanAveragePrecision("xywh"),
    )
    for index in torch.utils.data.DistributedSampler(pairs):
        evaluator.update(*as_tensors([pairs[index]]))
        metric.update(*as_tensors([pairs[index]]))
    print(
        json.dumps([detmap.torch.gather(evaluator).compute().stats, metric.compute()["map"].item()])
    )
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    one_rank(int(sys.argv[1]), sys.argv[2])
