"""Label Studio's JSON and JSON-MIN exports: a task per image, with regions in percent of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from detmap.errors import InputError, counted, show
from detmap.io.formats.drawings import Drawings, around_ellipse, outlined, turned
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.support.scalars import number
from detmap.support.spelling import IMAGE_SUFFIXES

_KEY = re.compile(r'"(rectanglelabels|polygonlabels|original_width|from_name|was_cancelled)"\s*:')
_STORED = re.compile(r"^/data/(upload/(\d+/)?([0-9a-f]{8}-)?|local-files/?\?d=)|^\w+://[^/]*/|\?.*")
_LABEL_KEYS = "rectanglelabels", "polygonlabels", "ellipselabels", "labels"


def recognises(source: Source) -> bool:
    return bool(_KEY.search(source.head))


def read(source: Source) -> Records:
    drawings, odd = Drawings(source, "labelstudio"), []
    tasks = source.parsed if isinstance(source.parsed, list) else [source.parsed]
    for count, task in enumerate(tasks, start=1):
        place = f"{source.name}, task {count}"
        try:
            versions = _versions(task, source.role)
            odd += [count] if len(versions) > 1 or not (versions or source.truth) else []
            _add_task(task, versions[-1] if versions else {"result": []}, place, drawings)
        except (AttributeError, KeyError, TypeError, IndexError) as error:
            raise InputError(
                f"{place}: {show(task)} is not a Label Studio task ({error!r}).\nExport it again, as JSON."
            ) from error
    records = drawings.records()
    if odd:
        kind = "annotation" if source.truth is None else "prediction"
        records.warnings.append(
            f"{source.name}: {counted(len(odd), 'task')} with no {kind} or with several, such as "
            f"task {odd[0]}. Of several the last is scored, and with none the image is empty. Keep "
            f"one {kind} to a task."
        )
    return records


def _versions(task: Any, role: str) -> list[Any]:
    """Each annotator's or each model's regions. One that is marked as ground truth stands alone."""
    if "data" not in task:  # JSON-MIN
        lists = (value for value in task.values() if isinstance(value, list))
        regions = [region for listed in lists for region in listed if isinstance(region, Mapping)]
        return [{"result": [{**region, "value": region} for region in regions]}]
    if role == "detection":
        return list(task.get("predictions") or [])
    done = [
        a
        for a in task.get("annotations") or task.get("completions") or []
        if not a.get("was_cancelled")
    ]
    return [annotation for annotation in done if annotation.get("ground_truth")] or done


def _add_task(task: Any, version: Any, place: str, drawings: Drawings) -> None:
    data = task.get("data", task)
    texts = [unquote(_STORED.sub("", value)) for value in data.values() if isinstance(value, str)]
    name = next((text for text in texts if text.lower().endswith(IMAGE_SUFFIXES)), texts[0])
    regions = [r for r in version["result"] if r.get("value", {}).keys() & {"x", "points", "rle"}]
    size = [
        number(regions[0].get(f"original_{s}") if regions else data.get(s))
        for s in ("width", "height")
    ]
    drawings.add_image(name, *size)
    # With separate tags for the shape and its label, a region comes twice under one id.
    labelled = {r.get("id") for r in regions if r["value"].keys() & {*_LABEL_KEYS}}
    seen = set()
    for count, region in enumerate(regions, start=1):
        value, key = region["value"], region.get("id")
        labels = next((value[name] for name in _LABEL_KEYS if value.get(name)), [None])
        if key is not None and (key in seen or (labels[0] is None and key in labelled)):
            continue
        seen.add(key)
        if not size[0] * size[1] > 0:
            raise InputError(
                f"{place} has no original_width and original_height.\nExport it again, with them."
            )
        if region.get("image_rotation") or len(labels) > 1:
            raise InputError(
                f"{place}, region {count} has several labels, or was drawn on a turned image.\n"
                "Draw it again with one label, on the image as it is."
            )
        shape = None if "keypoint" in region.get("type", "") else _shape_of(value, *size)
        if shape is None or "keypointlabels" in value:
            drawings.skip(region.get("type", "keypoint"))
        elif drawings.source.truth is None:
            drawings.add(f"{place}, region {count}", labels[0], *shape)
        else:
            score = region.get("score", value.get("score", version.get("score")))
            drawings.add(f"{place}, region {count}", labels[0], *shape, score=score)


def _shape_of(value: Any, width: float, height: float) -> tuple[list[Any], Any] | None:
    def pixels(across: Any, down: Any) -> list[float]:
        return [number(across) * width / 100, number(down) * height / 100]

    if "points" in value:
        return outlined([pixels(*point) for point in value["points"]])
    x, y = pixels(value.get("x"), value.get("y"))
    degrees = number(value.get("rotation") or 0)
    if "radiusX" in value:
        return around_ellipse([x, y, *pixels(value["radiusX"], value["radiusY"])], degrees), None
    if "height" not in value:
        return None
    across, down = pixels(value["width"], value["height"])
    return outlined(turned([x, y, x + across, y + down], degrees, [x, y]))  # about its first corner
