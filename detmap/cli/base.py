"""What all subcommands share: parsing lists, and where output, warnings and errors go."""

from __future__ import annotations

import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from detmap.errors import DetmapError, DetmapWarning
from detmap.support.advice import on_command_line
from detmap.support.display import printable
from detmap.support.run_files import tracking

CHECK_FAILED, BAD_INPUT, CRASHED = 1, 2, 3
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


class Many(click.Option):
    """An option that takes a list, as in `--iou 0.5 0.75` or `--iou 0.5,0.75`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["multiple"] = True
        super().__init__(*args, **kwargs)

    def values_in(self, word: str) -> list[str]:
        """The values in a word, or none if it is for another option or argument."""
        if self.type is click.STRING:
            is_other = word.startswith("-") or ("=" in (self.metavar or "") and "=" not in word)
            return [] if is_other else [word]
        parts = [part for part in word.split(",") if part]
        try:
            list(map(float, parts))
        except ValueError:
            return []
        return parts


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click has no options of any length, so repeat the option before each value."""
        many = [option for option in self.params if isinstance(option, Many)]
        lists = {name: option for option in many for name in option.opts}
        words, rest = [], list(args)
        while rest:
            word = rest.pop(0)
            name, equals, attached = word.partition("=")
            if name not in lists:
                words.append(word)
                continue
            rest[:0] = [attached] if equals else []
            values: list[str] = []
            while rest and (more := lists[name].values_in(rest[0])):
                values += more
                del rest[0]
            words += [f"{name}={value}" for value in values] or [name]
        if sum(word.startswith("-") for word in words) > 1:
            self._refuse_repeats(ctx, words)
        return super().parse_args(ctx, words)

    def _refuse_repeats(self, ctx: click.Context, words: list[str]) -> None:
        """Click would keep the last value, and drop the others in silence."""
        *_, given = self.make_parser(ctx).parse_args(list(words))
        for option in given:
            if (
                isinstance(option, click.Option)
                and not (option.multiple or option.is_flag)
                and given.count(option) > 1
            ):
                raise click.UsageError(
                    f"{option.opts[-1]} takes one value, and was given more. Leave one out.", ctx
                )

    def invoke(self, ctx: click.Context) -> Any:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")
        token = on_command_line.set(True)
        try:
            with _warnings_on_stderr(), _progress_bars(), tracking():
                return super().invoke(ctx)
        finally:
            on_command_line.reset(token)


class Group(click.Group):
    """Click would exit 1 on Ctrl-C or a closed pipe, and here that means a failed check."""

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _exit_codes():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_codes():
            return super().invoke(ctx)


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
        return
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except DetmapError as error:
        say("error", str(error))
    except MemoryError:
        say("error", "out of memory.\nScore fewer images or thresholds at once.")
    except OSError as error:
        sys.stdout = io.StringIO()  # or else flushing it at exit would fail again
        if isinstance(error, BrokenPipeError):
            sys.exit(PIPE_CLOSED)
        say("error", f"{error}.\nCheck that the output can be written, and the disk is not full.")
    sys.exit(BAD_INPUT)


def say(kind: str, message: str) -> None:
    label = click.style(f"{kind}:", fg="yellow" if kind == "warning" else "red", bold=True)
    click.echo(f"{label} " + "\n".join(map(printable, message.split("\n"))), err=True)


def emit(as_json: bool, document: dict[str, Any], text: Callable[[], str]) -> None:
    click.echo(json.dumps(document, allow_nan=False) if as_json else text())


@contextmanager
def _warnings_on_stderr() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("always", DetmapWarning)
        warnings.showwarning = lambda message, *_, **__: say("warning", str(message))
        yield


@contextmanager
def _progress_bars() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from detmap.cli.progress import Bars
    from detmap.support.parallel import progress

    bars = Bars()
    token = progress.set(bars.update)
    try:
        yield
    finally:
        progress.reset(token)
        bars.close()
