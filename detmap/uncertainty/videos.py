"""Which images are frames of one video, when the user has not said."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from detmap.ap.envelope import flag
from detmap.data import GROUP, VIDEO_FIELDS, Images
from detmap.matching.matches import Matches, operating_threshold
from detmap.scoring.rows import RUNS
from detmap.support.dtypes import Array, Floats
from detmap.support.spelling import NOT_FOUND, Lookup, natural_key
from detmap.uncertainty.groups import Groups

_CALTECH_FRAME = re.compile(r"(set\d\d[/_]V\d{3})[/_](?:\w+/)?I\d{5}")  # as KAIST names them too
_FEWEST_IMAGES = 20
_NEAR_COPIES = 0.5  # the correlation between neighbours
_FEWEST_RUNS = 6


def found_in(images: Images, models: Sequence[Matches]) -> Groups | None:
    return _stated(images) or _runs(images, models)


def _stated(images: Images) -> Groups | None:
    for name in VIDEO_FIELDS:
        values = [details.get(name) for details in images.details]
        if groups := _if_several("video" if name == GROUP else name, values, images):
            return groups
    frames = (_CALTECH_FRAME.search(name) for name in images.names)
    return _if_several("video", [own and own[1] for own in frames], images)


def _if_several(name: str, values: list[object], images: Images) -> Groups | None:
    given = [str(value) for value in values if value is not None]
    return Groups.of_values(name, values, images) if 1 < len(set(given)) < len(given) else None


def _runs(images: Images, models: Sequence[Matches]) -> Groups | None:
    """A run is a few times as long as images stay alike, and ends at a change of objects if it can."""
    if len(images) < _FEWEST_IMAGES:
        return None
    series = [_per_image(own, images) for own in models]
    objects, contents, _ = series[0]
    found = [own[2] for own in series]
    # Where nearly every image has as many objects, only the model's scores can tell.
    evidence = found if np.bincount(objects.astype(int)).max() > 0.9 * len(images) else [objects]
    names = images.names
    orders = (
        np.arange(len(images)),
        np.array(sorted(range(len(names)), key=lambda at: natural_key(names[at]))),
    )
    likeness = [max(_correlations(own[order])[0] for own in evidence) for order in orders]
    if max(likeness) < max(_NEAR_COPIES, 4 / len(images) ** 0.5):
        return None
    order = orders[int(np.argmax(likeness))]
    span = max(_span(own[order]) for own in (objects, *found))
    least = max(int(min(2 * span, len(images) / _FEWEST_RUNS)), 2)
    changes = np.append(np.flatnonzero(np.diff(contents[order])) + 1, len(order))
    run = np.zeros(len(order), np.int64)
    start = 0
    while start + 1.5 * least <= len(order):
        change = int(changes[np.searchsorted(changes, start + least)])
        start = change if change <= start + 2 * least else start + 3 * least // 2
        run[start : start + 1] = 1
    ids = [images.ids[at] for at in order.tolist()]
    return Groups(RUNS, dict(zip(ids, np.cumsum(run).tolist(), strict=True)), [])


def _per_image(matches: Matches, images: Images) -> tuple[Array, Array, Array]:
    """The objects, a number that stands for their classes, and the score that the hits have for each."""
    places = np.array(Lookup(matches.images.ids).each(images.ids))
    size = len(matches.images)
    hit = flag(matches.hits, matches.layout.bit(operating_threshold(matches.protocol)))
    objects = np.bincount(matches.object_image, minlength=size)
    contents = np.bincount(matches.object_image, (matches.object_label + 1.0) ** 2, size)
    found = np.bincount(matches.image[hit], matches.score[hit], size) / np.maximum(objects, 1)
    objects, contents, found = (
        np.where(places == NOT_FOUND, 0, own[places]) for own in (objects, contents, found)
    )
    return objects, contents, found


def _correlations(values: Array) -> Floats:
    """Of their ranks with those of the images 1, 2 and more places on."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[place]
    spectrum = np.fft.rfft(ranks - ranks.mean(), 2 * len(ranks))
    products = np.fft.irfft(np.abs(spectrum) ** 2)[: len(ranks)]
    return np.asarray(products[1:] / products[0] if len(counts) > 1 else 0 * products[1:])


def _span(values: Array) -> float:
    """How many images are worth one independent image."""
    correlations = np.append(_correlations(values), 0)
    return float(1 + 2 * correlations[: (correlations < 0.05).argmax()].sum())
