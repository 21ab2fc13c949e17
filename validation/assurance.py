"""How often a chosen threshold meets its target on new data, in a world whose truth is known.

Images differ in difficulty, so their errors come together, as they do in real data.
"""

from __future__ import annotations

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np

import detmap


class World(NamedTuple):
    images: int
    object_image: np.ndarray
    image: np.ndarray
    target: np.ndarray  # the object that a detection lies on, or -1
    score: np.ndarray

    def meets(self, confidence: float, goal: dict[str, float]) -> bool:
        kept = self.score >= confidence
        tp, fp = (kept & (self.target >= 0)).sum(), (kept & (self.target < 0)).sum()
        return bool(
            tp >= goal.get("min_precision", 0) * (tp + fp)
            and tp >= goal.get("min_recall", 0) * len(self.object_image)
            and fp <= goal.get("max_fp_per_image", np.inf) * self.images
        )

    def columns(self) -> tuple[dict[str, Any], dict[str, Any]]:
        def side(image: np.ndarray, place: np.ndarray) -> dict[str, Any]:
            boxes = np.column_stack([20.0 * place, np.full((len(place), 3), 10)])
            return {"image_id": image, "category_id": np.ones(len(image), int), "bbox": boxes}

        truth = side(self.object_image, np.arange(len(self.object_image)))
        return truth | {"images": range(self.images)}, side(self.image, self.target) | {
            "score": self.score
        }


def draw(rng: np.random.Generator, images: int) -> World:
    difficulty = rng.beta(2, 4, images)
    object_image = np.repeat(np.arange(images), rng.geometric(1 / 6, images) - 1)
    found = np.flatnonzero(rng.random(len(object_image)) > difficulty[object_image] / 3)
    clutter = np.repeat(np.arange(images), rng.poisson(30 * difficulty**2))
    image = np.r_[object_image[found], clutter]
    score = np.r_[
        rng.beta(6 - 5 * difficulty[object_image[found]], 2),
        rng.beta(0.5 + 2 * difficulty[clutter], 4),
    ]
    return World(images, object_image, image, np.r_[found, np.full(len(clutter), -1)], score)


@functools.cache
def population() -> World:
    return draw(np.random.default_rng(0), 100_000)


class Shares(NamedTuple):
    chosen: float  # of trials, in which some threshold met the target
    fresh: float  # of those, in which it held on new data of the same size
    truth: float  # of those, in which it holds in the whole population


def simulate(
    goal: dict[str, float], assurance: float | None, *, images: int, trials: int
) -> Shares:
    rng, held = np.random.default_rng(1), []
    for _ in range(trials):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", detmap.DetmapWarning)
            choice = detmap.threshold(*draw(rng, images).columns(), assurance=assurance, **goal)
        if choice.met:
            held.append(
                [
                    world.meets(choice.confidence, goal)
                    for world in (draw(rng, images), population())
                ]
            )
    return Shares(len(held) / trials, *(np.mean(held, axis=0) if held else (np.nan, np.nan)))


if __name__ == "__main__":
    print(
        "| Target | Images | Plain: holds | Assured: found | holds on new data | holds in truth |"
    )
    print("| --- " * 6 + "|")
    for goal in {"min_precision": 0.9}, {"min_recall": 0.7}, {"max_fp_per_image": 0.5}:
        for images in 50, 500:
            plain, assured = (
                simulate(goal, level, images=images, trials=1000) for level in (None, 0.95)
            )
            cells = [
                " ".join(map(str, *goal.items())),
                images,
                *(f"{s:.1%}" for s in (plain.fresh, *assured)),
            ]
            print(f"| {' | '.join(map(str, cells))} |")
