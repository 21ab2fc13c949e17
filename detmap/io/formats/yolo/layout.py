"""What the numbers on YOLO's lines mean. It is decided once, from all the lines.

ultralytics writes the class; then a box, a polygon, or a box and keypoints; then the confidence,
with save_conf; then the id, when tracking.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.errors import InputError
from detmap.io.parsing.text_lines import Lines
from detmap.support.dtypes import Bools, Floats2D, Indices

_SAMPLE = 2000
_MOST = 0.7
_ENOUGH_FLAGS = 4  # for so many 0s and 1s not to be points on the border


class Layout(NamedTuple):
    sides: Indices  # per line, how many numbers describe its shape
    pose: tuple[int, ...]  # how many keypoints, and the numbers to each; or none
    doubt: str = ""


def layout_of(
    lines: Lines, pose: tuple[int, ...], *, scored: bool, insisted: bool, no_poses: bool = False
) -> Layout:
    """`pose` and `no_poses` are known from elsewhere. `insisted` says that the user named the format."""
    tracked = _track_ids(lines) if scored else np.zeros(len(lines), bool)
    count = lines.count - tracked.astype(np.int32)
    pose, unscored = _pose_of(lines, count, pose, scored=scored, no_poses=no_poses)
    if scored and not pose and len(lines):
        unscored = bool((count % 2 == 0).mean() > 0.5)
    if not unscored:
        return Layout(count - np.int32(scored), pose)
    last = "a track id" if tracked.any() else "a number of its shape"
    problem = f"{lines.locate(0)}: {lines.shown(0)} has no scores, it seems, and ends in {last}."
    if insisted and tracked.all():
        return Layout(
            count, pose, f"{problem} That is taken as the score. Save with save_conf=True."
        )
    raise InputError(
        f"{problem}\nultralytics writes scores only with save_conf=True. Check that the ground truth "
        "comes first"
        + ("; for scores in whole percent, pass --dt-format yolo." if tracked.any() else ".")
    )


def _track_ids(lines: Lines) -> Bools:
    """Which lines end in one. An id is whole, from 1 up, and comes once in an image."""
    last = lines.columns(lines.count - 1, 1)[:, 0]
    whole = (last >= 1) & (last == last.round()) & (lines.count > 1)
    if not whole.any() or (last[~whole] > 1.5).any():
        return np.zeros(len(lines), bool)
    if (last[whole] == 1).all():  # a perfect score, unless the line is too long for that
        return np.asarray(whole & (lines.count == 6).all())
    pairs = np.column_stack([lines.file[whole], last[whole]])
    return np.asarray(whole & (len(np.unique(pairs, axis=0)) > 0.9 * len(pairs)))


def _pose_of(
    lines: Lines, count: Indices, known: tuple[int, ...], *, scored: bool, no_poses: bool
) -> tuple[tuple[int, ...], bool]:
    """The keypoints' shape, if the lines have any, and whether they lack their score."""
    longer = count > 5
    if not longer.any():
        return known if not scored else (), False
    values, counts = np.unique(count[longer], return_counts=True)
    usual = int(values[counts.argmax()])
    readings = [(size, has_score) for size in (3, 2) for has_score in {scored, False}]
    readings.sort(key=lambda reading: ((reading[0],) != known[1:], not reading[1]))
    for size, has_score in readings if known else ():
        if usual == 4 + known[0] * size + has_score:
            return (known[0], size), has_score != scored
    if known and not scored:
        return known, False
    if counts.max() < 0.9 * longer.sum():  # polygons differ in length, and poses do not
        return (), False

    rows = np.flatnonzero(count == usual)
    rows = rows[:: len(rows) // _SAMPLE + 1]
    numbers = replace(lines, first=lines.first[rows], count=count[rows]).columns(0, usual)
    if not scored and _has_visibilities(numbers):
        return ((usual - 4) // 3, 3), False
    fits = {
        (size, has_score): _fit_as_pose(numbers[:, : usual - has_score], size)
        for size, has_score in readings
        if (usual - 4 - has_score) % size == 0
    }
    size, has_score = max(fits, key=fits.__getitem__, default=(2, scored))
    points = (usual - 4 - has_score) // size
    fits_pose = fits.get((size, has_score), 0) >= _MOST
    if (usual - scored) % 2 or not numbers.max() < 2:  # so no polygon
        is_pose: bool | None = fits_pose
    else:
        is_pose = _is_pose(numbers, size, scored=scored, has_score=has_score, fits=fits_pose)
    if is_pose is None and not no_poses:
        raise InputError(
            f"{lines.locate(int(rows[0]))}: {lines.shown(int(rows[0]))} could be a polygon, or a "
            "box and its keypoints.\nGive the ground truth as a data.yaml, with kpt_shape "
            "for poses and without it for polygons; or pass --geometry segm or obb."
        )
    return ((points, size), has_score != scored) if is_pose else ((), False)


def _has_visibilities(numbers: Floats2D) -> bool:
    """Whether every third number after the box is 0, 1 or 2."""
    flags = numbers[:, 6::3]
    is_whole = (numbers.shape[1] - 4) % 3 == 0 and np.isin(flags, (0, 1, 2)).all()
    return bool(is_whole and ((flags == 2).any() or flags.size >= _ENOUGH_FLAGS))


def _is_pose(
    numbers: Floats2D, size: int, *, scored: bool, has_score: bool, fits: bool
) -> bool | None:
    """For lines of a polygon's length. None unless the numbers rule out just one reading."""
    outline = numbers[:, : numbers.shape[1] - scored]
    if _are_rectangles(outline):
        return False
    in_threes = size == 3 and _step(numbers, 3) < 0.5 * _step(numbers, 2)
    is_centred = fits and _share_centred(numbers[:, : numbers.shape[1] - has_score], size) > 0.5
    if fits and (in_threes or is_centred):
        return True
    in_frame = (np.abs(numbers[:, :2] - 0.5) + numbers[:, 2:4] / 2 <= 0.52).all(axis=1).mean() > 0.9
    if _fit_as_polygon(outline) > _MOST:
        return None if fits and in_frame else False
    return True if fits else None if in_frame else False


def _are_rectangles(numbers: Floats2D) -> bool:
    """As rotated boxes are. In fractions, only their diagonals still halve each other."""
    if numbers.shape[1] != 8:
        return False
    first, second, third, fourth = np.hsplit(numbers, 4)
    return bool((np.abs(first + third - second - fourth) < 0.005).all(axis=1).mean() > _MOST)


def _fit_as_pose(numbers: Floats2D, size: int) -> float:
    """The share of the points that lie in or near their box. One at 0 or less is unlabelled."""
    points = numbers[:, 4:].reshape(len(numbers), -1, size)[..., :2]
    near = np.abs(points - numbers[:, None, :2]) <= 0.65 * numbers[:, None, 2:4] + 0.005
    return float((near.all(axis=2) | (points <= 0).all(axis=2)).mean())


def _step(numbers: Floats2D, size: int) -> float:
    """How far apart neighbouring points lie, if there are `size` numbers to each."""
    points = numbers[:, 4 : 4 + (numbers.shape[1] - 4) // size * size].reshape(
        len(numbers), -1, size
    )
    steps = np.abs(np.diff(points[..., :2], axis=1))
    return float(np.median(steps)) if steps.size else 0


def _share_centred(numbers: Floats2D, size: int) -> float:
    """The share of lines whose first point lies amid the others, as no polygon's corner does."""
    points = numbers[:, 4:].reshape(len(numbers), -1, size)[..., :2]
    low, high = points.min(axis=1), points.max(axis=1)
    return float((np.abs(numbers[:, :2] - (low + high) / 2) < (high - low) / 4).all(axis=1).mean())


def _fit_as_polygon(numbers: Floats2D) -> float:
    """The share of lines whose second point, which would be a box's size, lies among the others."""
    points = numbers[:, : numbers.shape[1] // 2 * 2].reshape(len(numbers), -1, 2)
    reach = np.hypot(*np.ptp(np.delete(points, 1, axis=1), axis=1).T)
    step = np.hypot(*(points[:, 1] - points[:, 0]).T)
    return float((step <= (1.1 if points.shape[1] > 3 else 3) * reach).mean())
