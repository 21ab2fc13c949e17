"""The inputs that were modelled on other tools' files and on public reports."""

import json
import re
import subprocess
import sys

import pytest
from common import SHARED, run

FOLDERS = sorted(path.name for path in SHARED.glob("inputs/*") if path.is_dir())


@pytest.mark.long
@pytest.mark.parametrize("folder", FOLDERS or [None])
def test_each_gets_its_right_answer(folder, shared, monkeypatch):
    monkeypatch.chdir(folder := shared / "inputs" / folder)
    if (folder / "check.py").exists():
        assert subprocess.run([sys.executable, "check.py"], check=False).returncode == 0
        return
    case = json.loads((folder / "case.json").read_text())
    outcome = run("eval", *case["args"], "--json")
    if outcome.exit_code == 0:
        result = json.loads(outcome.stdout)
        if result["metrics"]["AP"] == pytest.approx(case.get("AP", -1), abs=1e-6):
            return
        said = " ".join(result["warnings"] + result["deviations"])
        wanted = ["says"]
    else:
        said = outcome.stderr
        wanted = ["says", "refusal"]
    said = " ".join(said.replace(str(folder), ".").split())
    assert any(re.search(case[key], said, re.IGNORECASE) for key in wanted if key in case), said
