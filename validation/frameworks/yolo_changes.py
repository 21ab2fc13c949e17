"""Change one step of ultralytics' validator at a time, before or after the hook is installed.

The last line gives, for each change, how far it moves the numbers, and how far the hook then does.
"""

from __future__ import annotations

import contextlib
import functools
import json
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from ultralytics.models.yolo.detect import val
from ultralytics.utils import metrics

import detmap

IMAGES, OBJECTS, CLASSES = 6, 8, 5
Validator = val.DetectionValidator


def numbers(validator_class: type = Validator) -> Any:
    torch.manual_seed(0)
    boxes = torch.rand(IMAGES, OBJECTS, 4) * 0.3 + torch.tensor([0.3, 0.3, 0.1, 0.1])
    labels = torch.randint(CLASSES, (IMAGES, OBJECTS)).float()
    batch = {
        "img": torch.zeros(IMAGES, 0, 100, 100),
        "batch_idx": torch.arange(IMAGES).repeat_interleave(OBJECTS).float(),
        "cls": labels.reshape(-1, 1),
        "bboxes": boxes.reshape(-1, 4),
        "ori_shape": [(100, 100)] * IMAGES,
        "ratio_pad": [((1, 1), (0, 0))] * IMAGES,
        "im_file": [f"{image}.jpg" for image in range(IMAGES)],
    }
    preds = []
    for own, classes in zip(boxes, labels, strict=True):
        centre, size = own.repeat(2, 1).split(2, 1)
        moved = torch.cat([centre - size / 2, centre + size / 2], 1) * 100
        moved += torch.randn(moved.shape) * 2
        scores = torch.rand(len(moved)).sort(descending=True).values
        preds.append({"bboxes": moved, "conf": scores, "cls": classes.repeat(2)})
    with tempfile.TemporaryDirectory() as folder:
        validator = validator_class(save_dir=Path(folder), args={"plots": False})
        validator.data = {}
        validator.device = torch.device("cpu")
        validator.training = True
        validator.init_metrics(SimpleNamespace(names={key: str(key) for key in range(CLASSES)}))
        validator.update_metrics(preds, batch)
        validator.get_stats()
    return np.array(validator.metrics.mean_results())


def wrapped(owner: Any, name: str, change: Callable[..., Any]) -> Callable[[], Any]:
    """The wrapper passes for ultralytics' own, by name and module."""

    def patch() -> Any:
        own = getattr(owner, name)
        wrapper = functools.wraps(own)(lambda *args, **kwargs: change(own, *args, **kwargs))
        return mock.patch.object(owner, name, wrapper)

    return patch


def spare_last_class(own: Any, self: Any, found: Any, true: Any, iou: Any) -> Any:
    """The sample that `install` tries has no such class."""
    return own(self, found, true, iou) & (found != CLASSES - 1)[:, None]


def moved(side: dict[str, Any]) -> dict[str, Any]:
    side["bboxes"] = side["bboxes"] + 1
    return side


def with_thresholds(thresholds: Any) -> Callable[[], Any]:
    def start(own: Any, self: Any, model: Any) -> None:
        self.iouv = thresholds
        own(self, model)

    return wrapped(Validator, "init_metrics", start)


CHANGES = {
    "box_iou": wrapped(val, "box_iou", lambda own, a, b: own(a, b).sqrt()),
    "_process_batch": wrapped(
        Validator, "_process_batch", lambda own, self, a, b: own(self, a, moved(dict(b)))
    ),
    "_prepare_batch": wrapped(Validator, "_prepare_batch", lambda own, *args: moved(own(*args))),
    "_prepare_pred": wrapped(Validator, "_prepare_pred", lambda own, *args: moved(own(*args))),
    "match_predictions": wrapped(val.BaseValidator, "match_predictions", spare_last_class),
    "compute_ap": wrapped(metrics, "compute_ap", lambda own, r, p: own(r, np.square(p))),
    "smooth": wrapped(metrics, "smooth", lambda own, y, f: own(y[::-1], f)),
    "iouv from 0": with_thresholds(torch.linspace(0, 0.9, 10)),
    "iouv repeated": with_thresholds(torch.full((10,), 0.3)),
}
if hasattr(metrics, "_AP_X"):
    CHANGES["_AP_X"] = lambda: mock.patch.object(metrics, "_AP_X", np.linspace(0, 1, 11))


def main() -> dict[str, Any]:
    warnings.simplefilter("ignore", detmap.DetmapWarning)
    unchanged = numbers()
    report: dict[str, Any] = {}
    for name, patch in CHANGES.items():
        with patch():
            expected = numbers()
            with contextlib.suppress(detmap.DetmapError):  # then nothing is hooked
                detmap.ultralytics.install()
            changed_before = numbers()
            detmap.ultralytics.uninstall()
        detmap.ultralytics.install()
        with patch():
            changed_after = numbers()
        detmap.ultralytics.uninstall()
        hooked = np.abs(np.array([changed_before, changed_after]) - expected).max()
        report[name] = np.abs(expected - unchanged).max(), hooked

    # With nothing changed, the hook must still do the work.
    detmap.ultralytics.install()
    with mock.patch.object(torch, "min", wraps=torch.min) as counted:  # box_iou calls it
        numbers()
    return report | {"overlaps that it took itself": counted.call_count}


if __name__ == "__main__":
    print("\n" + json.dumps(main()))
