"""`report`: one HTML file that works offline."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from detmap.analysis.diff import Difference, attributed, paired
from detmap.analysis.errors.analysis import ErrorAnalysis
from detmap.errors import announce, import_extra
from detmap.evaluation.inputs import BY_DEFAULT, Inputs
from detmap.evaluation.pipeline import Evaluation, Pipeline, pipeline
from detmap.io.options import InputKeywords, Unpack
from detmap.pages.report import charts
from detmap.pages.report.pictures import pictures_of
from detmap.pages.shared.findings import findings
from detmap.pages.shared.model import Model, file_name_of, model_names
from detmap.pages.shared.scenes import skeletons
from detmap.protocols import Protocol
from detmap.protocols.metrics import metric_named
from detmap.support import display
from detmap.support.atomic import refuse_inputs, write_text
from detmap.support.checks import check_count
from detmap.uncertainty.extras import Extras
from detmap.uncertainty.intervals import step_warnings, whole_scopes
from detmap.version import __version__

__all__ = ["report"]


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
    protocol: str | Protocol = BY_DEFAULT,
    geometry: str | None = None,
    sigmas: Sequence[float] | None = None,
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    threads: int | None = None,
    labels: Sequence[str] | None = None,
    **input_options: Unpack[InputKeywords],
) -> list[str]:
    """Write one HTML file on one model or several. It needs the `report` extra.

    Parameters
    ----------
    gt, *models
        The ground truth and each model's detections, as for `evaluate`. Later models are
        compared with the first. An `Evaluator` that keeps its shapes needs no ground truth.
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
        or its file. By default it is what `threshold` advises.
    top
        The length of each list.
    protocol
        The rules to score by: a name, such as "coco", "voc" or "ultralytics", or a `Protocol`.
        By default they are COCO's, or an `Evaluator`'s own.
    geometry, sigmas
        "bbox", "segm", "keypoints" or "obb". Keypoints need a sigma each, unless they are
        COCO's 17.
    iou, max_detections, class_agnostic
        Each replaces the protocol's own rule.
    labels
        What to call the models, in place of their files.
    threads
        By default, every core that the process may use. Results do not depend on it.
    **input_options
        How to read or narrow the input, such as `box_format`, `names` or `classes`.
        docs/formats.md lists them.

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
    jinja, plotly = (import_extra(name, "report") for name in ("jinja2", "plotly.offline"))
    check_count(top, "top", least=1)
    inputs = Inputs.of(gt, models)
    models = tuple(inputs.models)
    names = model_names(models, labels)
    refuse_inputs(out, [gt, *models])
    rules = inputs.rules(protocol, iou, max_detections, class_agnostic, geometry, sigmas)
    extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by)
    with pipeline(rules, threads, input_options, confidence) as steps:
        steps = steps if steps.confidence else steps.advising()
        runs = steps.evaluate_each(inputs)
        shown = _models(names, runs, steps, extras.grouped(*(run.result for run in runs)), top)
    albums = [pictures_of(model.errors, steps.options.images, len(shown)) for model in shown]
    pairs = zip(shown, albums, strict=True)
    warnings = attributed({model.name: model.warnings + said for model, (_, said) in pairs})

    environment = jinja.Environment(
        loader=jinja.ChoiceLoader(
            [jinja.PackageLoader(own, "page") for own in (__name__, "detmap.pages.shared")]
        ),
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "decimal": display.decimal,
        "span": display.span,
        "whole": "{:,}".format,
    }
    headline = metric_named(rules.headline, rules)
    figures = [model.result.metrics[headline.name] or 0 for model in shown]
    best = figures.index((max if headline.higher_is_better else min)(figures))
    found = findings(shown, shown[best])
    page = environment.get_template("report.html").render(
        truth=file_name_of(gt),
        models=shown,
        best=best,
        deviations=attributed({model.name: model.result.deviations for model in shown}),
        findings=found,
        warnings=warnings,
        pictures=[own for own, _ in albums],
        skeletons=skeletons(runs[0].loaded),
        compared=charts.compared_classes(shown),
        short_names=display.shortened(names, 40),
        data=list(map(charts.data_of, shown)),
        plotly=plotly.get_plotlyjs(),
        version=__version__,
    )
    write_text(out, page)
    announce(warnings)
    return [f"{finding.lead} {finding.rest}".strip() for finding in found]


def _models(
    names: list[str], runs: list[Evaluation], steps: Pipeline, extras: Extras, top: int
) -> list[Model]:
    errors = [ErrorAnalysis.of(run, steps, top, run.result._matches.protocol) for run in runs]
    scopes, draws = [whole_scopes(run.result._matches) for run in runs], extras.draws
    resampled = paired(runs, scopes, draws) if draws else []
    models = []
    for at, run in enumerate(runs):
        result = extras.added_to(run.result, run.cutoff, resampled[at] if draws else None)
        difference, doubts = None, []
        if draws and at:
            pair = resampled[0], resampled[at]
            headline = metric_named(result.headline, result._matches.protocol)
            difference = Difference.of([runs[0], run], pair, headline, draws, top)
            doubts = list(step_warnings(pair[1].metrics["AP"] - pair[0].metrics["AP"]))
        models.append(Model(names[at], result, run.cutoff, errors[at], difference, doubts))
    return models
