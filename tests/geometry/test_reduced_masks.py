"""Masks at ultralytics' reduced size, beside a dense oracle and OpenCV's own drawing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detmap
from detmap.geometry import rasters, reduced_masks
from detmap.geometry.masks import Masks

SIZE = 32


def on_frame(mask):
    """Scaled to the nearest pixel, and padded as the module pads."""
    [[rows, columns, top, left, high, wide]] = reduced_masks._frames(np.array([mask.shape]), SIZE)
    down, across = (
        (2 * np.arange(n) + 1) * side // (2 * n)
        for n, side in zip((high, wide), mask.shape, strict=True)
    )
    frame = np.zeros((rows, columns), int)
    frame[top : top + high, left : left + wide] = mask[down][:, across]
    return frame


def reduced(frame):
    return sum(frame[y::4, x::4] for y in (1, 2) for x in (1, 2)) >= 2


def enlarged(mask):
    for _ in range(2):
        centres = (np.arange(4 * len(mask)) + 0.5) / 4 - 0.5
        mask = np.array([np.interp(centres, np.arange(len(mask)), line) for line in mask.T * 1.0])
    return mask > 0.5


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 2**16), st.booleans())
def test_objects_and_detections_equal_the_dense_oracle(height, width, seed, enlarge):
    random = np.random.default_rng(seed)
    dense = (random.random((4, 9, 9)) < random.random((4, 1, 1))).repeat(8, 1).repeat(8, 2)
    dense = np.ascontiguousarray(dense[:, :height, :width])
    masks, layers = rasters.from_dense(dense).masks(height, width), np.array([1, 0, 1, 1])
    small = [reduced(on_frame(mask)) for mask in dense]
    found = reduced_masks.on_grid(masks, SIZE, reduced=not enlarge)
    objects = reduced_masks.of_objects(masks, layers, SIZE, enlarged=enlarge)
    for row, own in enumerate(small):
        np.testing.assert_array_equal(found.dense(row), on_frame(dense[row]) if enlarge else own)
        for other in np.flatnonzero(layers == layers[row]):
            if (small[other].sum(), -other) < (small[row].sum(), -row):
                own = own & ~small[other]
        np.testing.assert_array_equal(objects.dense(row), enlarged(own) if enlarge else own)


@given(st.lists(st.floats(-20, 60), min_size=3, max_size=3), st.integers(0, 2**16))
def test_polygons_are_drawn_as_opencv_draws_dense_outlines(reach, seed):
    cv2 = pytest.importorskip("cv2")
    corners = np.random.default_rng(seed).uniform(0, SIZE, (3 + seed % 6, 2))
    blank = Masks.of(np.empty(0, np.uint8), np.zeros((2, 4), np.int64))
    blank.places[:, 2:] = SIZE
    blank.vertices = np.append(corners, np.repeat(reach, 2) * [1, -1, 1, 1, -1, 1])
    blank.polygons = np.array([[0, corners.size], [corners.size, corners.size + 6]])
    drawn = reduced_masks.on_grid(blank, SIZE, reduced=False).dense(
        0
    )  # the second leaves the frame

    ring, sides = np.vstack([corners, corners[:1]]), np.arange(len(corners) + 1)
    steps = np.sort(np.append(np.linspace(0, len(corners), 1000 - len(ring)), sides))
    outline = np.column_stack([np.interp(steps, sides, axis) for axis in ring.T]) + 4
    expected = cv2.fillPoly(np.zeros_like(drawn, order="C"), [outline.astype(np.int32)], 1)
    np.testing.assert_array_equal(drawn, expected)


def test_an_iou_of_exactly_three_fifths_meets_that_threshold_in_single_precision():
    protocol = detmap.get_protocol("ultralytics").replace(geometry="segm", mask_overlap="full")
    evaluator, masks = detmap.Evaluator(protocol, iou=0.6), np.ones((1, 5, 5), bool)
    found = {"masks": masks & (np.arange(5) < 3), "labels": [1], "scores": [0.9]}
    evaluator.update([found], [{"masks": masks, "labels": [1]}])
    assert evaluator.compute().metrics["AP"] > 0.99
