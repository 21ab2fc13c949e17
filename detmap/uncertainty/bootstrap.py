"""AP on resamples of the images, from flags that were matched once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detmap.ap.envelope import Bits, Interpolation, integrate, recall_grid
from detmap.errors import InputError, show
from detmap.kernels import grouping
from detmap.kernels import resampling as kernels
from detmap.matching.matches import Matches
from detmap.scoring.measures import Scope, averaged
from detmap.support import parallel
from detmap.support.checks import check_count
from detmap.support.dtypes import Array, Floats, Floats3D, Indices, Indices2D

FEWEST_REPLICATES, MOST_REPLICATES = 10, 20_000
HALVES = 64
_EXACT: Interpolation = "continuous"
_WORK_PER_TASK = 1 << 20


@dataclass(frozen=True)
class Draws:
    """Seeded resamples. Each has its own generator, so neither threads nor batches change it.

    The replicates are drawn with replacement. After them come HALVES half-samples, in pairs that
    split the images between them.
    """

    replicates: int
    seed: int = 0

    def __post_init__(self) -> None:
        check_count(self.replicates, "bootstrap")
        check_count(self.seed, "seed")
        if not FEWEST_REPLICATES <= self.replicates <= MOST_REPLICATES:
            raise InputError(
                f"bootstrap is {show(self.replicates)}. Give {FEWEST_REPLICATES} to "
                f"{MOST_REPLICATES:,} replicates; 1000 is usual."
            )

    def weights(self, replicates: range, images: int) -> Indices2D:
        """How often each image is drawn in each replicate."""
        weights = np.zeros((len(replicates), images), np.int32)
        for row, replicate in enumerate(replicates if images else []):
            if replicate < self.replicates:
                drawn = np.random.default_rng([self.seed, 0, replicate]).integers(
                    images, size=images
                )
                weights[row] = np.bincount(drawn, minlength=images)
            else:
                split, side = divmod(replicate - self.replicates, 2)
                weights[row] = (
                    np.random.default_rng([self.seed, 1, split]).permutation(images) % 2 == side
                )
        return weights


@dataclass(frozen=True, eq=False)
class Series:
    """One figure under resampling."""

    draws: Floats  # NaN for a replicate with no object
    grid_steps: Floats  # how far each lies from the exact area under its envelope
    bias: float  # how much higher it runs than it would on endless data

    def __sub__(self, other: Series) -> Series:
        return Series(
            self.draws - other.draws, self.grid_steps - other.grid_steps, self.bias - other.bias
        )


class Replicates(NamedTuple):
    metrics: dict[str, Series]
    per_class: list[Series]  # of the first metric


def replicate(
    matches: Matches, scopes: Mapping[str, Scope], draws: Draws, pool: Indices | None = None
) -> Replicates:
    """`pool` gives, for each image to draw from, its place in `matches`, or -1 if it is not there."""
    images, classes, protocol = len(matches.images), len(matches.classes), matches.protocol
    pool = np.arange(images, dtype=np.int32) if pool is None else pool
    resamplers = {area: Resampler(matches, area) for area in {s.area for s in scopes.values()}}

    def score(batch: range) -> list[Floats3D]:
        weights = np.zeros((len(batch), images), np.int32)
        weights[:, pool[pool >= 0]] = draws.weights(batch, len(pool))[:, pool >= 0]
        scored = {area: resampler.ap(weights) for area, resampler in resamplers.items()}
        return [scored[scope.area][..., scope.thresholds].mean(-1) for scope in scopes.values()]

    work = max(classes * matches.layout.thresholds * 101, len(pool), len(matches.score) // 8, 1)
    step, every = _WORK_PER_TASK // work + 1, range(draws.replicates + HALVES)
    batches = parallel.stream(score, [every[at : at + step] for at in every[::step]], "resampling")
    found, once = Replicates({}, []), np.ones((1, images), np.int32)
    wholes = {area: resampler.ap(once)[0, 0] for area, resampler in resamplers.items()}
    for (name, scope), parts in zip(scopes.items(), zip(*batches, strict=True), strict=True):
        (ap, grid_steps), (halves, _) = np.split(
            np.concatenate(parts, axis=1), [draws.replicates], axis=1
        )
        # Class by class, so that a rare class counts although half of the halves lack it.
        rise = halves - wholes[scope.area][:, scope.thresholds].mean(-1)
        bias = _mean(rise.T, ~np.isnan(rise.T)) * _bias_per_rise(matches.objects[scope.area])
        means = (
            _mean(own, averaged(protocol, ~np.isnan(own)) & scope.classes)
            for own in (ap, grid_steps, bias)
        )
        found.metrics[name] = Series(next(means), next(means), float(next(means)))
        if len(found.metrics) == 1:
            found.per_class.extend(map(Series, ap.T, grid_steps.T, bias.tolist()))
    return found


def _bias_per_rise(objects: Array) -> Array:
    """A bias that falls as n ** -power rises by 2 ** power - 1 of itself on half the images.

    In simulation the power is a half for a rare class, and nears two thirds for a common one.
    """
    power = 1 / 2 + objects / (objects + 400) / 6
    return np.asarray(1 / (2**power - 1))


def _mean(values: Array, among: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values * among, axis=-1) / among.sum(axis=-1))


class Resampler:
    """One area range's flags, laid out so that scoring a resample is one pass over them."""

    def __init__(self, matches: Matches, area: int = 0) -> None:
        self.protocol, counted = matches.protocol, matches.counted(area)
        order, self.object_starts = grouping.group(
            matches.object_label[counted], len(matches.classes)
        )
        self.object_image = matches.object_image[counted][order]
        self.runs = [(run.length, _blocks(matches, run)) for run in matches.layout.runs(area)]

    def ap(self, weights: Indices2D) -> Array:
        """AP and its ripple, each by replicate, class and threshold. NaN with no objects."""
        interpolation = self.protocol.interpolation
        objects = np.empty((len(weights), len(self.object_starts) - 1), np.int64)
        kernels.count_objects(weights, self.object_image, self.object_starts, objects)
        recalls, parts = recall_grid(interpolation), []
        rules = self.protocol._epsilon, recalls, interpolation.startswith("trapezoid")
        for thresholds, flags in self.runs:
            plain_image, _, _, _, hits, _ = flags
            most = len(hits) * int(weights.max(initial=0)) + 1  # untouched pages cost nothing
            scratch = (
                np.empty(len(plain_image) + 1, np.int64),
                np.empty((most, 3), np.uint64),
                np.empty(most),
            )
            samples, totals = (np.zeros((objects.size, thresholds, n)) for n in (len(recalls), 3))
            arguments: tuple[Any, ...] = *flags, *rules, *scratch, samples, totals
            kernels.sample_replicates(weights, objects, *arguments)
            ap, exact = (
                integrate(samples, totals, objects.ravel(), recalls, rule).ap
                for rule in (interpolation, _EXACT)
            )
            parts.append([ap, ap - exact])
        thresholds = len(self.protocol.iou_thresholds)
        ap = np.concatenate(parts, axis=-1).reshape(2, *objects.shape, thresholds)
        return np.where(objects[..., None] > 0, ap, np.nan)


def _blocks(matches: Matches, run: Bits) -> tuple[Array, ...]:
    """The plain detections and the blocks of the others, as `sample_replicates` takes them."""
    ranking, shift, every = matches.ranking, np.uint64(run.first_bit), np.uint64(2**run.length - 1)
    hits = ranking.hits[run.word] >> shift & every
    scored = ~ranking.ignored[run.word] >> shift & every
    image = grouping.take(matches.image, ranking.rows)
    opens = np.ones(len(image) + 1, bool)
    opens[1:-1] = (image[1:] != image[:-1]) | (ranking.score[1:] != ranking.score[:-1])
    opens[ranking.starts] = True
    block = np.cumsum(opens[:-1]) - 1
    is_notable = np.bincount(block, (scored != 0) & ((hits != 0) | (scored != every)))[block] > 0
    plain, notable = np.flatnonzero(~is_notable & (scored != 0)), np.flatnonzero(is_notable)
    firsts = np.flatnonzero(opens[notable])
    rows, ends = notable[firsts], np.append(firsts, len(notable))[1:]
    blocks = np.column_stack([image[rows], np.searchsorted(plain, rows), firsts, ends])
    plain_starts, block_starts = (np.searchsorted(own, ranking.starts) for own in (plain, rows))
    return image[plain], plain_starts, blocks, block_starts, hits[notable], scored[notable]
