"""The Evaluator warns as `evaluate` does."""

import pickle

import numpy as np
import pytest
from oracle import quietly
from writers import per_image

import detmap
from detmap import Evaluator


def warnings_of(pairs, **options):
    """They are the same from one evaluator, through a pickle, and from two that are merged."""
    whole, first, second = (Evaluator(box_format="xywh", **options) for _ in range(3))
    for place, pair in enumerate(pairs):
        for evaluator in whole, (first, second)[place > 9]:
            evaluator.update(*([entry] for entry in pair))
    first.merge(second)
    copies = whole, first, pickle.loads(pickle.dumps(whole))
    warnings, *others = (quietly(evaluator.compute).warnings for evaluator in copies)
    assert others == [warnings, warnings]
    return warnings


def scaled(entry, factor):
    return entry | {"boxes": np.reshape(entry["boxes"], (-1, 4)) * factor, "area": None}


def test_sound_batches_get_no_warning(warehouse):
    assert warnings_of(per_image(*warehouse)) == []


@pytest.mark.parametrize(
    ("label", "says"), [(-1, "below 0, such as -1, on 80"), (1, "all -1 on 80")]
)
def test_padded_targets(label, says, warehouse):
    rows = {"boxes": [[0, 0, 0, 0]] * 2, "labels": [label] * 2, "area": [0, 0], "iscrowd": [0, 0]}
    pairs = [(p, t | {key: t[key] + rows[key] for key in rows}) for p, t in per_image(*warehouse)]
    [warning] = warnings_of(pairs)
    assert says in warning and "padding" in warning


@pytest.mark.parametrize(
    ("factors", "says"),
    [
        ((1e-4, 1e-4), "every object counts as small"),
        ((1e-4, 1), "The detections seem to be fractions"),
    ],
)
def test_boxes_in_fractions(factors, says, warehouse):
    [warning] = warnings_of([list(map(scaled, pair, factors)) for pair in per_image(*warehouse)])
    assert says in warning and "--" not in warning


def test_shifted_classes_get_evaluates_fix(warehouse):
    truth, results = warehouse
    results = [row | {"category_id": row["category_id"] - 1} for row in results]
    expected = quietly(detmap.evaluate, truth, results).warnings[-1].partition(": ")[2]
    for options in {}, {"gt": truth}:
        warning = warnings_of(per_image(truth, results), **options)[-1]
        assert warning == "preds: " + expected.replace("--class-map +1", "class_map='+1'")


def test_the_sample_is_bounded_and_says_so(warehouse, monkeypatch):
    monkeypatch.setattr("detmap.streaming.sample.SAMPLE_BOXES", 200)
    results = [row | {"category_id": row["category_id"] - 1} for row in warehouse[1]]
    pairs = per_image(warehouse[0], results)
    sizes = np.cumsum([len(pred["labels"]) + len(target["labels"]) + 1 for pred, target in pairs])
    [warning] = warnings_of(pairs)
    assert warning.startswith(f"Going by the first {(sizes < 200).sum() + 1} images: ")


def test_difficult_objects_are_counted_over_batches(warehouse):
    pairs = [(p, t | {"difficult": np.ones(len(t["labels"]))}) for p, t in per_image(*warehouse)]
    [warning] = warnings_of(pairs)
    assert (
        f"marks {len(warehouse[0]['annotations'])} objects" in warning
        and "protocol='voc'" in warning
    )
