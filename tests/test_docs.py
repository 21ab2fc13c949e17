"""The commands and examples in the README and the docs run, in the order they stand."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from conftest import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ROUGH = "treat them as rough"  # the samples are small, and intervals say so


@pytest.mark.filterwarnings(f"ignore:.*{ROUGH}")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text = page.read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if not all(
            map(find_spec, re.findall(r"^(?:from|import) (torch\w*|ultralytics)", code, re.M))
        ):
            continue
        if "install(" in code:  # in this process it would replace the reference
            offline = {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(tmp_path)}
            subprocess.run([sys.executable, "-c", code], env=os.environ | offline, check=True)
        elif language == "python":
            exec(code, {})
        for folder in re.findall(r"\Acd (.*)", code):
            monkeypatch.chdir(folder)
        for command in (
            re.findall(r"(?:^|&& )detmap (.*)", code.replace("\\\n", " "), re.MULTILINE)
            if language == "sh"
            else []
        ):
            outcome = run(*shlex.split(command, comments=True))
            remarks = [line for line in outcome.stderr.splitlines() if ROUGH not in line]
            assert (outcome.exit_code, remarks) == (0, []), command
    for name, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", text)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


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


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_every_row_of_a_table_has_its_headers_columns(page):
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page.read_text()):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table


def test_the_benchmarks_figures_are_in_the_docs():
    for page, name in (
        ("README.md", "peers"),
        ("docs/speed.md", "peers"),
        ("docs/speed.md", "itself"),
    ):
        _, figures, _ = (ROOT / page).read_text().split(f"<!-- {name} -->")
        assert figures.count("\n|") > 5
