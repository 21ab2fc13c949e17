"""The commands and examples in the README and the docs run, in the order they stand."""

import re
import shlex
import shutil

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
        if language == "python":
            exec(code, {})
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
