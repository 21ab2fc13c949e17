"""Writing a validation's objects and predictions as COCO JSON, in the frame where they were matched."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import MATCHED_BY, PHOTO_BOX
from detmap.errors import announce
from detmap.geometry.boxes import as_xywh
from detmap.protocols import Protocol
from detmap.support.atomic import replacing, together
from detmap.support.dtypes import Array
from detmap.support.export import json_rows, write_data_set
from detmap.ultralytics.originals import changed_steps, is_released
from detmap.ultralytics.scoring import on_host

_GEOMETRIES = {"segment": "segm", "pose": "keypoints", "obb": "obb"}


class Recording:
    """A pair of files in the making. Masks need their own pair, since their frame may be smaller."""

    def __init__(self) -> None:
        self.images: list[dict[str, Any]] = []
        self.objects: list[dict[str, Array]] = []
        self.found: list[dict[str, Array]] = []

    def add(self, preds: dict[str, Any], batch: dict[str, Any], shapes: Any, size: Any) -> None:
        number, (height, width) = len(self.images) + 1, map(int, size)
        image = {"id": number, "file_name": batch["im_file"], "width": width, "height": height}
        self.images.append(image | {PHOTO_BOX: _photo_box(batch, width / batch["imgsz"][1])})
        for side, parts in (batch, self.objects), (preds, self.found):
            if len(labels := on_host(side["cls"]).astype(np.int64)):
                scores = {"score": on_host(side["conf"])} if side is preds else {}
                owners = {"image_id": np.full(len(labels), number), "category_id": labels}
                parts.append(owners | shapes(side) | scores)

    def write(self, gt: Path, dt: Path, validator: Any, protocol: Protocol) -> None:
        paths = [str(image["file_name"]) for image in self.images]
        root = os.path.commonpath([os.path.dirname(path) for path in paths])
        images = [
            image | {"file_name": os.path.relpath(path, root or "."), MATCHED_BY: protocol.name}
            for image, path in zip(self.images, paths, strict=True)
        ]
        objects, found = _joined(self.objects), _joined(self.found)
        names = dict(validator.names)
        keys = sorted({*names, *objects["category_id"].tolist()})
        categories = [{"id": key, "name": names.get(key, str(key))} for key in keys]
        sigmas = getattr(validator, "sigma", None)
        info = {} if sigmas is None else {"kpt_oks_sigmas": np.asarray(sigmas).tolist()}
        ids = {"id": np.arange(1, len(objects["image_id"]) + 1)}
        sections = {"info": info, "images": images, "categories": categories}
        with together():
            write_data_set(gt, sections, ids | objects)
            with replacing(dt) as file:
                file.writelines(json_rows(found))


def starting(own: Callable[..., Any]) -> Callable[..., Any]:
    def init_metrics(self: Any, *args: Any, **kwargs: Any) -> Any:
        self._detmap_files = None if self.training else {}
        distributed = import_module("torch.distributed")
        if not self.training and distributed.is_available() and distributed.is_initialized():
            self._detmap_files = None
            announce(
                ["each process sees only some images, so nothing is saved. Run val on one device."]
            )
        return own(self, *args, **kwargs)

    return init_metrics


def recording(own: Callable[..., Any]) -> Callable[..., Any]:
    def process(self: Any, preds: dict[str, Any], batch: dict[str, Any]) -> Any:
        if (files := vars(self).get("_detmap_files")) is not None:
            files.setdefault("", Recording()).add(preds, batch, _coordinates, batch["imgsz"])
            if "masks" in preds:
                size = (batch if len(batch["cls"]) else preds)["masks"].shape[-2:]
                files.setdefault("_segm", Recording()).add(preds, batch, _masks, size)
        return own(self, preds, batch)

    return process


def writing(own: Callable[..., Any], protocol: Protocol) -> Callable[..., Any]:
    def get_stats(self: Any, *args: Any, **kwargs: Any) -> Any:
        files = vars(self).pop("_detmap_files", None)
        if files is not None and (changed := _changed_rules(self)):
            announce(
                [
                    f"this validator's {changed[0]} is not as ultralytics released it. Its saved "
                    "files are scored by the released rules, so they may not give its mAP."
                ]
            )
        folder = Path(self.save_dir, "detmap")
        for suffix, kept in (files or {}).items():
            gt, dt = folder / f"gt{suffix}.json", folder / f"dt{suffix}.json"
            kept.write(gt, dt, self, protocol)
            geometry = _GEOMETRIES.get(self.args.task) if suffix or len(files) == 1 else None
            import_module("ultralytics.utils").LOGGER.info(
                f"Saved as matched, for: detmap eval {gt} {dt} --protocol {protocol.name}"
                + (f" --geometry {geometry}" if geometry else "")
            )
        return own(self, *args, **kwargs)

    return get_stats


def _changed_rules(validator: Any) -> list[str]:
    changed = changed_steps(validator, ("_process_batch", "match_predictions"))
    if not is_released(import_module("ultralytics.utils.metrics").ap_per_class, "ap_per_class"):
        changed.append("ap_per_class")
    if not np.array_equal(on_host(validator.iouv).round(6), np.linspace(0.5, 0.95, 10).round(6)):
        changed.append("iouv")
    return changed


def _photo_box(batch: dict[str, Any], scale: float) -> list[float]:
    gains, (left, top) = batch["ratio_pad"]
    height, width = np.multiply(gains, batch["ori_shape"]).tolist()
    return [round(float(side) * scale, 3) for side in (left, top, width, height)]


def _coordinates(side: dict[str, Any]) -> dict[str, Array]:
    boxes = on_host(side["bboxes"])
    if boxes.shape[1] == 5:
        return {"rbox": boxes}
    columns = {"bbox": as_xywh(boxes, "xyxy")}
    if "keypoints" in side:
        points = on_host(side["keypoints"])
        columns["keypoints"] = points.reshape(len(points), -1)
    return columns


def _masks(side: dict[str, Any]) -> dict[str, Array]:
    from detmap.geometry.rasters import from_dense

    pixels = (side["masks"] > 0).cpu().numpy()
    text, ends = from_dense(pixels)
    counts = (part.tobytes().decode() for part in np.split(text, ends)[:-1])
    return {"segmentation": np.array([{"size": pixels.shape[1:], "counts": c} for c in counts])}


def _joined(parts: list[dict[str, Array]]) -> dict[str, Array]:
    parts = parts or [dict.fromkeys(["image_id", "category_id"], np.empty(0, np.int64))]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
