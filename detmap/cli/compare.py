"""`detmap compare`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import CHECK_FAILED, Command, emit
from detmap.support import display


@click.command("compare", cls=Command)
@options.files
@options.geometry
@options.rules
@options.as_json
@options.threads
def command(gt: str, dt: str, as_json: bool, threads: int | None, **rules: Any) -> None:
    """Run pycocotools on the same files, and exit 1 unless the two agree."""
    from detmap.analysis.reference import compare
    from detmap.api.evaluate import choose_protocol

    document = compare(gt, dt, choose_protocol("coco", **rules), threads)
    emit(as_json, document, lambda: _text(document))
    if not document["agree"]:
        raise click.exceptions.Exit(CHECK_FAILED)


def _text(document: dict[str, Any]) -> str:
    rows = [
        [
            row["name"],
            display.decimal(row["detmap"], 12),
            display.decimal(row["pycocotools"], 12),
            "-" if row["difference"] is None else f"{row['difference']:.2g}",
        ]
        for row in document["metrics"]
    ]
    rows.append(["seconds", *(f"{seconds:.3f}" for seconds in document["seconds"].values()), ""])
    largest, curves = document["max_difference"], document["max_curve_difference"]
    if document["pycocotools_error"]:
        verdict = f"pycocotools crashed with {document['pycocotools_error']}"
    else:
        arrays = (
            "" if curves is None else f", and {curves:.2g} in the whole precision and recall arrays"
        )
        outcome = "agree" if document["agree"] else "differ"
        verdict = f"They {outcome}: the largest difference is {largest:.2g} here{arrays}."
    faults = [f"A known fault of pycocotools: {fault}." for fault in document["pycocotools_faults"]]
    if not (document["agree"] or faults):
        faults = ["No known fault of pycocotools explains this. Please report it, with the files."]
    header = ["", "detmap", f"pycocotools {document['pycocotools_version']}", "Difference"]
    return display.as_text([display.Table(header, rows), verdict, *faults])
