"""The frames of videos: which are images, and how two tools' numbers for them line up."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from detmap.data import GROUP, Keys
from detmap.errors import InputError
from detmap.io import catalogs
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.protocols.kinds import kind_named
from detmap.support.spelling import stem

LAST_FRAME = 10**15
MAX_EMPTY_FRAMES = 100_000
_NUMBERED = re.compile(r"(?:frame_)?(\d{1,15})")  # with the prefix, as in CVAT's exports


def listed(
    spans: Sequence[range], used: Sequence[Collection[int]], source: Source
) -> tuple[Sequence[Sequence[int]], list[str]]:
    """Each video's frames, and what to say of them. Past a limit, only the frames that are `used`."""
    filled = sum(map(len, used))
    empty = sum(map(len, spans)) - filled
    if empty <= MAX_EMPTY_FRAMES + filled:
        return spans, []
    finding = (
        f"{source.name} has {empty:,} frames with no boxes, and the limit is "
        f"{MAX_EMPTY_FRAMES:,} more than those with boxes"
    )
    if any(kind_named(name).counts_images for name in source.options.protocol.metrics):
        raise InputError(
            f"{finding}.\nNumber the frames one after another, or leave out the metrics that "
            "count images."
        )
    return list(map(sorted, used)), [f"{finding}, so only frames with a box count as images"]


def count_from_one(found: Records, truth: Records) -> None:
    """Name detections' frames, which count from 1, as the ground truth names them."""
    if truth.images is None or 0 in found.image.values:
        return
    images = catalogs.images_of(truth)
    numbered = [_NUMBERED.fullmatch(stem(name)) for name in images.names]
    names = {int(match[1]): match[0] for match in numbered if match}
    if len(names) < len(images) or not names or GROUP in images.details[0]:
        return
    if truth.format == "cvat" and isinstance(truth.info, range):
        frames = _in_task(found, truth.info)
    else:
        frames = [frame - (0 in names) for frame in found.image.values]
    if frames != found.image.values:
        found.deviations.append(
            f"{found.source} counts frames from 1 and {truth.source} from 0, so they are lined up"
        )
    found.image = Keys(found.image.codes, frames)
    found.file_name = Keys(found.image.codes, [names.get(n, f"{n:06}") for n in frames])


def _in_task(found: Records, task: range) -> list[int]:
    """A CVAT task may hold part of a video. The detections count the video's frames, or the task's."""
    numbers = found.image.values
    of_video = [number - 1 for number in numbers]
    of_task = [task.start + (number - 1) * task.step for number in numbers]
    fitting = [frames for frames in (of_video, of_task) if all(n in task for n in frames)]
    if len(fitting) == 2 and of_video != of_task:
        raise InputError(
            f"{found.source} counts frames from 1, but the CVAT task has the frames {task.start} to "
            f"{task[-1]} in steps of {task.step}, so they may be the video's frames or the task's.\n"
            "Export the task as MOT, or give the detections as a table with CVAT's frame numbers."
        )
    return fitting[0] if fitting else of_video
