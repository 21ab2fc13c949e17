"""Boundary IoU and non-maximum suppression, beside plain oracles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_erosion

import detmap
from detmap.compat import mask as coco_mask
from detmap.geometry.suppression import suppress


def band(mask):
    depth = max(1, round(0.02 * np.hypot(*mask.shape)))
    return mask & ~binary_erosion(mask, np.ones((3, 3)), depth)


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.filterwarnings("ignore::detmap.DetmapWarning")
@given(st.integers(8, 200), st.integers(8, 90), st.integers(0, 2**16))
def test_boundary_iou_equals_the_dense_oracle(height, width, seed):
    random, (y, x) = np.random.default_rng(seed), np.mgrid[:height, :width]
    centre = random.uniform(0.2, 0.8, 2)
    masks = []
    for _ in range(2):
        down, across = (centre + random.normal(0, 0.01, 2)) * [height, width]
        blob = np.hypot((y - down) / height, (x - across) / width) < random.uniform(0.43, 0.45)
        masks.append(blob & (random.random(blob.shape) > 0.002))
    expected = min(iou(*masks), iou(*map(band, masks)))
    truth, found = (
        {"image_id": 1, "category_id": 1}
        | {"segmentation": coco_mask.encode(np.asfortranarray(mask, np.uint8))}
        for mask in masks
    )
    gt = {
        "images": [{"id": 1, "height": height, "width": width}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [truth | {"id": 1}],
    }
    rules = detmap.get_protocol("coco").replace(geometry="segm", mask_overlap="boundary")
    for step, is_hit in (-1e-7, True), (1e-7, False):
        if 0 < expected + step < 1:
            result = detmap.evaluate(
                gt, [found | {"score": 0.5}], protocol=rules, iou=expected + step
            )
            assert result.metrics["AP"] == pytest.approx(float(is_hit))


@given(st.integers(0, 60), st.sampled_from([0, 0.25, 0.5, 0.9]), st.integers(0, 2**16))
def test_suppression_equals_the_plain_loop(count, threshold, seed):
    random = np.random.default_rng(seed)
    boxes = np.hstack([random.integers(6, size=(count, 2)), random.integers(1, 6, (count, 2))])
    groups, scores = random.integers(3, size=count) << 33, random.integers(9, size=count) / 8
    pixels = np.zeros((count, 12, 12), bool)
    for own, (left, top, width, height) in zip(pixels, boxes, strict=True):
        own[top : top + height, left : left + width] = True
    kept = []
    for row in np.argsort(-scores, kind="stable"):
        rivals = (pixels[other] for other in kept if groups[other] == groups[row])
        if all(iou(pixels[row], rival) <= threshold for rival in rivals):
            kept.append(row)
    survivors = suppress(groups, scores, boxes * 1.0, "xywh", None, threshold)
    assert np.flatnonzero(survivors).tolist() == sorted(kept)
