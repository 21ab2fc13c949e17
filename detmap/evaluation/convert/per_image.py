"""What the formats with a file per image share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from detmap.data import Boxes, Images
from detmap.errors import InputError, show, show_some
from detmap.evaluation.convert.contents import Contents
from detmap.kernels import grouping
from detmap.support.spelling import IMAGE_SUFFIXES, without_extension


def photo_names(images: Images) -> list[str]:
    """Relative paths that cannot leave the folder, and that differ by more than their extensions."""
    names = []
    for name in images.names:
        parts = [re.sub(r'[\x00-\x1f:*?"<>|]', "_", part) for part in re.split(r"[/\\]", name)]
        safe = (
            "/".join(re.sub(r"^\.", "_", own) for own in parts if own not in ("", ".", "..")) or "_"
        )
        names.append(
            safe if safe.lower().endswith(IMAGE_SUFFIXES) else without_extension(safe) + ".jpg"
        )
    uses = Counter(without_extension(name).lower() for name in names)
    if twice := [name for name, count in uses.items() if count > 1]:
        raise InputError(
            f"several images are named {show(twice[0])}, and each needs a file of its own.\n"
            "Rename them, or convert to coco."
        )
    return names


def rows_by_image(side: Boxes, images: int) -> Iterator[list[int]]:
    order, starts = grouping.group(side.image, images)
    return (order[start:end].tolist() for start, end in pairwise(starts.tolist()))


def left_out(format: str, lost: list[str]) -> list[str]:
    warning = f"{format} cannot hold {'; '.join(lost)}. To keep those, convert to coco."
    return [warning] if lost else []


def lost_by_both(contents: Contents) -> list[str]:
    images = contents.truths.images
    lost = []
    if contents.having("id") or contents.sections:
        lost.append("the ids of images, classes and annotations")
    plain = {"id", "file_name", "im_name", "former_file_name", "width", "height"}
    if fields := sorted(set().union(*images.details) - plain, key=str):
        lost.append(f"the images' fields {show_some(fields)}")
    return lost
