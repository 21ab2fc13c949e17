"""Options that several subcommands take. Each is passed on as the keyword of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from detmap.cli.base import Many
from detmap.geometry.spec import GEOMETRIES
from detmap.io.formats import names_for

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _or_none(_: click.Context, __: click.Parameter, values: tuple[Any, ...]) -> Any:
    return values or None


def many(name: str, kind: type, metavar: str, help: str) -> Decorator:
    return click.option(
        name,
        cls=Many,
        type=kind,
        metavar=f"{metavar}...",
        help=help,
        callback=_or_none,
    )


def box_format(name: str, help: str) -> Decorator:
    return click.option(
        name, type=click.Choice(["xywh", "xyxy", "cxcywh"], case_sensitive=False), help=help
    )


attributes = click.option(
    "--attributes", metavar="FILE", help="A CSV table of images and their attributes."
)
groups = together(
    click.option(
        "--group-by",
        metavar="ATTRIBUTE",
        help="Images that belong together, such as a video's frames: an image attribute, folder or "
        "none. Default: any videos that are found.",
    ),
    attributes,
)


def bootstrap(default: int | None) -> Decorator:
    return together(
        click.option(
            "--bootstrap",
            type=int,
            default=default,
            metavar="N",
            help=f"Resample the images N times, for 95% intervals. Default: {default or 'none'}.",
        ),
        click.option(
            "--seed",
            type=int,
            default=0,
            metavar="N",
            help="The random seed for resampling. Default: 0.",
        ),
        groups,
    )


def _as_number(text: str | None) -> float | str | None:
    try:
        return float(text)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return text


files = together(click.argument("gt"), click.argument("dt"))
models = together(
    click.argument("gt"),
    click.argument("dt", nargs=-1, required=True),
    many("--labels", str, "NAME", "What to call each model. Default: its file."),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
threads = click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="How many threads to use. Default: one per core.",
)
confidence = click.option(
    "--confidence",
    metavar="X|FILE",
    callback=lambda _, __, text: _as_number(text),
    help="The confidence threshold: a number, or a file from detmap threshold. Default: the best F1's.",
)
goal = together(
    click.option(
        "--min-precision",
        type=float,
        metavar="P",
        help="The least precision to accept, from 0 to 1.",
    ),
    click.option(
        "--min-recall", type=float, metavar="R", help="The least recall to accept, from 0 to 1."
    ),
    click.option(
        "--max-fp-per-image",
        type=float,
        metavar="N",
        help="The most false positives per image to accept.",
    ),
    click.option("--beta", type=float, metavar="B", help="Take the exact best F-beta; 1 is F1."),
)
top = click.option(
    "--top", type=int, default=10, metavar="N", help="The length of each list. Default: 10."
)
slices = many(
    "--slice-by",
    str,
    "NAME",
    "Add the figures for each value of these image attributes, or of folder.",
)
geometry = together(
    click.option(
        "--geometry",
        type=click.Choice(list(GEOMETRIES), case_sensitive=False),
        help="What is scored: boxes (default), masks, keypoints, rotated boxes or points.",
    ),
    many("--sigmas", float, "S", "The OKS sigmas of keypoints, one per point. Default: COCO's 17."),
)
protocol = together(
    click.option(
        "--protocol",
        metavar="NAME",
        help="The rules to score by: coco (default), ultralytics, ultralytics@VERSION, voc, voc07, lvis, "
        "openimages, kaist, citypersons, crowdhuman, widerface, lvis-fixed, dota, visdrone, crowdpose, "
        "nwpu, or a .yaml or .json file.",
    ),
    click.option(
        "--rule",
        multiple=True,
        callback=_or_none,
        metavar="RULE=VALUE",
        help="Change one of the protocol's rules, as in crowds=dropped.",
    ),
    many(
        "--metrics",
        str,
        "NAME",
        "Add metrics: MR (log-average miss rate), FROC, oLRP; MAE, RMSE, NAE of counts; AUROC per image; "
        "mIoU, Dice of the hits; recall@P0.9, precision@R0.8.",
    ),
    click.option(
        "--no-scores",
        is_flag=True,
        default=None,
        help="For detections with no scores, or a second set of labels: give F1, and no AP.",
    ),
    click.option(
        "--radius",
        type=float,
        metavar="R",
        help="How near a point must be, in pixels. Default: the object's own radius, or inside its box.",
    ),
    click.option(
        "--ignore",
        multiple=True,
        callback=_or_none,
        metavar="CONDITION",
        help="Objects that need not be found, as in 'height < 20 or occluded'.",
    ),
    click.option(
        "--subset",
        multiple=True,
        callback=_or_none,
        metavar="NAME:CONDITION",
        help="Also score this part, as in 'tall: height >= 50' or 'night: image.time = night'.",
    ),
    geometry,
)
limits = together(
    many("--max-detections", int, "N", "Replace the protocol's limits per image and class."),
    click.option(
        "--class-agnostic", is_flag=True, default=None, help="Let any class match any other."
    ),
)
rules = together(many("--iou", float, "T", "Replace the protocol's IoU thresholds."), limits)
_skip_invalid = click.option(
    "--skip-invalid", is_flag=True, help="Leave out records that cannot be scored."
)
_gt_box_format = box_format("--gt-box-format", "What the four numbers of a ground-truth box mean.")
_gt_normalized = click.option(
    "--gt-normalized", is_flag=True, help="The ground truth is in fractions of the image."
)
_gt_format = click.option(
    "--gt-format",
    metavar="NAME",
    help=f"The ground truth's format: {', '.join(names_for('annotation'))}. Default: by content.",
)
_data_set = together(
    click.option(
        "--names", metavar="FILE", help="The names of numbered classes, one per line, from 0."
    ),
    click.option(
        "--images",
        metavar="DIR",
        help="The folder of images. It gives their sizes, those with no objects, and any pictures.",
    ),
    click.option(
        "--split", metavar="NAME", help="The split of a data set. Default for a data.yaml: val."
    ),
)
labels = together(_skip_invalid, _gt_box_format, _gt_normalized, _gt_format, _data_set)
class_map = click.option(
    "--class-map",
    metavar="MAP",
    help="Change the detections' classes: +1, -1, coco80, coco91, coco-voc, or a file.",
)
chosen = together(
    many("--classes", str, "CLASS", "Score only these classes, by id or name."),
    many(
        "--image-ids",
        str,
        "IMAGE",
        "Score only these images, by id or file name, or those that a file lists.",
    ),
)
inputs = together(
    chosen,
    click.option(
        "--only-detected-images", is_flag=True, help="Leave out images that have no detections."
    ),
    _skip_invalid,
    click.option("--settings", metavar="FILE", help="First apply what detmap tune --save wrote."),
    box_format("--box-format", "What the four numbers of a detection mean."),
    _gt_box_format,
    click.option("--normalized", is_flag=True, help="The detections are fractions of the image."),
    _gt_normalized,
    click.option(
        "--dt-format",
        metavar="NAME",
        help=f"The detections' format: {', '.join(names_for('detection'))}. Default: by content.",
    ),
    _gt_format,
    class_map,
    many("--merge-classes", str, "NAME=A,B", "Score several classes as one, on both sides."),
    click.option(
        "--count-unknown-classes",
        is_flag=True,
        help="Count detections of a class that the ground truth lacks as false.",
    ),
    _data_set,
    click.option("--image-labels", metavar="FILE", help="Open Images' verified labels per image."),
    click.option("--hierarchy", metavar="FILE", help="Open Images' hierarchy of classes, as JSON."),
)
