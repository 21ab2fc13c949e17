"""Write the three reference pages from the code: cli.md, api.md and json.md.

It needs the `test` and `torch` extras. A test fails when a page is out of date.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from detmap.cli import cli
from detmap.evaluation.options import ScoringOptions
from detmap.schemas import DOCUMENTS

DOCS = Path(__file__).resolve().parent.parent
MODULES = (
    "",
    ".curves",
    ".plots",
    ".compat",
    ".compat.mask",
    ".torch",
    ".ultralytics",
    ".huggingface",
    ".dask",
)
MEANINGS = {
    "audit": "audit.md#the-result",
    "compare": "pycocotools.md#compare",
    "diff": "uncertainty.md#compare-two-models",
    "errors": "errors.md#outputs",
    "eval": "results.md",
    "explain": "tools-disagree.md#from-python",
    "fix": "audit.md#review-and-fix",
    "rank": "ranking.md",
    "threshold": "thresholds.md#the-result",
    "tune": "tuning.md#the-result",
}
Blocks = Iterator[str]


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[*header], ["---" for _ in header], *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def prose(text: str) -> str:
    """One paragraph, with flags as code and each page that it names as a link."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"(detmap \w+ )?--[a-z][a-z-]*", r"`\g<0>`", part) for part in parts[::2]]
    text = "`".join(parts)
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text)


def paragraphs(text: str) -> list[str]:
    parts = filter(str.strip, text.split("\n\n"))
    return [f"```pycon\n{part}\n```" if part.startswith(">>>") else prose(part) for part in parts]


def option_row(option: click.Option) -> tuple[str, str]:
    choices = getattr(option.type, "choices", ())
    flags = f"`{', '.join(option.opts)} {option.metavar or ''}".strip() + "`"
    listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
    return flags, prose(option.help) + listed


def cli_page() -> Blocks:
    commands = {name: cli.get_command(None, name) for name in cli.list_commands(None)}
    options = {
        name: [option_row(own) for own in command.params if isinstance(own, click.Option)]
        for name, command in commands.items()
    }
    rows = options["errors"]
    shared = [
        row for row in rows if all(row in options[name] for name in ("audit", "eval", "view"))
    ]
    yield "# Command line reference"
    yield (
        "`GT` is the ground truth and `DT` the detections. `python -m detmap` is the same program. "
        "Every command takes `--help`, and `detmap --version` prints the version. A list, such as "
        "`--classes CLASS...`, runs up to the next option, so put it after `GT DT`. "
        "See also the [exit codes](usage.md#exit-codes)."
    )
    yield table(
        ["Command", "What it does"],
        (
            [f"[`{name}`](#detmap-{name})", paragraphs(own.help)[0]]
            for name, own in commands.items()
        ),
    )
    for name, command in commands.items():
        yield f"## detmap {name}"
        yield f"```text\ndetmap {name} {' '.join(command.collect_usage_pieces(click.Context(command)))}\n```"
        yield " ".join(paragraphs(command.help))
        has_shared = set(shared) <= set(options[name])
        yield table(
            ["Option", "Meaning"],
            (row for row in options[name] if not (has_shared and row in shared)),
        )
        if has_shared:
            yield "It also takes the [shared options](#shared-options)."
    yield "## Shared options"
    yield "Most of these say how to read the files. [Formats](formats.md#options) has the details."
    yield table(["Option", "Meaning"], shared)


def call(name: str, function: Callable[..., Any]) -> str:
    """Its signature without the types, which editors show."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty)
        for p in signature.parameters.values()
        if p.name not in ("self", "cls")
    ]
    return name + str(inspect.Signature(bare))


def wrapped(signature: str) -> str:
    lines = re.findall(r"\S.{0,95}(?:,(?= )|$)", signature)
    return "```text\n" + "\n    ".join(lines) + "\n```"


def described(value: Any) -> Blocks:
    """A docstring in NumPy's style."""
    summary, *sections = re.split(r"(?m)^(\w+)\n-+\n", inspect.cleandoc(value.__doc__ or ""))
    yield from paragraphs(summary)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = re.findall(r"(?m)^(\S.*)\n?((?: .*\n?)*)", body)
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
        elif title == "Parameters":
            yield table(
                ["Parameter", "Meaning"], ([f"`{names}`", prose(text)] for names, text in entries)
            )
        else:
            yield from (f"**{title}** `{kind}`. {prose(text)}".strip() for kind, text in entries)


def is_public(kind: type, name: str) -> bool:
    is_hidden = name.startswith("_") or name in getattr(kind, "_INTERNAL", ())
    return name in getattr(kind, "_PUBLIC", [name]) and not is_hidden


def members(kind: type) -> Blocks:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    names = [field.name for field in fields if is_public(kind, field.name)]
    if names:
        yield "Fields: " + ", ".join(f"`{name}`" for name in names) + "."
    ours = [base for base in kind.__mro__ if base.__module__.startswith("detmap")]
    plain = []
    for name in dict.fromkeys(name for base in ours for name in vars(base)):
        member = inspect.getattr_static(kind, name)
        if not is_public(kind, name) or name in names or isinstance(member, classmethod):
            continue
        is_method = inspect.isfunction(member)
        title = f"`{call(name, member) if is_method else name}`"
        if (is_method or isinstance(member, property | cached_property)) and member.__doc__:
            first, *rest = described(member)
            yield from [f"**{title}**: {first}", *rest]
        else:
            plain.append(title)
    if plain:
        yield f"Other members: {', '.join(plain)}."


def api_page() -> Blocks:
    yield "# Python reference"
    yield (
        "These names are the [public interface](compatibility.md). `**options` stands for "
        "[those that the functions share](options.md): "
        + ", ".join(f"`{name}`" for name in ScoringOptions.__annotations__)
        + "."
    )
    for suffix in MODULES:
        module = import_module(f"detmap{suffix}")
        values = {name: getattr(module, name) for name in sorted(module.__all__)}
        yield f"## {module.__name__}"
        yield from paragraphs(module.__doc__)[:1]
        if others := [name for name, value in values.items() if not callable(value)]:
            yield "It also has " + ", ".join(f"`{name}`" for name in others) + "."
        functions_first = sorted(values.items(), key=lambda item: inspect.isclass(item[1]))
        for name, value in (item for item in functions_first if callable(item[1])):
            yield f"### {suffix[1:] + '.' if suffix else ''}{name}"
            is_made_by_users = inspect.isfunction(
                getattr(value, "__init__", None)
            ) and not dataclasses.is_dataclass(value)
            if inspect.isfunction(value) or (is_made_by_users and name != "Viewer"):
                yield wrapped(call(f"{module.__name__}.{name}", value))
            yield from described(value)
            if inspect.isclass(value):
                yield from members(value)


def json_type(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(json_type, schema["anyOf"]))
    if choices := schema.get("enum", [schema["const"]] if "const" in schema else []):
        return " or ".join(f"`{choice}`" for choice in choices)
    if schema.get("items"):
        return f"list of {json_type(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict) and values:
        return f"{json_type(values)}, by name"
    return schema.get("type", "object" if "$ref" in schema else "any").replace("array", "list")


def json_rows(schema: dict[str, Any], parts: dict[str, Any], path: str = "") -> Iterator[list[str]]:
    if "$ref" in schema:
        schema = parts[schema["$ref"].rpartition("/")[2]]
    for choice in schema.get("anyOf", []):
        yield from json_rows(choice, parts, path)
    if "items" in schema:
        yield from json_rows(schema["items"], parts, f"{path}[]")
    for name, written in schema.get("properties", {}).items():
        (field,) = written.get("allOf", [written])  # older pydantic wraps a $ref that has a default
        own = f"{path}.{name}".lstrip(".")
        yield [f"`{own}`", json_type(field), "" if name in schema.get("required", []) else "yes"]
        yield from json_rows(field, parts, own)


def json_page() -> Blocks:
    yield "# JSON reference"
    yield (
        "With `--json`, a command prints one JSON document, and nothing else, on stdout. "
        "These are its fields. `[]` stands for each item of a list. An optional field is there only "
        "when it applies or was asked for. A later release may add fields."
    )
    for name, model in DOCUMENTS.items():
        yield f"## {name}"
        first = next(other for other, own in DOCUMENTS.items() if own is model)
        if first != name:
            yield f"The same as for [`{first}`](#{first})."
            continue
        if name in MEANINGS:
            yield f"[What the fields mean]({MEANINGS[name]})."
        schema = model.model_json_schema()
        yield table(["Field", "Type", "Optional"], json_rows(schema, schema.get("$defs", {})))


PAGES = {"cli.md": cli_page, "api.md": api_page, "json.md": json_page}


def text_of(page: str) -> str:
    return "\n\n".join(
        [*PAGES[page](), "<!-- Written by docs/scripts/reference.py. Do not edit. -->\n"]
    )


if __name__ == "__main__":
    for page in sys.argv[1:] or PAGES:
        (DOCS / page).write_text(text_of(page), encoding="utf-8")
