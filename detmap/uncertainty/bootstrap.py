"""Metrics on resamples of the images, from flags that were matched once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from detmap.ap.envelope import PLAIN, Bits, Interpolation, area_under, recall_grid
from detmap.data import Id
from detmap.errors import InputError, show
from detmap.kernels import grouping
from detmap.kernels import resampling as kernels
from detmap.matching.matches import Matches
from detmap.scoring import pooled
from detmap.scoring.figures import Asked, scorer_for
from detmap.scoring.measures import Scope, averaged
from detmap.scoring.operating_point import Choice
from detmap.scoring.rows import Bootstrap
from detmap.support import parallel
from detmap.support.checks import check_count
from detmap.support.dtypes import Array, Floats, Floats2D, Indices, Indices2D, Ints
from detmap.support.spelling import Lookup
from detmap.uncertainty.groups import Groups, units_of

FEWEST_REPLICATES, MOST_REPLICATES = 10, 20_000
LEVEL = 0.95
HALVES = 64
FEWEST_OBJECTS = 10  # for a class to be judged
FEWEST_IMAGES = 5  # likewise
# These two were found by simulation. docs/uncertainty.md explains them.
_BIAS_OF_ONE_IMAGE = 0.1
_SHARED_GAP = 0.3
_WORK_PER_TASK = 1 << 20
_EVERY_SCORE = Choice(-np.inf)


@dataclass(frozen=True)
class Draws:
    """Seeded resamples. Each has its own generator, so neither threads nor batches change it.

    The replicates are drawn with replacement. After them come HALVES half-samples, in pairs that
    split the images between them.
    """

    replicates: int
    seed: int = 0
    groups: Groups | None = None  # which are then drawn in place of images

    def __post_init__(self) -> None:
        check_count(self.replicates, "bootstrap")
        check_count(self.seed, "seed")
        if not FEWEST_REPLICATES <= self.replicates <= MOST_REPLICATES:
            raise InputError(
                f"bootstrap is {show(self.replicates)}. Give {FEWEST_REPLICATES} to "
                f"{MOST_REPLICATES:,} replicates; 1000 is usual."
            )

    def described(self) -> Bootstrap:
        row = Bootstrap(replicates=int(self.replicates), seed=int(self.seed), level=LEVEL)
        if self.groups:
            row.update(group_by=self.groups.by, groups=self.groups.size)
        return row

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
    bias_shares: Mapping[Id, float] = field(default_factory=dict)  # by class, if groups are drawn
    bias_error: float = 0.0  # a standard error
    rarity: float = 0.0  # the mean of its classes' `_rarity`

    @classmethod
    def mean(cls, parts: Sequence[Series]) -> Series:
        """Of figures on different data sets."""
        draws, steps = np.mean([(part.draws, part.grid_steps) for part in parts], axis=0)
        shares: dict[Id, float] = {
            f"{at} {key}": share / len(parts)
            for at, part in enumerate(parts)
            for key, share in part.bias_shares.items()
        }
        bias, rarity = np.mean([(part.bias, part.rarity) for part in parts], axis=0).tolist()
        return cls(draws, steps, bias, shares, rarity=rarity)

    def __sub__(self, other: Series) -> Series:
        # Frames that are alike make a curve jagged, and more so for a steadier model. So on video
        # the biases do not cancel. In simulation, what is left of each class's is uncertain by
        # about its own size, and in part in the same direction as the other classes'.
        gaps = [share - other.bias_shares.get(key, 0) for key, share in self.bias_shares.items()]
        error = math.hypot(*gaps, _SHARED_GAP * sum(map(abs, gaps)))
        draws, steps = self.draws - other.draws, self.grid_steps - other.grid_steps
        return Series(draws, steps, self.bias - other.bias, bias_error=error, rarity=self.rarity)


class Replicates(NamedTuple):
    metrics: dict[str, Series]
    per_class: dict[int, Series]  # of the first metric, for the classes with FEWEST_OBJECTS or more


class Pool(NamedTuple):
    """What is drawn from, and the place in that of each image of some matches."""

    unit: Indices
    units: int

    @classmethod
    def of(cls, matches: Matches, draws: Draws, among: list[Id] | None = None) -> Pool:
        unit, units = units_of(among or matches.images.ids, draws.groups)
        return cls(unit[Lookup(among).each(matches.images.ids)] if among else unit, units)

    def weights(self, draws: Draws, batch: range) -> Indices2D:
        return draws.weights(batch, self.units).take(self.unit, axis=1)


def replicate(
    matches: Matches,
    scopes: Mapping[str, Scope],
    draws: Draws,
    among: list[Id] | None = None,
    choice: Choice = _EVERY_SCORE,
) -> Replicates:
    """`among` has the images to draw from, if those are more than `matches` has.

    A metric that is taken at a confidence stays at `choice` in every resample.
    """
    pool = Pool.of(matches, draws, among)
    parts: list[Replicates] = []
    for name, scope in scopes.items():
        if scope.kind != "AP":
            parts.append(_replicate_figure(name, scope.asked(matches, choice), draws, pool))
        elif not any(name in part.metrics for part in parts):
            alike = {n: s for n, s in scopes.items() if (s.kind, s.area) == ("AP", scope.area)}
            parts.append(_replicate_ap(matches, alike, scope.area, draws, pool))
    metrics = {name: series for part in parts for name, series in part.metrics.items()}
    return Replicates({name: metrics[name] for name in scopes}, parts[0].per_class)


def _replicate_figure(name: str, asked: Asked, draws: Draws, pool: Pool) -> Replicates:
    scorer = scorer_for(asked)
    judged = np.flatnonzero(asked.matches.objects[asked.area] >= FEWEST_OBJECTS)

    def score(replicate: int) -> Floats:
        [weights] = pool.weights(draws, range(replicate, replicate + 1))
        whole, by_class = scorer(weights)
        return np.append(whole, [] if by_class is None else by_class[judged])

    figures = np.array(list(parallel.stream(score, range(draws.replicates), "resampling")))
    whole, *classes = (Series(own, np.zeros(len(own)), 0.0) for own in figures.T)
    return Replicates({name: whole}, dict(zip(judged.tolist(), classes, strict=False)))


def _replicate_ap(
    matches: Matches, scopes: Mapping[str, Scope], area: int, draws: Draws, pool: Pool
) -> Replicates:
    images, protocol = len(matches.images), matches.protocol
    resampler = resampler_of(matches, area, [scope.thresholds for scope in scopes.values()])
    class_weights = 1 if matches.class_weights is None else matches.class_weights
    judged = np.flatnonzero(matches.objects[area] >= FEWEST_OBJECTS)

    def score(batch: range) -> Array:
        return resampler.ap(pool.weights(draws, batch))

    def weights_in_mean(figures: Array) -> Array:
        """The last two axes of `figures` are some rows and the classes; the one before, the scopes."""
        chosen = [np.broadcast_to(scope.classes, len(matches.classes)) for scope in scopes.values()]
        among = averaged(protocol, ~np.isnan(figures)) & np.array(chosen)[:, None]
        return np.asarray(among * class_weights)

    def summed_up(batch: range) -> tuple[Array, Array]:
        figures = score(batch)
        return _mean(figures, weights_in_mean(figures)), figures[:, 0][..., judged]

    def in_batches(work: Callable[[range], Any], every: range) -> list[Any]:
        size = max(len(matches.classes) * len(scopes) * 8, images, len(matches.score) // 8, 1)
        step = _WORK_PER_TASK // size + 1
        batches = [every[at : at + step] for at in range(0, len(every), step)]
        return list(parallel.stream(work, batches, "resampling"))

    means, own = zip(*in_batches(summed_up, range(draws.replicates)), strict=True)
    halves = in_batches(lambda b: score(b)[0], range(draws.replicates, draws.replicates + HALVES))
    # Class by class, so that a rare class counts although half of the halves lack it.
    rise = np.concatenate(halves, axis=1) - resampler.ap(np.ones((1, images), np.int32))[0]
    rise = rise.transpose(0, 2, 1)
    bias = _mean(rise, ~np.isnan(rise)) * _bias_per_rise(matches.objects[area])
    rarity = _rarity(matches, area, pool)

    def series(resampled: Array, biases: Array, weights: Array, labels: Array) -> Series:
        """Of a weighted mean over some classes."""
        shares = np.nan_to_num(biases * weights) / (weights.sum() or 1)
        by_class = zip(labels.tolist(), shares.tolist(), strict=True) if draws.groups else ()
        by_id = {matches.classes.ids[label]: share for label, share in by_class}
        rare = float(np.nan_to_num(_mean(rarity[labels], weights)))
        bias = float(_mean(biases, weights)) + _BIAS_OF_ONE_IMAGE * rare
        return Series(resampled[0], resampled[1], bias, by_id, rarity=rare)

    by_scope = np.concatenate(means, axis=2).transpose(1, 0, 2)
    by_label = np.concatenate(own, axis=1).transpose(2, 0, 1)
    weights, every = weights_in_mean(bias[:, None])[:, 0], np.arange(len(matches.classes))
    return Replicates(
        {
            name: series(by_scope[at], bias[at], weights[at], every)
            for at, name in enumerate(scopes)
        },
        {
            int(label[0]): series(resampled, bias[0, label], np.ones(1), label)
            for label, resampled in zip(judged[:, None], by_label, strict=True)
        },
    )


def images_by_class(matches: Matches, area: int, unit: Indices) -> Ints:
    """How many images, or groups, hold each class."""
    counted = matches.counted(area)
    pairs = (
        unit[matches.object_image[counted]].astype(np.int64) << 32 | matches.object_label[counted]
    )
    return np.bincount(np.unique(pairs) & 0xFFFFFFFF, minlength=len(matches.classes))


def _rarity(matches: Matches, area: int, pool: Pool) -> Floats:
    """1 for a class in one image, a half in two, and 0 from five. Resamples show little of such a class."""
    images = images_by_class(matches, area, pool.unit)
    return np.asarray((images < FEWEST_IMAGES) / np.maximum(images, 1))


def _bias_per_rise(objects: Array) -> Array:
    """A bias that falls as n ** -power rises by 2 ** power - 1 of itself on half the images.

    In simulation the power is a half for a rare class, and nears two thirds for a common one.
    """
    power = 1 / 2 + objects / (objects + 400) / 6
    return np.asarray(1 / (2**power - 1))


def _mean(values: Array, among: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values * among, axis=-1) / among.sum(axis=-1))


def resampler_of(
    matches: Matches, area: int, thresholds: Sequence[slice]
) -> Resampler | PlainResampler:
    kind = PlainResampler if matches.protocol.interpolation in PLAIN else Resampler
    return kind(matches, area, thresholds)


class PlainResampler:
    """The same as a `Resampler`, more slowly, for the areas that no kernel takes."""

    def __init__(self, matches: Matches, area: int, thresholds: Sequence[slice]) -> None:
        every = range(matches.layout.thresholds)
        self.ranked = [pooled.Ranked.of(matches, area, by_class=True, threshold=at) for at in every]
        self.thresholds = thresholds

    def ap(self, weights: Indices2D) -> Array:
        figures = []
        for own in weights:
            counted = np.ones(len(own))  # no area depends on the number of images
            drawn = [ranked._replace(images=counted).resampled(own) for ranked in self.ranked]
            ap = np.where(drawn[0].objects > 0, [ranked.plain_ap() for ranked in drawn], np.nan)
            figures.append([ap[chosen].mean(axis=0) for chosen in self.thresholds])
        ap = np.moveaxis(np.array(figures), 0, 1)
        return np.array([ap, ap * 0])


class Resampler:
    """One area range's flags, laid out so that scoring a resample is one pass over them."""

    def __init__(self, matches: Matches, area: int, thresholds: Sequence[slice]) -> None:
        """Each of `thresholds` gives one figure: the mean AP over those."""
        self.mixes = np.zeros((matches.layout.thresholds, len(thresholds)))
        for mix, chosen in zip(self.mixes.T, thresholds, strict=True):
            mix[chosen] = 1 / len(mix[chosen])
        self.grid = _grid_table(matches.protocol.interpolation)
        self.protocol, counted = matches.protocol, matches.counted(area)
        order, self.object_starts = grouping.group(
            matches.object_label[counted], len(matches.classes)
        )
        self.object_image = matches.object_image[counted][order]
        self.runs = [(run.length, _blocks(matches, run)) for run in matches.layout.runs(area)]

    def ap(self, weights: Indices2D) -> Array:
        """AP and its step from the exact area, by figure, replicate and class. NaN with no objects."""
        interpolation = self.protocol.interpolation
        objects = np.empty((len(weights), len(self.object_starts) - 1), np.int64)
        kernels.count_drawn_objects(weights, self.object_image, self.object_starts, objects)
        sampled, exact = np.zeros((2, self.mixes.shape[1], *objects.shape))
        rules, done = (self.protocol._epsilon, self.grid, interpolation.startswith("trapezoid")), 0
        for thresholds, flags in self.runs:
            plain_image, _, _, _, hits, _ = flags
            most = len(hits) * int(weights.max(initial=0)) + kernels.SPARE_ROWS  # few are touched
            before, notable = (
                np.empty(len(plain_image) + 1, np.int64),
                np.empty((most, 3), np.uint64),
            )
            scratch = before, notable, np.empty(most), np.empty(most)
            arguments: tuple[Any, ...] = (
                *flags,
                *rules,
                self.mixes[done : done + thresholds],
                *scratch,
                sampled,
                exact,
            )
            kernels.score_replicates(weights, objects, *arguments)
            done += thresholds
        ap = exact if interpolation == "continuous" else sampled
        return np.where(objects > 0, [ap, ap - exact], np.nan)


def _grid_table(interpolation: Interpolation) -> Floats2D:
    """Per recall: itself, the weight in AP of those before it, and that of a slope down to (1, 0)."""
    recalls = recall_grid(interpolation)
    weights = area_under(np.eye(len(recalls)), recalls, interpolation) if len(recalls) else recalls
    table = np.zeros((3, len(recalls) + 1))
    table[kernels.RECALL, :-1], table[kernels.WEIGHT_BEFORE, 1:] = recalls, np.cumsum(weights)
    if interpolation == "trapezoid":
        table[kernels.TAIL_FROM, :-1] = np.cumsum((weights * (1 - recalls))[::-1])[::-1]
    return table


def _blocks(matches: Matches, run: Bits) -> tuple[Array, ...]:
    """The plain detections and the blocks of the others, as `sample_replicates` takes them."""
    ranking, shift, every = matches.ranking, np.uint64(run.first_bit), np.uint64(2**run.length - 1)
    hits, ignored = ranking.flags_of(run.word)
    hits = hits >> shift & every
    scored = ~ignored >> shift & every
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
