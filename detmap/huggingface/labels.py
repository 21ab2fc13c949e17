"""Taking an image processor's padding out of its labels, which do not say how much there is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from detmap.errors import InputError
from detmap.io.formats.columns import as_boxes
from detmap.streaming.targets import SURELY_PIXELS, size_of
from detmap.support.dtypes import Floats, Floats2D

_ROUNDING = 1.0  # in pixels


def unpadded(labels: Sequence[Mapping[str, Any]], image_processor: Any) -> list[dict[str, Any]]:
    """Give a batch's labels as they would be without padding, for an `Evaluator`.

    Parameters
    ----------
    labels
        As the image processor made them, one per image.
    image_processor
        That processor, with the settings that it had.

    Returns
    -------
    list of dict
        Copies. Each also has `padded_size`, the height and width of the padded image in the
        pixels of the original. For a model that was trained on padded labels, those are the
        `target_sizes` of `post_process_object_detection`.

    Examples
    --------
    >>> evaluator.update(detections, unpadded(batch["labels"], processor))  # doctest: +SKIP
    """
    copies = [
        {**label, "padded_size": size_of(label, "orig_size", f"labels[{place}]").tolist()}
        for place, label in enumerate(labels)
    ]
    if not callable(image_processor):
        return copies
    # A label has no size if its image was neither resized nor padded.
    sized = [_Sized.of(label, image_processor) for label in copies if "size" in label]
    if all(each.fits_the_processor() for each in sized):
        for each in sized:
            each.remove_padding()
    elif getattr(image_processor, "do_pad", False) and not all(map(_Sized.keeps_shape, sized)):
        raise InputError(
            "the labels' sizes are not those that this image processor gives, so their padding is "
            "unknown.\nSet size and do_pad on the processor itself, rather than in each call."
        )
    return copies


class _Sized(NamedTuple):
    """A label, with the heights and widths that its image has had."""

    label: dict[str, Any]
    boxes: Floats2D
    original: Floats
    resized: Floats
    padded: Floats

    @classmethod
    def of(cls, label: dict[str, Any], image_processor: Any) -> _Sized:
        original = size_of(label, "orig_size", "a label")
        settings = repr([getattr(image_processor, name, None) for name in ("do_resize", "size")])
        resized = _resized(image_processor, settings, *map(int, original))
        boxes = as_boxes(label.get("boxes", []), "a label's boxes")
        return cls(
            label, boxes, original, np.array(resized, float), size_of(label, "size", "a label")
        )

    @property
    def is_in_pixels(self) -> bool:
        return bool((self.boxes > SURELY_PIXELS).any())

    def fits_the_processor(self) -> bool:
        if (self.resized >= self.padded).all():
            return bool((self.resized == self.padded).all())
        ends = self.boxes[:, 2:]
        if not self.is_in_pixels:
            ends = (self.boxes[:, :2] + ends / 2) * self.padded[::-1]
        is_inside = (ends <= self.resized[::-1] + _ROUNDING).all()
        return bool(is_inside and (self.resized <= self.padded).all())

    def keeps_shape(self) -> bool:
        scales = self.padded / self.original
        return bool(np.ptp(scales) * self.original.min() <= _ROUNDING)

    def remove_padding(self) -> None:
        growth = self.padded / self.resized
        if (growth == 1).all():
            return
        if not self.is_in_pixels:
            self.label["boxes"] = self.boxes * np.tile(growth[::-1], 2)
        self.label["size"] = self.resized
        self.label["padded_size"] = (self.original * growth).tolist()


@lru_cache(maxsize=1 << 14)
def _resized(image_processor: Any, settings: str, height: int, width: int) -> tuple[int, int]:
    """Each processor rounds in its own way, so show it a blank image. `settings` is for the cache."""
    batch = image_processor(
        images=[np.zeros((height, width, 3), np.uint8)],
        input_data_format="channels_last",
        do_pad=False,
        do_rescale=False,
        do_normalize=False,
    )
    *_, height, width = batch["pixel_values"][0].shape
    return height, width
