"""Each sentence about a box, held to the geometry."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import iou, quietly
from scenes import scenes

import detmap
from detmap.pages.shared import scenes as pictures


def assert_true(outcomes, image):
    matches = outcomes.matches
    every = np.flatnonzero(outcomes.image == image)
    boxes = dict(zip(every.tolist(), outcomes.boxes(every).tolist(), strict=True))
    crowds = outcomes.overlaps.objects.crowd

    def overlap(one, other):
        found, labelled = sorted([one, other])
        is_region = crowds[labelled - outcomes.detections]
        return iou(boxes[found], boxes[labelled], matches.protocol.iou_arithmetic, is_region)

    for row in outcomes.on_image(image).tolist():
        marks = pictures.drawn(outcomes, pictures.with_partners(outcomes, np.array([row])))
        drawn = {mark["id"]: mark for mark in marks}
        assert marks[0]["reason"].endswith(".")
        for mark in marks:
            reason, named = mark["reason"], mark["named"]
            assert set(named) <= drawn.keys()
            others = every[(every < outcomes.detections) != (mark["id"] < outcomes.detections)]
            if reason.startswith("No "):
                assert all(overlap(mark["id"], other) <= 0.1 + 1e-6 for other in others.tolist())
            elif stated := re.search(r"IoU (\d\.\d\d)", reason):
                assert float(stated[1]) == pytest.approx(overlap(mark["id"], named[0]), abs=0.011)
            if "score " in reason:
                assert f"score {drawn[named[0]]['score']:.4g}" in reason
            if name := re.search(
                r"(?:labelled|ignored|crowd of|detected as|, of|found this) (\w+)", reason
            ):
                assert drawn[named[0]]["class"].startswith(name[1])
            if "found a neighbour" in reason:
                assert [drawn[own]["layer"] for own in named] == ["hit", "found"]


@given(
    scenes(),
    st.sampled_from(["coco", "voc", "ultralytics"]),
    st.sampled_from([0.3, 0.5, 0.75]),
    st.sampled_from([0.0, 0.5]),
)
def test_no_reason_denies_an_overlap_or_names_a_box_not_drawn(scene, protocol, at, confidence):
    outcomes = quietly(detmap.evaluate, *scene, protocol=protocol).outcomes(confidence, at)
    for image in range(len(outcomes.matches.images)):
        assert_true(outcomes, image)


def test_on_real_output_a_box_on_an_ignored_chair_says_so(detr):
    truth, models, options = detr
    said = []
    for model in models.values():
        outcomes = quietly(detmap.evaluate, truth, model, protocol="voc", **options).outcomes()
        image = outcomes.matches.images.names.index("2007_000804.jpg")
        said += [mark["reason"] for mark in pictures.drawn(outcomes, outcomes.on_image(image))]
        for image in range(0, 100, 4):
            assert_true(outcomes, image)
    assert any(reason.startswith("It overlaps an ignored chair, with IoU 0.7") for reason in said)
