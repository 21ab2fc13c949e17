"""A photo's pixels, as its labels mean them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image

from detmap.errors import DetmapError
from detmap.io.parsing.exif import orientation

MOST_PIXELS = 80_000_000  # under Pillow's own limit
_STRETCHED_BETWEEN = 0.5, 99.5  # percentiles
_TURNS: dict[int, Image.Transpose] = {  # by EXIF's orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadablePhotoError(DetmapError):
    """The message says why, and names no folder."""


def upright(path: str, frame: Any, least_side: int | None = None) -> Image.Image:
    """In RGB. `frame` is the labels' width and height, if known. A JPEG may shrink to `least_side`."""
    with _explaining(), open(path, "rb") as raw, Image.open(raw) as file:
        if file.width * file.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        stored = file.size
        turn = _TURNS.get(orientation(file, raw))
        # Pillow keeps only the high byte of a colour, which leaves twelve bits nearly black.
        is_deep = file.mode.startswith(("I", "F")) or ";16" in str(getattr(file, "tile", ""))
        if least_side:
            file.draft("RGB", (least_side, least_side))
        turned = file if turn is None else file.transpose(turn)
        # Labels whose size is that of the stored pixels were drawn before any turning.
        image = file if turned.size != file.size and stored == frame else turned
        image = (_stretched(image) if is_deep else image).convert("RGB")
    image.info = {}  # or its EXIF would turn it again, and its comment would be passed on
    return image


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise UnreadablePhotoError(f"it has over {MOST_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise UnreadablePhotoError("its file is damaged or cannot be opened") from None


def _stretched(image: Image.Image) -> Image.Image:
    """By percentiles, since one hot pixel or a value for "no data" would flatten all the rest."""
    pixels = np.asarray(image.convert("RGB") if len(image.getbands()) > 1 else image, np.float32)
    sample = pixels.ravel()[:: pixels.size // 1_000_000 * 6 + 1]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    # A border of "no data" may be far more than a percentile of the photo.
    inner = sample[(sample > sample.min(initial=np.inf)) & (sample < sample.max(initial=-np.inf))]
    sample = inner if len(inner) and np.ptp(inner) else np.append(sample, [] if len(sample) else 0)
    low, high = np.percentile(sample, _STRETCHED_BETWEEN)
    low, high = (low, high) if high > low else (sample.min(), sample.max())
    levels = (np.clip(np.nan_to_num(pixels, nan=low), low, high) - low) * (255 / (high - low or 1))
    return Image.fromarray(levels.astype(np.uint8))
