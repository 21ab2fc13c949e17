"""The examples in the docs run, in the order they stand, and print what the docs show."""

import doctest
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
import surface
from common import ROOT, run

import detmap
from detmap.pages.viewer import Viewer

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
ROUGH = "treat them as rough"  # the samples are small, and intervals say so
EXAMPLE = re.compile(
    r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_shell(code, shown, monkeypatch):
    printed = ""
    for folder in re.findall(r"(?m)^cd (.*)", code):
        monkeypatch.chdir(folder)
    for command in re.findall(r"(?m)(?:^|&& )detmap (.*)", code.replace("\\\n", " ")):
        outcome = run(*shlex.split(command, comments=True))
        known = ROUGH, "Press Ctrl-C", *shown.splitlines()[:1]
        remarks = [
            line for line in outcome.stderr.splitlines() if not any(own in line for own in known)
        ]
        assert (outcome.exit_code, remarks) == (0, []), command
        printed += outcome.output
    return printed


@pytest.mark.long
@pytest.mark.filterwarnings(f"ignore:.*{ROUGH}")
@each_page
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(Viewer, "wait", lambda _: None)
    monkeypatch.setattr("webbrowser.open", lambda _: True)
    for language, code, shown in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if not all(
            map(find_spec, re.findall(r"(?m)^(?:from|import) (torch\w*|ultralytics)", code))
        ):
            continue
        if language == "sh":
            printed = run_shell(code, shown, monkeypatch)
        elif "install(" in code:  # in this process it would replace the reference
            offline = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(tmp_path)}
            printed = subprocess.check_output([sys.executable, "-c", code], env=offline, text=True)
        else:
            capsys.readouterr()
            exec(code, {})
            printed = capsys.readouterr().out
        if shown:
            expected = re.sub(r"(?m)^\.\.\.\n", "...", shown)
            assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), (
                printed
            )


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)]+)\)", page.read_text(encoding="utf-8"))
    for name, _, anchor in (link.partition("#") for link in links):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings
            ]


def test_every_page_is_in_the_index_and_the_sites_menu():
    pages = {page.name for page in PAGES[3:]}
    for listing in "docs/index.md", "mkdocs.yml":
        assert {"index.md", *re.findall(r"[\w-]+\.md", (ROOT / listing).read_text())} == pages


@pytest.mark.parametrize("page", ["cli.md", "api.md", "json.md"])
def test_the_reference_is_up_to_date(page):
    if page == "api.md":
        pytest.importorskip("torchmetrics")
    text = runpy.run_path(str(ROOT / "docs/scripts/reference.py"))["text_of"](page)
    assert (ROOT / "docs" / page).read_text(encoding="utf-8") == text, (
        "run docs/scripts/reference.py"
    )


def test_every_public_name_and_flag_is_in_the_reference():
    api, flags = (
        (ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("api.md", "cli.md")
    )
    paths = {re.split("[ (]", line)[0] for line in surface.python_names()}
    names = {path.rpartition(".")[2] for path in paths if not path.startswith("detmap.errors.")}
    assert names >= set(detmap.__all__) and names - set(re.findall(r"\w+", api)) == set()
    sections = {part.partition("\n")[0]: part for part in flags.split("\n## ")}
    for _, command, flag, *choice in map(str.split, surface.flags()):
        section = sections[f"detmap {command}"]
        section += sections["Shared options"] if "#shared-options" in section else ""
        assert {flag, *choice} <= set(re.findall(r"[\w-]+", section)) or flag[0] != "-", (
            command,
            flag,
        )


@pytest.mark.long
def test_the_benchmark_runs_and_agrees_with_pycocotools(tmp_path):
    options = shlex.split(
        "--no-install --no-first-run --rounds 1 --workloads tiny --peers pycocotools"
    )
    command = [
        sys.executable,
        ROOT / "benchmarks/run.py",
        *options,
        "--data",
        tmp_path,
        "--out",
        tmp_path,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| tiny |") == 3 and (tmp_path / "speed.png").exists()


@each_page
def test_every_row_of_a_table_has_its_headers_columns(page):
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page.read_text(encoding="utf-8")):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table


def test_the_benchmarks_figures_are_in_the_docs():
    for page, name in (
        ("README.md", "peers"),
        ("docs/speed.md", "peers"),
        ("docs/speed.md", "itself"),
    ):
        _, figures, _ = (ROOT / page).read_text(encoding="utf-8").split(f"<!-- {name} -->")
        assert figures.count("\n|") > 5
