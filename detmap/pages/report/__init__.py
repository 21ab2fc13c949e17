"""`report`: one HTML file that works offline."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from detmap.analysis.diff import Difference
from detmap.analysis.diff.changes import difference, paired
from detmap.analysis.errors import analyse
from detmap.analysis.rank import Leaderboard
from detmap.analysis.rank.runs import Runs
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import import_extra
from detmap.evaluation.comparison import Comparison, model_names, path_of
from detmap.evaluation.entry import delivered, entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.extras import Extras
from detmap.evaluation.options import ScoringOptions
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.pages.report import charts
from detmap.pages.report.pictures import pictures_of
from detmap.pages.shared.findings import best_of, findings
from detmap.pages.shared.scenes import skeletons
from detmap.protocols.metrics import metric_named
from detmap.scoring import tables
from detmap.support import display
from detmap.support.atomic import write_text
from detmap.support.checks import check_count
from detmap.support.run_files import read_so_far
from detmap.uncertainty.intervals import step_warnings, whole_scopes
from detmap.version import __version__

__all__ = ["report"]


@entry_point(ScoringOptions)
def report(
    gt: Any,
    *models: Any,
    out: str | os.PathLike[str],
    bootstrap: int | None = 1000,
    seed: int = 0,
    slice_by: str | Sequence[str] | None = None,
    attributes: Any = None,
    group_by: str | None = None,
    confidence: Any = None,
    top: int = 10,
    labels: Sequence[str] | None = None,
    **options: Unpack[ScoringOptions],
) -> list[str]:
    """Write one HTML file on one model or several. It needs the `report` extra.

    Parameters
    ----------
    gt, *models
        The ground truth and each model's detections, as for `evaluate`. Later models are
        compared with the first. Evaluations, and evaluators that keep their shapes, need no ground truth.
    out
        The file to write.
    bootstrap, seed
        Add 95% intervals, from that many resamples of the images.
    slice_by, attributes
        Add AP for each value of these image attributes. `attributes` is a table of them.
    group_by
        Resample images in groups, such as videos: an image attribute, or "folder".
    confidence
        The confidence threshold of the operating point: a number, or a choice from `threshold`
        or its file. By default it is where the smoothed F1 is best.
    top
        The length of each list.
    labels
        What to call the models, in place of their files.
    **options
        As for `evaluate`. With `images`, the report holds pictures.

    Returns
    -------
    list of str
        The findings, as sentences.

    Examples
    --------
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> report(gt, dt, out=f"{folder.name}/report.html", bootstrap=0)[0]
    'AP is 1.000.'
    >>> folder.cleanup()
    """
    import_extra("jinja2", "report")
    plotly = import_extra("plotly.offline", "report")
    check_count(top, "top", least=1)
    extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by)
    pipeline = Pipeline(gt, models, options, confidence=confidence, draws_photos=True)
    names = model_names(pipeline.inputs.models, labels)
    comparison = Comparison(dict(zip(names, pipeline.evaluations(), strict=True)))
    errors = {
        name: analyse(own, None, top)
        for name, own in zip(names, comparison.evaluations, strict=True)
    }
    results, differences, doubts, board = _with_extras(comparison, extras, top)

    loaded = comparison.evaluations[0].basis.loaded
    folder = options.get("images") or loaded.written.options.images
    pictures = []
    notes = []
    for name, result in results.items():
        own, left_out = pictures_of(result.basis.outcomes(), top, folder, len(results))
        pictures.append(own)
        notes.append(
            [*result.warnings, *of_high_cut(result.matches.score), *doubts.get(name, ()), *left_out]
        )
    best = best_of(results)
    found = findings(results, errors[best], differences)
    truth = path_of(gt, 0)
    page = (
        _environment(comparison.images.names)
        .get_template("report.html")
        .render(
            truth=truth and truth.name,
            models=[
                {
                    "name": name,
                    "result": results[name],
                    "errors": errors[name],
                    "difference": differences.get(name),
                    "thin": charts.thin_classes(results[name]),
                }
                for name in names
            ],
            names=names,
            board=board,
            tables=tables,
            best=names.index(best),
            deviations=comparison.deviations,
            findings=found,
            warnings=delivered(comparison.attributed(notes)),
            pictures=pictures,
            skeletons=skeletons(loaded),
            compared=charts.compared_classes(results, differences),
            compared_slices=charts.compared_slices(results),
            short_names=display.shortened(names, 40),
            data=[charts.data_of(name, results[name], errors[name]) for name in names],
            plotly=plotly.get_plotlyjs(),
            version=__version__,
        )
    )
    write_text(out, page)
    return [f"{finding.lead} {finding.rest}".strip() for finding in found]


def _environment(image_names: list[str]) -> Any:
    from detmap.pages.report.private_paths import PrivateFolders

    private = PrivateFolders(read_so_far(), image_names)
    jinja = import_extra("jinja2", "report")
    environment = jinja.Environment(
        loader=jinja.ChoiceLoader(
            [jinja.PackageLoader(own, "page") for own in (__name__, "detmap.pages.shared")]
        ),
        autoescape=True,
        finalize=private.hidden,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_function"] = private.as_json
    environment.filters |= {
        "decimal": display.decimal,
        "span": display.span,
        "whole": "{:,}".format,
    }
    return environment


def _with_extras(
    comparison: Comparison, extras: Extras, top: int
) -> tuple[dict[str, Evaluation], dict[str, Difference], dict[str, list[str]], Leaderboard | None]:
    """By name: each result, its difference from the first, and doubts about that. Then the order of many."""
    first = comparison.evaluations[0]
    extras = extras.grouped(comparison.evaluations, comparison.images)
    named = list(zip(comparison.names, comparison.evaluations, strict=True))
    if not (draws := extras.draws):
        return {name: extras.added_to(own) for name, own in named}, {}, {}, None
    resampled = paired(comparison, list(map(whole_scopes, comparison.matches)), draws)
    results = {name: extras.added_to(own, resampled[at]) for at, (name, own) in enumerate(named)}
    headline = metric_named(first.headline, first.basis.protocol)
    usual = first.basis.protocol._usual_metric
    by_class = resampled  # whose classes are those of the usual metric
    if headline.name != usual:
        scopes = [{headline.name: whole_scopes(own)[headline.name]} for own in comparison.matches]
        by_class = paired(comparison, scopes, draws)
    differences = {}
    doubts = {}
    for model, name in enumerate(comparison.names[1:], start=1):
        differences[name] = difference(comparison, model, {headline: by_class}, draws, top)
        deltas = resampled[model].metrics[usual] - resampled[0].metrics[usual]
        doubts[name] = list(step_warnings(deltas))
    if len(comparison) < 3:
        return results, differences, doubts, None
    runs = Runs(first, headline.name, draws)
    for (name, own), series in zip(named, resampled, strict=True):
        runs.note(name, own, series.metrics[headline.name])
    return results, differences, doubts, runs.leaderboard()
