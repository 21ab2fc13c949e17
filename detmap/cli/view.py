"""`detmap view`."""

from __future__ import annotations

import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command
from detmap.support.atomic import write_text


@click.command("view", cls=Command)
@options.models
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port to serve on. Default: any free one.",
)
@click.option(
    "--proxy",
    metavar="URL",
    help="The address at which a proxy offers the port, as in `https://hub.example/proxy/{port}/`.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--review-file",
    metavar="FILE",
    help="Where the Labels page keeps your decisions. Default: among your own settings.",
)
@options.attributes
@options.many("--slice-by", str, "NAME", "The image attributes to filter by. Default: all.")
@options.confidence
@options.protocol
@options.rules
@options.inputs
@options.threads
def command(gt: str, dt: tuple[str, ...], no_browser: bool, **settings: Any) -> None:
    """See every false positive and miss in a browser.

    Give the photos with --images. It prints an address on this machine, and serves until Ctrl-C.
    """
    from detmap.pages.viewer import view

    with view(gt, *dt, **settings) as viewer, TemporaryDirectory(prefix="detmap-") as private:
        click.echo(viewer.url)
        click.echo("Open that address in a browser. Press Ctrl-C to stop.", err=True)
        if not (no_browser or settings["proxy"]):
            _open(viewer.url, Path(private, "open.html"))
        viewer.wait()


def _open(url: str, page: Path) -> None:
    """By way of a private file, since every user can see a browser's command line."""
    write_text(page, f'<meta http-equiv="refresh" content="0;url={url}"><a href="{url}">detmap</a>')
    # Some browsers return only when they are closed.
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
