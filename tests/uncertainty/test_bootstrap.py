"""A replicate is a full evaluation of its resample."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import quietly
from scenes import scenes

import detmap
from detmap.scoring.measures import Scope
from detmap.uncertainty.bootstrap import HALVES, Draws, Resampler, replicate
from detmap.uncertainty.groups import Groups

PROTOCOLS = [
    *map(detmap.get_protocol, ["coco", "ultralytics@8.3.100", "ultralytics", "voc", "voc07"]),
    detmap.get_protocol("coco").replace(iou_thresholds=np.arange(1, 21) / 20, max_detections=2),
    detmap.get_protocol("coco").replace(classes_averaged="all"),
    detmap.get_protocol("openimages"),
]


def resample(truth, results, ids, weights):
    """Each image's copies side by side, in id order."""
    copies = [image for image, weight in zip(ids, weights, strict=True) for _ in range(weight)]

    def repeated(records):
        return [
            {key: value for key, value in record.items() if key != "id"} | {"image_id": number}
            for number, image in enumerate(copies)
            for record in records
            if record["image_id"] == image
        ]

    images = [{"id": number} for number in range(len(copies))]
    return truth | {"images": images, "annotations": repeated(truth["annotations"])}, repeated(
        results
    )


@given(
    scenes(st.sampled_from([0.2, 0.5, 0.5, 0.9])), st.sampled_from(PROTOCOLS), st.integers(0, 99)
)
def test_a_replicate_is_a_full_evaluation(scene, protocol, seed):
    matches, draws = quietly(detmap.evaluate, *scene, protocol=protocol).matches, Draws(10, seed)
    scopes = {"AP": Scope()} | ({"APs": Scope(1)} if protocol.name == "coco" else {})
    with mock.patch("detmap.uncertainty.bootstrap.FEWEST_OBJECTS", 0):
        found = {name: replicate(matches, {name: scope}, draws) for name, scope in scopes.items()}
    for number, weights in enumerate(draws.weights(range(3), len(matches.images))):
        assert weights.sum() == len(matches.images)
        full = quietly(
            detmap.evaluate, *resample(*scene, matches.images.ids, weights), protocol=protocol
        )
        ours = [found[name].metrics[name].draws[number] for name in scopes]
        ours += [series.draws[number] for series in found["AP"].per_class.values()]
        expected = [full.metrics[name] for name in scopes]
        expected += [row.AP if row.objects else None for row in full.per_class]
        np.testing.assert_allclose(ours, np.array(expected, float), rtol=0, atol=1e-12)


def test_a_tied_run_repeats_as_a_block():
    def box(place, **more):
        return {"image_id": 1, "category_id": 1, "bbox": [20 * place, 0, 9, 9], **more}

    result = detmap.evaluate([box(0)], [box(0, score=0.5), box(1, score=0.5)], protocol="voc")
    # Hit, miss, hit, miss. Plain weights would give hit, hit, miss, miss, and an AP of 1.
    assert Resampler(result.matches, 0, [slice(None)]).ap(np.array([[2]], np.int32))[
        0
    ] == pytest.approx((1 + 2 / 3) / 2)


def test_half_samples_split_the_images():
    halves = Draws(10).weights(range(10, 10 + HALVES), 7)
    assert (halves[::2] + halves[1::2] == 1).all() and {*halves.sum(axis=1)} == {3, 4}
    assert len(np.unique(halves, axis=0)) > HALVES / 2


def test_on_video_each_class_adds_its_own_error_to_a_difference(warehouse):
    truth, results = warehouse
    ids = [image["id"] for image in truth["images"]]
    clips = Groups("clip", {image: at // 2 for at, image in enumerate(ids)}, [])
    models = [quietly(detmap.evaluate, truth, own).matches for own in (results, results[::2])]
    with mock.patch("detmap.uncertainty.bootstrap.FEWEST_OBJECTS", 1):
        a, b = (replicate(own, {"AP": Scope()}, Draws(10, groups=clips)) for own in models)
    by_class = [b.per_class[label] - series for label, series in a.per_class.items()]
    gaps = np.array([difference.bias for difference in by_class])
    errors = [difference.bias_error for difference in by_class]
    assert errors == pytest.approx(np.hypot(gaps, 0.3 * gaps))
    overall = b.metrics["AP"] - a.metrics["AP"]
    assert overall.bias == pytest.approx(gaps.mean())
    assert (
        0
        < overall.bias_error
        == pytest.approx(np.linalg.norm([*gaps, 0.3 * abs(gaps).sum()]) / len(gaps))
    )

    a, b = (replicate(own, {"AP": Scope()}, Draws(10)).metrics["AP"] for own in models)
    assert (b - a).bias_error == 0
