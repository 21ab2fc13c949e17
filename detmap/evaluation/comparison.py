"""Several evaluations on one list of images and one of classes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import Classes, Id, Images, in_id_order
from detmap.errors import InputError, show
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.vocabulary import NONE
from detmap.support.advice import without_advice
from detmap.support.dtypes import Array, Indices
from detmap.support.spelling import Lookup


class Comparison:
    """A model may bring images of its own, as long as they hold no objects. Models go by number."""

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self.names = list(evaluations)
        self.evaluations = list(evaluations.values())
        self.matches = [evaluation.basis.matches for evaluation in self.evaluations]
        details: dict[Id, dict[str, Any]] = {}
        names: dict[Id, str] = {}
        for own in self.matches:
            details |= zip(own.images.ids, own.images.details, strict=True)
            names |= zip(own.classes.ids, own.classes.names, strict=True)
        image_ids = in_id_order(details)
        class_ids = in_id_order(names)
        self.images = Images(image_ids, [details[key] for key in image_ids])
        self.classes = Classes(class_ids, [names[key] for key in class_ids])
        # Per model, the place in those two lists of each of its own.
        self.image_places = [places_in(image_ids, own.images.ids) for own in self.matches]
        self.class_places = [places_in(class_ids, own.classes.ids) for own in self.matches]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def own_images(self) -> list[Indices]:
        """Per model, its place for each of `images`, or NONE."""
        return [
            self.on_all_images(model, np.arange(len(places), dtype=np.int32), NONE)
            for model, places in enumerate(self.image_places)
        ]

    def on_all_images(self, model: int, per_image: Array, otherwise: int = 0) -> Array:
        spread = np.full(len(self.images), otherwise, per_image.dtype)
        spread[self.image_places[model]] = per_image
        return spread

    def errors(self, model: int, outcomes: Outcomes) -> Array:
        """For each of `images`, the false positives and the misses."""
        return self.on_all_images(model, outcomes.by_image.errors)

    def attributed(self, notes: Sequence[Sequence[str]]) -> list[str]:
        return attributed(self.names, notes)

    @property
    def deviations(self) -> list[str]:
        return self.attributed([evaluation.deviations for evaluation in self.evaluations])

    def check_same_objects(self) -> None:
        """Each model must have as many objects of each class in each image."""
        objects = [
            (images[own.object_image], classes[own.object_label])
            for own, images, classes in zip(
                self.matches, self.image_places, self.class_places, strict=True
            )
        ]
        first, *others = objects
        for images, labels in others:
            if len(odd := np.setxor1d(first[1], labels)):
                raise InputError(
                    f"class {show(self.classes.ids[odd[0]])} has objects for one model and not for "
                    "another.\nScore all models against one ground truth."
                )
            if len(odd := np.setxor1d(first[0], images)):
                raise InputError(
                    f"image {show(self.images.ids[odd[0]])} is scored for one model and not for "
                    "another.\nScore all models on the same images, which --image-ids can choose."
                )
            # Within an image, the classes' numbers and their squares add up alike.
            for power in 0, 1, 2:
                sums = (
                    np.bincount(own[0], (own[1] + 1.0) ** power)
                    for own in (first, (images, labels))
                )
                if len(unlike := np.flatnonzero(np.subtract(*sums))):
                    raise InputError(
                        f"image {show(self.images.ids[unlike[0]])} has other objects for one model than "
                        "for another.\nScore all models against one ground truth."
                    )


def attributed(names: Sequence[str], notes: Sequence[Sequence[str]]) -> list[str]:
    """Each model's notes. One that is not shared by all says whose it is."""
    # Each model would keep other images.
    refused = ["only_detected_images"] if len(names) > 1 else []
    named = (
        note if all(note in other for other in notes) else f"for {name}, {note}"
        for name, own in zip(names, notes, strict=True)
        for note in own
    )
    return [without_advice(note, refused) for note in dict.fromkeys(named)]


def places_in(ids: list[Id], own: list[Id]) -> Indices:
    return np.array(Lookup(ids).each(own), np.int32)


def model_names(models: Sequence[Any], labels: Sequence[str] | None) -> list[str]:
    names = _path_ends(models) if labels is None else list(map(str, labels))
    if not models or len(set(names)) != len(models) or len(names) != len(models):
        raise InputError(
            "give the detections of at least one model, and a different label for each or for none."
        )
    return names


def path_of(given: Any, side: int) -> Path | None:
    """That of the ground truth, side 0, or of the detections, also where an evaluation was given."""
    if isinstance(given, Evaluation):
        given = (getattr(given.basis.source, "given", None) or (None, None))[side]
    return Path(given).absolute() if isinstance(given, str | os.PathLike) else None


def _path_ends(models: Sequence[Any]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    paths = [
        path.parts if (path := path_of(model, 1)) else (f"model {number}",)
        for number, model in enumerate(models, start=1)
    ]
    for length in range(1, max(map(len, paths), default=0) + 1):
        if len({parts[-length:] for parts in paths}) == len(set(paths)):
            names = ["/".join(parts[-length:]) for parts in paths]
            return [
                f"{name} ({number})" if names.count(name) > 1 else name
                for number, name in enumerate(names, start=1)
            ]
    return []
