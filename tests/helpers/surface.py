"""Every public name, parameter, flag and JSON field, as a line of text each.

fixtures/released/surface.txt is what this printed for the latest release. detmap.torch is left
out when torch is not installed.
"""

import dataclasses
import importlib
import importlib.util
import inspect
import json
import re
import tempfile
from pathlib import Path

from click.testing import CliRunner

from detmap.cli import cli

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
MODULES = ["", ".curves", ".plots", ".compat", ".compat.mask", ".dask", ".errors"]
if importlib.util.find_spec("torchmetrics"):
    MODULES.append(".torch")


def documents():
    """Real output of each command, with every optional part switched on somewhere."""
    gt, dt, other, attributes = (
        FIXTURES / "warehouse" / name
        for name in ("gt.json", "dt.json", "retrained.json", "attributes.csv")
    )
    shapes = FIXTURES / "shapes"
    lvis = "--protocol", "lvis", "--geometry", "segm"
    sliced = "--bootstrap", 20, "--attributes", attributes
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "threshold.json")
        targets = "--min-precision", 0.6, "--min-recall", 0.3, "--max-fp-per-image", 5
        for words in (
            ["threshold", gt, dt, *targets, "--assurance", 0.6, "--save", saved],
            ["threshold", gt, dt, "--per-class"],
            ["eval", gt, dt],
            ["eval", gt, dt, "--confidence", saved, "--bootstrap", 20, "--attributes", attributes],
            ["eval", shapes / "lvis.json", shapes / "masks.json", *lvis],
            ["eval", shapes / "gt.json", shapes / "keypoints.json", "--geometry", "keypoints"],
            ["eval", gt, dt, "--no-scores", *sliced, "--metrics", "MAE", "--counts-by", "size"],
            ["threshold", gt, dt, "--min-specificity", 0.9, "--miss-cost", 3, "--prevalence", 0.1],
            ["threshold", gt, dt, "--metric", "MAE", *sliced[2:], "--group-by", "camera"],
            [
                "diff",
                gt,
                other,
                dt,
                *sliced,
                "--metric",
                "AP",
                "--metric",
                "MAE",
                "--fail-on-regression",
            ],
            ["rank", gt, other, dt, "--bootstrap", 20],
            ["merge", FIXTURES / "matches-v2.npz"],
            ["explain", gt, dt],
            ["errors", gt, dt],
            ["diff", gt, other, dt, "--bootstrap", 20, "--fail-on-regression"],
            ["tune", gt, dt, "--bootstrap", 20, "--calibrate"],
            ["audit", gt, dt, other, "--csv", Path(folder, "review.csv")],
            ["fix", gt, Path(folder, "review.csv"), "-o", Path(folder, "fixed.json")],
            ["compare", gt, dt],
            ["convert", gt, dt, "-o", folder],
            ["report", gt, dt, "--bootstrap", 0, "-o", Path(folder, "report.html")],
            ["warmup"],
        ):
            outcome = CliRunner().invoke(cli, [*map(str, words), "--json"], catch_exceptions=False)
            yield words[0], json.loads(outcome.stdout)


def fields(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from fields(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from fields(f"{path}[]", inner)


def parameters(path, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{path} takes {parameter.kind.description} arguments"
            for name in keywords_in(parameter.annotation, function):
                yield from (f"{path}({name})", f"{path}({name}=None)")
            continue
        yield f"{path}({parameter.name})"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{path}({parameter.name}) in place {place}"
        if parameter.default is not parameter.empty:
            yield f"{path}({parameter.name}={parameter.default!r})"


def keywords_in(annotation, function):
    """Those that `**options: Unpack[Options]` stands for."""
    if not (found := re.fullmatch(r"Unpack\[(\w+)\]", str(annotation))):
        return []
    return vars(inspect.getmodule(function))[found[1]].__annotations__


def members(path, kind):
    names = {name for base in kind.__mro__ if is_ours(base) for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    names = set(getattr(kind, "_PUBLIC", names)) - set(getattr(kind, "_INTERNAL", ()))
    for name in sorted(name for name in names if not name.startswith("_")):
        if inspect.ismethod(member := getattr(kind, name, None)) and name == "of":
            continue  # built from internal types, so no caller outside could use it
        yield f"{path}.{name}"
        if inspect.isfunction(member):
            yield from parameters(f"{path}.{name}", member)
    yield from (f"{path} is a {base.__name__}" for base in kind.__mro__ if is_exception(base))
    if kind.__name__ == "Protocol" or not (dataclasses.is_dataclass(kind) or is_exception(kind)):
        yield from parameters(path, kind)


def is_ours(value):
    return getattr(value, "__module__", "").startswith("detmap")


def is_exception(kind):
    return issubclass(kind, BaseException)


def python_names():
    for suffix in MODULES:
        module = importlib.import_module(f"detmap{suffix}")
        own = [name for name, value in vars(module).items() if name[0] != "_" and is_ours(value)]
        own = [name for name in own if getattr(module, name).__module__ == module.__name__]
        own = [name for name in own if name[0].isupper() or suffix != ".errors"]
        for name in getattr(module, "__all__", own):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield path
            if inspect.isclass(value):
                yield from members(path, value)
            elif inspect.isfunction(value):
                yield from parameters(path, value)


def flags():
    for name in cli.list_commands(None):
        for option in cli.get_command(None, name).params:
            for flag in option.opts:
                yield f"detmap {name} {flag}"
                for choice in getattr(option.type, "choices", ()):
                    yield f"detmap {name} {flag} {choice}"


def surface():
    in_json = (line for name, found in documents() for line in fields(f"{name} --json ", found))
    return {*python_names(), *flags(), *in_json}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
