"""`predict`: from a model and a labelled folder to a file of detections, and its score."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import Remarks, Truths
from detmap.errors import InputError
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.options import ScoringOptions, protocol_of
from detmap.evaluation.pipeline import Pipeline
from detmap.evaluation.sources import reading_keywords
from detmap.io.checks import check_split
from detmap.io.join import class_maps, subsets
from detmap.io.load import read_truth, truths_of
from detmap.io.options import InputOptions, Unpack
from detmap.predicting import models
from detmap.predicting.journal import Journal
from detmap.predicting.models import Model, Settings
from detmap.predicting.photos import Photo, photos_to_run
from detmap.predicting.rows import Batch, agree
from detmap.support import parallel
from detmap.support.checks import check_count
from detmap.support.run_files import refuse_inputs
from detmap.version import __version__

__all__ = ["predict"]

_USUAL_LIMIT = 300
# The file says these itself.
_OF_FILES = "box_format", "normalized", "dt_format"


@entry_point(ScoringOptions)
def predict(
    model: str | os.PathLike[str] | Callable[[Any], Any],
    gt: Any,
    *,
    out: str | os.PathLike[str],
    device: str | None = None,
    batch_size: int = 1,
    size: int | None = None,
    model_options: Mapping[str, Any] | None = None,
    **options: Unpack[ScoringOptions],
) -> Evaluation:
    """Run a model on the ground truth's images, write its detections, and score them.

    A run that was stopped goes on from where it was.

    Parameters
    ----------
    model
        A function from an RGB Pillow image to anything that an `Evaluator` takes. Or whatever
        ultralytics loads, or a Hugging Face name or folder: your install of that library loads
        the weights and runs them.
    gt
        As for `evaluate`.
    out
        The file to write. It is COCO JSON that names its images and classes.
    device, batch_size, size, model_options
        For a model that a library runs: where, on how many images at once, at what input size,
        and that library's other options.
    **options
        As for `evaluate`. `images` is the folder of the photos.

    Returns
    -------
    Evaluation
        That of the file.

    Examples
    --------
    >>> predict("best.pt", "data.yaml", out="detections.json")  # doctest: +SKIP
    """
    check_count(batch_size, "batch_size", least=1)
    if size is not None:
        check_count(size, "size", least=32)
    if given := [name for name in _OF_FILES if options.get(name)]:
        raise InputError(f"{given[0]} cannot be used here.\nReturn boxes as corners, in pixels.")
    reading = InputOptions.of(protocol_of(options), reading_keywords(options))
    class_map = class_maps.resolved(reading.class_map)
    truths, photos = _images_of(gt, reading)
    refuse_inputs(out)
    most = int(np.bincount(truths.image).max(initial=0))
    settings = Settings(
        device, batch_size, size, max(_USUAL_LIMIT, 3 * most), dict(model_options or {})
    )
    loaded = models.load(model, settings)
    made = {"description": "detections from detmap predict", "detmap_version": __version__}
    made |= loaded.description | ({} if class_map is None else {"class_map": class_map})
    journal = Journal(out, [made, loaded.identity, photos])
    batches = [photos[at : at + batch_size] for at in range(0, len(photos), batch_size)]
    notes, seconds, count = _run(loaded, batches, journal)
    journal.finish(made, photos, reading.categories)

    scoring: dict[str, Any] = {**options}
    if loaded.geometry and not options.get("geometry"):
        scoring["geometry"] = loaded.geometry
    evaluation = Pipeline(gt, [out], scoring, count=1).evaluation()
    evaluation.basis.seconds_per_image = seconds / count if count else None
    return replace(evaluation, warnings=[*notes, *evaluation.warnings])


def _images_of(gt: Any, options: InputOptions) -> tuple[Truths, list[Photo]]:
    truth, options = read_truth(gt, options)
    check_split(options, truth)
    truths = truths_of(truth, options, Remarks(), may_lack_sizes=True)
    if truth.photos is None:
        raise InputError(
            f"{truth.source} does not say where its photos are.\nPass --images with their folder."
        )
    everywhere = np.ones(len(truths.images), np.int64)
    wanted = subsets.wanted_images(truths.images, everywhere, everywhere > 0, options, Remarks())
    return truths, photos_to_run(truths.images.keeping(wanted), truth.photos)


def _run(
    model: Model, batches: list[list[Photo]], journal: Journal
) -> tuple[list[str], float, int]:
    """Give any warnings, the model's seconds, and how many images those were for."""
    notes = []
    done = journal.resume()
    if done and model.identity is None and not _is_same(model, batches, journal):
        notes.append(
            f"{journal.path} was another model's unfinished run, so this one started afresh."
        )
        done = journal.restart()
    report = parallel.progress.get()
    seconds = 0.0
    count = 0
    for number, (batch, images) in enumerate(_opened(batches[done:]), start=done + 1):
        started = time.perf_counter()
        found = model.run(images)
        seconds += time.perf_counter() - started
        count += len(batch)
        journal.add(Batch.of(batch, found))
        if report:
            report(f"predicting, {1000 * seconds / count:,.0f} ms per image", number / len(batches))
    return notes, seconds, count


def _is_same(model: Model, batches: list[list[Photo]], journal: Journal) -> bool:
    """A function has no name to go by, so it is asked one thing again."""
    earlier = ((at, own) for at, own in enumerate(journal.batches()) if own.rows != "")
    at, first = next(earlier, (0, next(journal.batches())))
    return agree(first, Batch.of(batches[at], model.run([photo.opened() for photo in batches[at]])))


def _opened(batches: list[list[Photo]]) -> Iterator[tuple[list[Photo], list[Any]]]:
    """The next batch is decoded while the model runs."""

    def opened(batch: list[Photo]) -> list[Any]:
        return [photo.opened() for photo in batch]

    with ThreadPoolExecutor(1) as decoder:
        coming = [decoder.submit(opened, batch) for batch in batches[:1]]
        for at, batch in enumerate(batches):
            coming += [decoder.submit(opened, own) for own in batches[at + 1 : at + 2]]
            yield batch, coming.pop(0).result()
