"""The rates that targets name, at a confidence that has been chosen."""

from __future__ import annotations

import numpy as np

from detmap.errors import InputError
from detmap.matching.matches import Matches
from detmap.scoring.figures import Asked, figure_of, ratio
from detmap.scoring.operating_point import Choice
from detmap.scoring.tallied import Cells
from detmap.scoring.targets import EXPECTED
from detmap.support.dtypes import Array, Floats


def image_weights(matches: Matches, prevalence: float | None) -> Floats:
    """Under these, that share of the scored images holds an object. Their mean is 1."""
    scored = matches.images_scored()
    if prevalence is None:
        return scored.astype(np.float64)
    positive = np.bincount(matches.object_image[matches.counted()], minlength=len(scored)) > 0
    share = positive[scored].mean()
    if share in (0, 1):
        raise InputError(
            f"{'every' if share else 'no'} image holds an object, so nothing shows what another "
            "prevalence would give.\nScore images with objects and without, or leave out --prevalence."
        )
    return np.asarray(
        np.where(positive, prevalence / share, (1 - prevalence) / (1 - share)) * scored
    )


def rates_at(
    matches: Matches, threshold: int, choice: Choice, names: list[str]
) -> dict[str, Array]:
    """Each class's, and then all classes' together. `names` may ask for any metric of figures.py."""
    cells = Cells.of(matches, 0, choice)
    rates = {}
    prevalences = {"": None} | ({} if choice.prevalence is None else {EXPECTED: choice.prevalence})
    for prefix, prevalence in prevalences.items():
        weights = image_weights(matches, prevalence)
        tp, kept = (
            cells.by_class(cells.summed(flags), weights)
            for flags in (cells.hit(threshold), cells.scored(threshold))
        )
        rates[f"{prefix}precision"] = ratio(tp, kept)
        rates[f"{prefix}fp_per_image"] = ratio(kept - tp, weights.sum())
        rates.setdefault("recall", ratio(tp, cells.by_class(cells.objects, weights)))
    for name in set(names) - rates.keys():
        whole, by_class = figure_of(Asked(name, matches, 0, slice(None), choice))
        rates[name] = np.append(np.array(by_class), whole)
    return rates


def meets_targets(matches: Matches, threshold: int, choice: Choice) -> bool:
    """Pooled; or with a confidence per class, in each class that has objects."""
    rates = rates_at(matches, threshold, choice, choice.targets.rates)
    met = choice.targets.shortfall(rates) <= 0
    present = matches.objects[0] > 0
    if choice.per_class is None:
        return bool(met[-1])
    return bool(met[:-1][present | ~present.any()].all())
