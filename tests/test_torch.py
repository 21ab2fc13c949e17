import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from oracle import pycocotools
from writers import per_image

import detmap

torch = pytest.importorskip("torch")
pytest.importorskip("torchmetrics")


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
            env=os.environ | {"GLOO_SOCKET_IFNAME": loopback},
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
    torch.distributed.init_process_group("gloo", f"file://{data}.store", rank=rank, world_size=2)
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
